"""Computes each evaluation once, and stores its result."""

import asyncio
import contextlib
import dataclasses
import uuid
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record.writer import RecordWriter
from sweeps.search.keys import SharedResultCache
from sweeps.search.speculation import Speculator
from sweeps.search.throttle import CommitThrottle

# The surplus keeps workers busy while the driver works, and is the demand that an autoscaler sees.
_EVALUATIONS_PER_WORKER = 4
_CAPACITY_POLL_SECONDS = 5


class Executor(Protocol):
    """Runs evaluations."""

    @property
    def capacity(self) -> int:
        """The current number of workers."""

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        """Runs a request, and returns its outcome."""


class RunScopedExecutor:
    """Gives one `run_id` to requests with user code, so no worker reuses an earlier import."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._run_id = executor, uuid.uuid4().hex

    @property
    def capacity(self) -> int:
        """The capacity of the wrapped executor."""
        return self._executor.capacity

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        """Runs a request, and returns its outcome."""
        scoped = dataclasses.replace(request, run_id=self._run_id) if request.code else request
        return await self._executor.evaluate(scoped)


class Evaluator:
    """Gets a result from the record, an equal request, another sweep or else the executor.

    Args:
        on_progress: Called with the numbers of computed and of submitted evaluations.

    Attributes:
        speculator: Takes requests that may be submitted later, for workers that are idle.
    """

    def __init__(
        self,
        record: RecordWriter,
        executor: Executor,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self._record = record
        self._executor = executor
        self._shared_results = SharedResultCache(record)
        self._in_flight: dict[str, asyncio.Task[Result | Failure]] = {}
        self._stored_keys = set(record.list_evaluation_keys())
        self._unstored: dict[str, Result | Failure] = {}
        self._throttle = CommitThrottle()
        self._result_stored = asyncio.Event()
        self.speculator = Speculator(self._compute_result, self._count_free_workers, self._is_known)
        self._on_progress = on_progress
        self._computed_count = 0

    @property
    def capacity(self) -> int:
        """The current number of workers."""
        return self._executor.capacity

    def submit_requests(
        self, requests: Sequence[EvaluationRequest]
    ) -> Awaitable[list[Result | Failure]]:
        """Starts the requests at once, and returns their results when they are in the record."""
        return asyncio.gather(*map(self._get_future, requests))

    async def wait_for_demand(self) -> None:
        """Returns when the executor's queue is short enough for another trial."""
        while len(self._in_flight) >= _EVALUATIONS_PER_WORKER * self.capacity:
            self._result_stored.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CAPACITY_POLL_SECONDS):
                    await self._result_stored.wait()

    def _get_future(self, request: EvaluationRequest) -> asyncio.Future[Result | Failure]:
        if request.key in self._in_flight:
            return self._in_flight[request.key]
        if request.key in self._stored_keys and (result := self._record.get_result(request.key)):
            future = asyncio.Future[Result | Failure]()
            future.set_result(result)
            return future
        computation = self.speculator.claim_task(request.key)
        task = asyncio.create_task(self._compute_and_store(request, computation))
        self._in_flight[request.key] = task
        self.speculator.schedule_tasks()
        return task

    def _count_free_workers(self) -> int:
        # With nothing in flight, the search waits only for the driver and is about to submit more.
        return self.capacity - len(self._in_flight) if self._in_flight else 0

    def _is_known(self, key: str) -> bool:
        return key in self._in_flight or key in self._stored_keys

    async def _compute_result(self, request: EvaluationRequest) -> Result | Failure:
        return self._shared_results.find_result(request) or await self._executor.evaluate(request)

    async def _compute_and_store(
        self, request: EvaluationRequest, computation: Awaitable[Result | Failure] | None
    ) -> Result | Failure:
        result = await (computation or self._compute_result(request))
        self._unstored[request.key] = result
        try:
            await self._throttle.wait_until_due()
        finally:
            if request.key in self._unstored:
                with self._throttle.measure_commit():
                    self._record.add_results(self._unstored.values())
                self._stored_keys.update(self._unstored)
                self._unstored.clear()
        del self._in_flight[request.key]
        self._result_stored.set()
        self.speculator.schedule_tasks()
        self._computed_count += 1
        if self._on_progress:
            self._on_progress(self._computed_count, self._computed_count + len(self._in_flight))
        return result
