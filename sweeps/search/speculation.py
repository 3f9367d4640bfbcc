"""Starting evaluations on idle workers before it is known whether they are needed."""

import asyncio
import collections
import itertools
from collections.abc import Awaitable, Callable, Sequence

from sweeps.evaluation.request import EvaluationRequest, Failure, Result

# The delay lets required evaluations take a free worker first. Together the two values limit the
# rate of speculation, which would otherwise slow a driver that is itself the bottleneck.
_DELAY_SECONDS = 0.05
_MAX_STARTS_PER_DELAY = 16

type _Batches = Sequence[Sequence[EvaluationRequest]]
type _Task = asyncio.Task[Result | Failure]


class Speculator:
    """Runs offered requests while workers are idle. A result is discarded unless it is claimed.

    Args:
        evaluate: Computes a request, without storing its result.
        count_free_workers: Returns the capacity that required evaluations leave unused.
        is_known: Returns whether the result for a key is stored or is being computed.
    """

    def __init__(
        self,
        evaluate: Callable[[EvaluationRequest], Awaitable[Result | Failure]],
        count_free_workers: Callable[[], int],
        is_known: Callable[[str], bool],
    ) -> None:
        self._evaluate = evaluate
        self._count_free_workers = count_free_workers
        self._is_known = is_known
        self._offers = collections.defaultdict[int, dict[str, EvaluationRequest]](dict)
        self._claimable: dict[str, _Task] = {}
        self._running: set[_Task] = set()
        self._timer: asyncio.TimerHandle | None = None

    def offer_batches(self, batches: _Batches) -> None:
        """Lets idle workers start requests. A lower batch index is first, across all offers."""
        for index, batch in enumerate(batches):
            self._offers[index].update((request.key, request) for request in batch)
        self.schedule_tasks()

    def withdraw_batches(self, batches: _Batches) -> None:
        """Starts no more of the offered `batches`."""
        for index, batch in enumerate(batches):
            for request in batch:
                self._offers[index].pop(request.key, None)

    def discard_batches(self, batches: _Batches) -> None:
        """Withdraws `batches` and drops their unclaimed results.

        A running evaluation is left to finish, since only killing its worker would stop it.
        """
        self.withdraw_batches(batches)
        for request in itertools.chain.from_iterable(batches):
            self._claimable.pop(request.key, None)

    def claim_task(self, key: str) -> _Task | None:
        """Returns the task that was started for `key`, if any. It now counts as required."""
        if task := self._claimable.pop(key, None):
            self._running.discard(task)
        return task

    def schedule_tasks(self) -> None:
        """Arranges for idle workers to get offered requests."""
        if self._timer is None and self._can_start():
            self._timer = asyncio.get_running_loop().call_later(_DELAY_SECONDS, self._start_tasks)

    def _can_start(self) -> bool:
        return self._count_free_workers() > len(self._running) and any(self._offers.values())

    def _start_tasks(self) -> None:
        self._timer, start_count = None, 0
        while start_count < _MAX_STARTS_PER_DELAY and self._can_start():
            offers = next(filter(None, self._offers.values()))
            request = offers.pop(next(iter(offers)))
            if request.key not in self._claimable and not self._is_known(request.key):
                task = asyncio.ensure_future(self._evaluate(request))
                task.add_done_callback(self._on_task_done)
                self._claimable[request.key] = task
                self._running.add(task)
                start_count += 1
        self.schedule_tasks()

    def _on_task_done(self, task: _Task) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Marks it retrieved: it is raised only if the task is claimed.
            self.schedule_tasks()
