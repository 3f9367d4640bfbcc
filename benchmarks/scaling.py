"""How busy a search keeps its CPUs: on the virtual clock, and on a real Ray with sleeping tasks.

The busy share is the time of the stored evaluations over the CPUs' time, from the search's start to
its end. Speculative evaluations that are discarded do not count.
"""

import functools
import json
import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import typer

from benchmarks.table import print_table

_SIZES = ((2, 100), (16, 100), (128, 1000), (1024, 8000))
"""Pairs of a CPU count and a trial count."""
_MEDIAN_SECONDS, _SIGMA, _MAX_FACTOR, _FIRST_CASE_FACTOR = 4.1, 0.6, 4.1, 2.5

app = typer.Typer()


def scale_recorded_seconds(params: Any, case_index: int, seconds: float) -> float:
    """Returns the time of the sweep's 100,000 steps, from that of the recorded 4,000."""
    return 25 * seconds


def compute_uneven_seconds(params: Any, case_index: int, seconds: float) -> float:
    """Returns an assumed time: log-normal by config, and longer on the first case."""
    factor = random.Random(repr(sorted(params.items()))).lognormvariate(0, _SIGMA)
    case_factor = _FIRST_CASE_FACTOR if case_index == 0 else 1
    return _MEDIAN_SECONDS * min(factor, _MAX_FACTOR) * case_factor


class RetimedProblem:
    """A problem's losses, with the times `compute_seconds(params, case_index, seconds)`."""

    def __init__(self, problem: Any, compute_seconds: Callable[[Any, int, float], float]) -> None:
        self._problem = problem
        self._compute_seconds = compute_seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self._problem, name)

    def evaluate(self, params: Any, case_index: int, seed: int, fraction: float = 1.0) -> Any:
        outcome = self._problem.evaluate(params, case_index, seed, fraction)
        seconds = self._compute_seconds(params, case_index, outcome.cpu_seconds)
        return outcome._replace(cpu_seconds=seconds)


def load_problems() -> dict[str, RetimedProblem]:
    """Returns the space of the built-in `benchmark`, with recorded times and with assumed ones."""
    from benchmarks.search.problems import load_problem

    problem = load_problem("benchmark")
    return {
        "recorded": RetimedProblem(problem, scale_recorded_seconds),
        "uneven": RetimedProblem(problem, compute_uneven_seconds),
    }


@app.command("search")
def measure_searches(search_count: int = 5, max_cpu_count: int = 1024) -> None:
    """Simulates searches without rivals or confirmation."""
    from benchmarks.virtual_clock import simulate_search

    def measure_rows() -> Iterator[list[object]]:
        for times, problem in load_problems().items():
            for cpu_count, trial_count in (size for size in _SIZES if size[0] <= max_cpu_count):
                simulations = [
                    simulate_search(
                        problem, cpu_count, seed, is_confirmed=False, trials=trial_count
                    )
                    for seed in range(1 if trial_count > 1000 else search_count)
                ]
                shares = [simulation.busy_share for simulation in simulations]
                discarded_share = statistics.mean(
                    simulation.cpu_seconds / cpu_count / simulation.wall_seconds - share
                    for simulation, share in zip(simulations, shares, strict=True)
                )
                busy = f"{statistics.mean(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
                yield [times, cpu_count, trial_count, busy, f"{discarded_share:.0%}"]

    print_table(["Times", "CPUs", "Trials", "Busy", "Discarded"], measure_rows())


def simulate_benchmark_sweep(problem: Any, cpu_count: int) -> float:
    """Returns the wall time of the built-in `benchmark`, with its rivals and confirmation.

    No LSTM was recorded. It gets random losses, and the times of a random config of `problem`. A
    baseline takes a tenth of that.
    """
    from benchmarks.virtual_clock import VirtualCluster, simulate_sweep
    from sweeps.api import prepare_sweep
    from sweeps.evaluation.request import EvaluationRequest, Result
    from sweeps.search.progress import Progress
    from sweeps.spec.space import Space

    with tempfile.TemporaryDirectory() as directory:
        spec, cases = prepare_sweep("benchmark", Path(directory), Progress(is_quiet=True))
    space = Space(spec, spec.main)

    def compute_result(request: EvaluationRequest) -> Result:
        if request.model == "cla":
            params = {name: request.params[name] for name in problem.search}
        else:
            rng = random.Random(repr((request.model, request.params)))
            params = space.map_point([rng.random() for _ in space.distributions])
        loss, seconds = problem.evaluate(params, request.case, request.seed)
        seconds *= 0.1 if request.model_definition.is_baseline else 1
        return Result(request.key, math.exp(loss), cpu_seconds=seconds)

    return simulate_sweep(spec, cases, VirtualCluster(cpu_count, compute_result)).wall_seconds


