"""How accurate the estimate of `status` is on the built-in specs, on a simulated cluster.

The engine and the estimator are real, and the clock is virtual. Each config is really evaluated
once on each dataset, up to `--steps`. Its CPU time is scaled to the spec's length, and every seed
gets that time and score with 10% noise.
"""

import asyncio
import dataclasses
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.table import print_table
from benchmarks.virtual_clock import VirtualCluster, VirtualTimeLoop
from sweeps.api import prepare_sweep
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record.writer import RecordWriter
from sweeps.search.budget import Budget
from sweeps.search.confirmation import Confirmer
from sweeps.search.driver import create_manifest, run_searches
from sweeps.search.estimate import TimeEstimator
from sweeps.search.evaluator import Evaluator
from sweeps.search.progress import Progress
from sweeps.spec import Spec
from sweeps.tasks import get_task

SPEC_NAMES = (
    "quickstart",
    "update-methods",
    "alpha",
    "layers",
    "adaptive",
    "double-layer",
    "benchmark",
)
# Near the end, a few seconds of error make any ratio large.
FIRST_SHARE, LAST_SHARE = 1 / 3, 0.9


def prepare_spec(name: str) -> tuple[Spec, list[Any]]:
    """Returns a resolved built-in spec and its cases."""
    with tempfile.TemporaryDirectory() as directory:
        return prepare_sweep(name, Path(directory), Progress(is_quiet=True))


def measure_ratios(spec: Spec, cases: Sequence[Any], cluster: VirtualCluster) -> list[float]:
    """Returns the estimated over the true remaining time, from `FIRST_SHARE` to `LAST_SHARE`."""
    samples: list[tuple[float, float | None]] = []

    async def sample_estimates(estimator: TimeEstimator) -> None:
        get_time = asyncio.get_running_loop().time
        while True:
            await asyncio.sleep(0.01 + 0.03 * get_time())
            samples.append((get_time(), estimator.estimate_seconds()))

    async def run_stages(record: RecordWriter) -> float:
        estimator = TimeEstimator(record, cluster)
        sampler = asyncio.create_task(sample_estimates(estimator))
        await run_searches(record, estimator, Progress(is_quiet=True), Budget(None))
        estimator.end_search()
        await Confirmer(record, Evaluator(record, estimator)).confirm()
        assert sampler.cancel(), sampler.exception()
        return asyncio.get_running_loop().time()

    with (
        tempfile.TemporaryDirectory() as directory,
        RecordWriter.open(
            Path(directory, spec.name), create_manifest(spec, cases), cases
        ) as record,
    ):
        end_time = asyncio.run(run_stages(record), loop_factory=VirtualTimeLoop)
    return [
        (estimate or 0) / (end_time - time)
        for time, estimate in samples
        if FIRST_SHARE <= time / end_time <= LAST_SHARE
    ]


def create_scaled_evaluation(
    cases: Sequence[Any], step_count: int
) -> Callable[[EvaluationRequest], Result | Failure]:
    """Returns a function that gives requests their results, as the module's docstring says."""
    results: dict[str, Result | Failure] = {}

    def compute_result(request: EvaluationRequest) -> Result | Failure:
        scale = len(cases[request.case].rows) / step_count
        identity = repr([request.model, request.params, request.case])
        if identity not in results:
            params = dict(request.params)
            if "second_layer_start" in params:
                params["second_layer_start"] = int(params["second_layer_start"] / scale)
            shortened = dataclasses.replace(request, params=params, stop=step_count, is_final=False)
            request.model_definition.warm_up(params)
            *_, results[identity] = get_task(request.task).run_request(
                shortened, cases[request.case]
            )
        result, noise = results[identity], random.Random(request.key)
        if isinstance(result, Failure):
            return dataclasses.replace(result, key=request.key)
        return dataclasses.replace(
            result,
            key=request.key,
            score=result.score * noise.lognormvariate(0, 0.1),
            cpu_seconds=result.cpu_seconds * scale * noise.lognormvariate(0, 0.1),
        )

    return compute_result


def main(names: Annotated[list[str] | None, typer.Argument()] = None, steps: int = 4000) -> None:
    cpu_counts, rows = (2, 8, 32), []
    for name in names or SPEC_NAMES:
        spec, cases = prepare_spec(name)
        compute_result = create_scaled_evaluation(cases, steps)
        row = [name]
        for cpu_count in cpu_counts:
            ratios = measure_ratios(spec, cases, VirtualCluster(cpu_count, compute_result))
            row.append(f"{min(ratios):.2f} to {max(ratios):.2f}")
        rows.append(row)
    print_table(["Spec", *(f"{count} CPUs" for count in cpu_counts)], rows)


if __name__ == "__main__":
    typer.run(main)
