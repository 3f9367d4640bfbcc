"""Evaluations as Ray tasks, retried when a worker or a node is lost."""

import asyncio
import contextlib
import dataclasses
import functools
import math
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sweeps.errors import SweepError, UserError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.executors.ray import worker
from sweeps.executors.ray.compilation import compile_in_background
from sweeps.executors.ray.connection import connect_to_cluster
from sweeps.executors.ray.embedded import embedded_ray
from sweeps.executors.ray.monitor import ClusterMonitor
from sweeps.tasks import DEFAULT_TASK, get_task
from sweeps.usercode import Code
from sweeps.version import format_version_mismatch, get_code_version

MAX_CRASHES = 4
MAX_TIMEOUTS = 2
MEMORY_RETRY_SECONDS = (1, 2, 4, 8, 15, 30)
"""The delay before each retry of an evaluation that ran out of memory."""
NO_WORKER = "Waiting for a worker node: the cluster has no CPUs for tasks yet."

_OWN_RAY = threading.RLock()  # A process has one Ray, so sweeps that start it take turns.
_MAX_CANCEL_ROUNDS = 10
_VERSION_TIMEOUT_SECONDS = 20
_NO_MEMORY = (
    f"memory ran out under an evaluation {len(MEMORY_RETRY_SECONDS) + 1} times. Free some, or "
    "use fewer --workers or a larger machine; the same command then resumes"
)
_MB = 2**20
_WORKER_MEMORY = 200 * _MB  # Python, Ray and the kernels.
_MEMORY_STEP = 256 * _MB  # Ray keeps a queue for each distinct request, so there must be few.
_COMPILING = "Compiling the kernels{}; this happens once for each version and machine."
_HEAD_LOST = (
    "the connection to Ray's head was lost. Finished evaluations are saved: run the same command "
    "again, on this cluster or a new one, to resume"
)


class _FailedAttempt(NamedTuple):
    """A crash or a timeout. It counts against the request only if its node is still alive."""

    is_timeout: bool
    node_id: str | None


