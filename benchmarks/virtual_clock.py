"""The real engine on a simulated cluster, where waiting takes no time."""

import asyncio
import functools
import json
import selectors
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from cla.io.files import is_directory
from sweeps.api import prepare_sweep
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record import Confirmation, Trial
from sweeps.record.writer import RecordWriter
from sweeps.search.budget import Budget
from sweeps.search.confirmation import Confirmer
from sweeps.search.driver import create_manifest, run_searches
from sweeps.search.evaluator import Evaluator
from sweeps.search.progress import Progress
from sweeps.spec import Spec

_MEMORY_DIRECTORY = Path("/dev/shm")

type Compute = Callable[[EvaluationRequest], Result | Failure]


class _SkippingSelector(selectors.SelectSelector):
    """Advances `time` by each timeout instead of waiting for it."""

    time = 0.0

    def select(self, timeout: float | None = None) -> list:
        if timeout is None:
            raise RuntimeError("deadlock: no task is ready and no timer is set")
        self.time += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock jumps to the next timer. The driver's own work takes no time."""

    def __init__(self) -> None:
        self._clock = _SkippingSelector()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.time


class VirtualCluster:
    """An executor whose evaluations each occupy a CPU for their `cpu_seconds`, in FIFO order.

    Attributes:
        requests: All that have started, speculative ones included.
        cpu_seconds: The sum of their times.
    """

    def __init__(self, cpu_count: int, compute: Compute) -> None:
        self.capacity = cpu_count
        self.requests: list[EvaluationRequest] = []
        self.cpu_seconds = 0.0
        self._compute = compute
        self._cpus = asyncio.Semaphore(cpu_count)

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        async with self._cpus:
            self.requests.append(request)
            result = self._compute(request)
            seconds = result.cpu_seconds if isinstance(result, Result) else 0.0
            self.cpu_seconds += seconds
            await asyncio.sleep(seconds)
            return result


class Simulation(NamedTuple):
    """The outcome of a simulated sweep.

    Attributes:
        trials: Those of the sweep's own search.
        stored_keys: The evaluations in the record.
        cpu_seconds: The time of all evaluations, including discarded speculative ones.
        busy_share: The stored evaluations' share of the CPUs' time, from start to end.
    """

    trials: list[Trial]
    confirmation: Confirmation | None
    winner_params: dict[str, Any] | None
    stored_keys: set[str]
    cpu_seconds: float
    wall_seconds: float
    busy_share: float


def simulate_sweep(
    spec: Spec,
    cases: list[Any],
    cluster: VirtualCluster,
    *,
    is_confirmed: bool = True,
    directory: Path | None = None,
) -> Simulation:
    """Runs or resumes a sweep's searches, and its confirmation if `is_confirmed`.

    Args:
        directory: The sweep's directory; by default a temporary one.
    """

    async def run_stages(record: RecordWriter) -> Simulation:
        await run_searches(record, cluster, Progress(is_quiet=True), Budget(None))
        confirmation = None
        if is_confirmed:
            confirmation = await Confirmer(record, Evaluator(record, cluster)).confirm()
        ranking = record.list_ranked_trials()
        ranking = confirmation.rank_trials(ranking) if confirmation else ranking
        results = {request.key: record.get_result(request.key) for request in cluster.requests}
        used_seconds = sum(getattr(result, "cpu_seconds", 0.0) for result in results.values())
        wall_seconds = asyncio.get_running_loop().time()
        return Simulation(
            trials=record.list_trials(),
            confirmation=confirmation,
            winner_params=ranking[0].proposal if ranking else None,
            stored_keys=set(record.list_evaluation_keys()),
            cpu_seconds=cluster.cpu_seconds,
            wall_seconds=wall_seconds,
            busy_share=used_seconds / (cluster.capacity * wall_seconds or 1),
        )

    root = _MEMORY_DIRECTORY if is_directory(_MEMORY_DIRECTORY) else None
    with (
        tempfile.TemporaryDirectory(dir=root) as parent,
        RecordWriter.open(
            directory or Path(parent, spec.name), create_manifest(spec, cases), cases
        ) as record,
    ):
        return asyncio.run(run_stages(record), loop_factory=VirtualTimeLoop)


def evaluate_placeholder(config: dict[str, Any], seed: int, case: Any = None) -> float:
    """The function that a simulated spec names. Its cluster supplies the results."""
    raise NotImplementedError


def prepare_function_spec(**keys: Any) -> tuple[Spec, list[Any]]:
    """Returns the resolved spec with these keys, and its cases."""
    return _prepare_from_json(json.dumps(keys))


@functools.cache
def _prepare_from_json(keys: str) -> tuple[Spec, list[Any]]:
    with tempfile.TemporaryDirectory() as directory:
        source = {"function": "benchmarks.virtual_clock:evaluate_placeholder", **json.loads(keys)}
        return prepare_sweep(source, Path(directory), Progress(is_quiet=True))


def simulate_search(
    problem: Any, cpu_count: int, seed: int, *, is_confirmed: bool = True, **keys: Any
) -> Simulation:
    """Runs the search of a `benchmarks.search.problems.Problem`, and the choice of its winner.

    The winner's final measurement takes no time, since it is no part of the search.

    Args:
        **keys: Further spec keys.
    """

    def compute_result(request: EvaluationRequest) -> Result:
        if request.is_final:
            return Result(request.key, 0.0)
        fraction = 0.25 if request.stop else 1.0
        outcome = problem.evaluate(request.params, request.case, request.seed, fraction)
        return Result(request.key, float(outcome.loss), cpu_seconds=float(outcome.cpu_seconds))

    defaults = {"search": problem.search, "cases": problem.cases, "seeds": problem.seed_count}
    spec, cases = prepare_function_spec(**defaults | keys)
    stop = 1 if problem.has_partial_runs else None  # A function has no steps of its own.
    with mock.patch("sweeps.tasks.function.FunctionTask.get_early_stop", return_value=stop):
        return simulate_sweep(
            spec.model_copy(update={"seed": seed}),
            cases,
            VirtualCluster(cpu_count, compute_result),
            is_confirmed=is_confirmed,
        )