@app.command("sweep")
def measure_sweeps() -> None:
    """Simulates the whole built-in `benchmark`, and compares its wall time with one CPU's."""
    rows = []
    for times, problem in load_problems().items():
        serial, *others = (simulate_benchmark_sweep(problem, count) for count in (1, 2, 16, 128))
        rows.append([times, *(f"{serial / seconds:.1f}" for seconds in others)])
    print_table(["Times", "Speed-up on 2 CPUs", "On 16", "On 128"], rows)


@functools.cache
def _read_outcomes(path: str) -> dict[str, list[list[float]]]:
    return json.loads(Path(path).read_text())


def sleep_for_outcome(config: dict[str, Any], case: int) -> dict[str, float]:
    """Sleeps for the time of the config's entry in the file `outcomes`, and returns its loss."""
    outcomes = _read_outcomes(config.pop("outcomes"))
    loss, seconds = outcomes[json.dumps(config, sort_keys=True)][case]
    time.sleep(seconds)
    return {"loss": loss, "seconds": seconds}


def sleep_for_warm_up(config: dict[str, Any]) -> float:
    """Occupies a worker, so that Ray starts another for the next task."""
    time.sleep(config["seconds"])
    return 0.0


@app.command("ray")
def measure_ray(
    cpu_count: int, trial_count: int, times: str = "recorded", mean_seconds: float = 3.0
) -> None:
    """Repeats a simulated search on a real Ray with `cpu_count` logical CPUs.

    Starting the workers is not measured, since they would share the machine's few cores for it.
    """
    import sweeps
    from benchmarks.virtual_clock import simulate_search
    from sweeps.api import launch_sweep, prepare_sweep
    from sweeps.evaluation.seeds import derive_stage_seeds
    from sweeps.search.progress import Progress

    problem, progress = load_problems()[times], Progress(is_quiet=True)
    simulation = simulate_search(problem, cpu_count, 0, is_confirmed=False, trials=trial_count)
    [seed], cases = derive_stage_seeds(0, "search", 1), range(len(problem.cases))
    scale = (
        mean_seconds
        * len(simulation.stored_keys)
        / sum(trial.cpu_seconds for trial in simulation.trials)
    )
    outcomes = {
        json.dumps(trial.params, sort_keys=True): [
            (loss, scale * seconds)
            for loss, seconds in (problem.evaluate(trial.params, case, seed) for case in cases)
        ]
        for trial in simulation.trials
    }
    with tempfile.TemporaryDirectory() as name, sweeps.embedded_ray(cpu_count):

        def run_search(function: str, **keys: Any) -> Any:
            keys |= {"name": function, "function": f"benchmarks.scaling:{function}"}
            spec, loaded_cases = prepare_sweep(keys | {"confirm": False}, Path(name), progress)
            return launch_sweep(spec, loaded_cases, Path(name), progress, is_logged=False)

        warm_up_search = {"seconds": {"low": 4.0, "high": 5.0}}
        run_search("sleep_for_warm_up", search=warm_up_search, sampler="qmc", trials=8 * cpu_count)
        (path := Path(name, "outcomes.json")).write_text(json.dumps(outcomes))
        record = run_search(
            "sleep_for_outcome",
            objective="loss",
            search=problem.search,
            fixed={"outcomes": str(path)},
            cases=list(cases),
            trials=trial_count,
        )
        trials = record.list_trials()
        results = record.get_results({key for t in trials for keys in t.keys for key in keys})
    wall_seconds = (max(trial.finished for trial in trials) - trials[0].started).total_seconds()
    busy_share = sum(result.metrics["seconds"] for result in results) / cpu_count / wall_seconds
    is_equal = [t.rung_scores for t in trials] == [t.rung_scores for t in simulation.trials]
    shares = f"{busy_share:.0%}", f"{simulation.busy_share:.0%}"
    print_table(
        ["Times", "CPUs", "Trials", "Busy on Ray", "Simulated", "Equal trials"],
        [[times, cpu_count, trial_count, *shares, is_equal]],
    )


if __name__ == "__main__":
    app()