@contextlib.contextmanager
def open_executor(
    cases: Sequence[Any],
    *,
    task_name: str = DEFAULT_TASK,
    address: str | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    notify: Callable[[str], None] = lambda message: None,
    start_ray: Callable[[int | None], contextlib.AbstractContextManager[None]] = embedded_ray,
) -> Iterator[RayExecutor]:
    """Starts or joins Ray, and sends it the cases.

    Args:
        cases: What `EvaluationRequest.case` indexes.
        task_name: The task whose code is compiled while Ray starts.
        address: HOST:PORT of a cluster's head, or auto. Without one, the caller's Ray is used if it
            is initialised, and otherwise a private one is started.
        workers: The most evaluations to run at once. By default, one for each CPU.
        timeout: Seconds that one evaluation may run, queueing and compilation aside.
        notify: Takes messages for the user, from any thread.
        start_ray: Starts that private Ray, given `workers`.

    Raises:
        UserError: The cluster cannot be joined, or a node has another version of the code.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(_OWN_RAY)
        is_embedded = address is None and not ray.is_initialized()
        if not is_embedded and address is None:
            stack.close()  # The caller's Ray outlives every sweep, so they may share it.
        if is_embedded and not get_task(task_name).is_compiled():
            notify(_COMPILING.format(""))
            stack.enter_context(compile_in_background(task_name))
        stack.enter_context(start_ray(workers) if address is None else connect_to_cluster(address))
        executor = RayExecutor(
            cases, workers=workers, timeout=timeout, notify=notify, is_embedded=is_embedded
        )
        stack.enter_context(contextlib.closing(executor))
        if not is_embedded:
            executor.check_nodes()
        yield executor


class RayExecutor:
    """Runs evaluations on the Ray that this process is connected to. `open_executor` makes one."""

    def __init__(
        self,
        cases: Sequence[Any],
        *,
        workers: int | None,
        timeout: float | None,
        notify: Callable[[str], None],
        is_embedded: bool,
    ) -> None:
        self._cases = [ray.put(case) for case in cases]
        self._code_references: dict[tuple[Any, ...], ray.ObjectRef] = {}
        self._version = get_code_version()
        self._workers = workers
        self._timeout = timeout
        self._is_embedded = is_embedded
        self._notify_once = functools.cache(notify)
        # An embedded Ray has just `workers` CPUs, and its own queue keeps them busier than ours.
        self._slots = (
            asyncio.Semaphore(workers) if workers and not is_embedded else contextlib.nullcontext()
        )
        self._remote = functools.cache(_create_remote_function)
        self._deadlines: set[asyncio.Timeout] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unfinished: dict[ray.ObjectRefGenerator, None] = {}  # In the order submitted.
        self._monitor = ClusterMonitor(self._on_cluster_change)

    @property
    def capacity(self) -> int:
        """The current number of workers; 1 while a cluster has none."""
        cpu_count = max(self._monitor.state.cpu_count, 1)
        return min(cpu_count, self._workers or cpu_count)

    def check_nodes(self) -> None:
        """Raises a UserError if a current node has another version of the code."""
        if not self._monitor.state.cpu_count:
            self._notify_once(NO_WORKER)
        references = list(map(_request_node_version, self._monitor.state.worker_node_ids))
        # A node that is slow to answer is checked with its first evaluation.
        ready, _ = ray.wait(
            references, num_returns=len(references), timeout=_VERSION_TIMEOUT_SECONDS
        )
        for reference in ready:
            with contextlib.suppress(exceptions.RayError):
                host, version = ray.get(reference)
                if version != self._version:
                    raise UserError(self._describe_mismatch(host, version))

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        """Runs a request, and retries it if its node is lost or runs out of memory.

        After `MAX_CRASHES` crashes or `MAX_TIMEOUTS` timeouts, it returns a `Failure` whose
        `retry_above` lets a later run repeat it.

        Raises:
            SweepError: The head is lost, or a machine cannot run the task.
        """
        self._loop = asyncio.get_running_loop()
        attempts: list[_FailedAttempt] = []
        delays = iter(MEMORY_RETRY_SECONDS)
        async with self._slots:
            while True:
                try:
                    outcome = await self._run_attempt(request)
                except MemoryError:
                    if (delay := next(delays, None)) is None:
                        raise SweepError(_NO_MEMORY) from None
                    self._notify_once("Memory ran out under an evaluation. It will be run again.")
                    await asyncio.sleep(delay)
                    continue
                if isinstance(outcome, Result | Failure):
                    return outcome
                if outcome is not None:
                    attempts.append(outcome)
                if self._check_retry_limit(request, attempts):
                    attempts = [item for item in attempts if await self._is_alive(item.node_id)]
                if failed := self._check_retry_limit(request, attempts):
                    return failed

    def close(self) -> None:
        """Cancels the unfinished Ray tasks."""
        self._monitor.stop()
        self._cases.clear()
        self._code_references.clear()
        # Ray drops a cancellation that reaches a worker just before its task does. So queued tasks
        # go first, while no CPU is free for them, and it is repeated until all have ended.
        for _ in range(_MAX_CANCEL_ROUNDS):
            if self._monitor.is_lost or not self._unfinished:
                return
            streams = {stream.completed(): stream for stream in self._unfinished}
            for stream in reversed(streams.values()):
                self._cancel_task(stream)
            _, running = ray.wait(list(streams), num_returns=len(streams), timeout=0.5)
            self._unfinished = {streams[end]: None for end in running}

    async def _run_attempt(
        self, request: EvaluationRequest
    ) -> Result | Failure | _FailedAttempt | None:
        """Runs a request once. Returns None if its node was lost."""
        memory = math.ceil((request.memory_bytes + _WORKER_MEMORY) / _MEMORY_STEP) * _MEMORY_STEP
        node_id = None
        try:
            async with self._open_deadline() as deadline:
                stream = self._submit_task(request, memory)
                async for reference in stream:
                    message = await reference
                    if isinstance(message, Result | Failure):
                        del self._unfinished[stream]
                        return message
                    node_id = message.node_id
                    self._handle_event(message, deadline)
        except MemoryError, exceptions.OutOfMemoryError:
            raise MemoryError from None
        except exceptions.WorkerCrashedError:
            self._notify_once("A worker died. What it was evaluating is run again.")
            return _FailedAttempt(is_timeout=False, node_id=node_id)
        except exceptions.NodeDiedError, exceptions.ObjectLostError:
            self._notify_once("A node was lost. What it was evaluating is run again.")
        except exceptions.LocalRayletDiedError:
            raise SweepError(_HEAD_LOST) from None
        except exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise SweepError(
                f"a worker could not run an evaluation: {type(cause).__name__}: {cause}\nOnce that "
                "is fixed, and every node has this version of cla-sweep, the same command resumes"
            ) from error
        except TimeoutError:
            self._cancel_task(stream)
            self._notify_once(f"An evaluation ran past the timeout of {self._timeout:g} s.")
            return _FailedAttempt(is_timeout=True, node_id=node_id)
        return None

    def _handle_event(self, event: worker.WorkerEvent, deadline: asyncio.Timeout) -> None:
        if event.step == "refused":
            raise SweepError(self._describe_mismatch(event.host, event.version))
        if event.step == "compiling" and not self._is_embedded:
            self._notify_once(_COMPILING.format(f" on {event.host}"))
        if event.step == "started" and self._timeout is not None:
            deadline.reschedule(asyncio.get_running_loop().time() + self._timeout)

    def _describe_mismatch(self, host: str, version: str) -> str:
        return format_version_mismatch(f"the node at {host}", there=version, here=self._version)

    def _check_retry_limit(
        self, request: EvaluationRequest, attempts: list[_FailedAttempt]
    ) -> Failure | None:
        """Returns a failure if `attempts` reach a retry limit. Its reason names no node."""
        timeout_count = sum(attempt.is_timeout for attempt in attempts)
        if timeout_count >= MAX_TIMEOUTS:
            reason = f"timed out: still running after {self._timeout:g} s, {MAX_TIMEOUTS} times"
            return Failure(request.key, reason, retry_above=self._timeout)
        if len(attempts) - timeout_count >= MAX_CRASHES:
            reason = f"crashed: its worker died {MAX_CRASHES} times"
            return Failure(request.key, reason, retry_above=0)
        return None

    async def _is_alive(self, node_id: str | None) -> bool:
        """Asks the node itself, since the head takes a while to notice that one is gone."""
        if node_id is None:
            return True
        try:
            async with self._open_deadline():
                await _request_node_version(node_id)
        except exceptions.RayError:
            return False
        return True

    def _submit_task(self, request: EvaluationRequest, memory: int) -> ray.ObjectRefGenerator:
        """Submits a Ray task. If its caller is cancelled, it runs until `close`."""
        self._check_node_memory(memory)
        stream = self._remote(memory).remote(
            self._version,
            dataclasses.replace(request, code={}),
            self._put_code(request.code) if request.code else {},
            self._cases[request.case],
        )
        self._unfinished[stream] = None
        return stream

    def _put_code(self, code: Mapping[str, Code]) -> ray.ObjectRef:
        """Stores user code in Ray once, since a pickled function may carry large data."""
        key = tuple((name, item.digest) for name, item in code.items())
        if key not in self._code_references:
            self._code_references[key] = ray.put(code)
        return self._code_references[key]

    def _cancel_task(self, stream: ray.ObjectRefGenerator) -> None:
        # By force: compiled code ignores an interrupt, and one that lands in an import or in
        # Numba's cache would spoil the worker for the evaluations that follow.
        if not self._monitor.is_lost:
            ray.cancel(stream, force=True, recursive=False)

    def _check_node_memory(self, memory: int) -> None:
        nodes = self._monitor.state
        if not nodes.cpu_count:
            self._notify_once(NO_WORKER)
        elif memory > nodes.max_memory_bytes:
            problem = (
                f"an evaluation needs {memory // _MB:,} MB, but no node offers more than "
                f"{int(nodes.max_memory_bytes) // _MB:,} MB"
            )
            if self._is_embedded:
                raise SweepError(f"{problem}. Free some memory, or resume on a larger machine")
            self._notify_once(f"Waiting for a larger node: {problem}.")

    @contextlib.asynccontextmanager
    async def _open_deadline(self) -> AsyncIterator[asyncio.Timeout]:
        """Yields an unset deadline that also expires, as a SweepError, when the head is lost."""
        try:
            async with asyncio.timeout(0 if self._monitor.is_lost else None) as deadline:
                self._deadlines.add(deadline)
                try:
                    yield deadline
                finally:
                    self._deadlines.discard(deadline)
        except TimeoutError:
            if self._monitor.is_lost:
                raise SweepError(_HEAD_LOST) from None
            raise

    def _on_cluster_change(self) -> None:
        if self._monitor.is_lost and self._loop is not None:
            with contextlib.suppress(RuntimeError):  # The loop has closed, so nothing waits.
                self._loop.call_soon_threadsafe(self._expire_deadlines)

    def _expire_deadlines(self) -> None:
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)


def _create_remote_function(memory: int) -> Any:
    # Ray's own retries would count a lost machine against the task.
    return ray.remote(num_cpus=1, memory=memory, max_retries=0)(worker.run_evaluation)


def _request_node_version(node_id: str) -> Any:
    strategy: Any = NodeAffinitySchedulingStrategy(node_id, soft=False)
    options = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=strategy)
    return options(worker.get_node_version).remote()
