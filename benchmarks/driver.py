"""How many evaluations one driver can schedule in a second of its CPU time.

It proposes, prunes and records, on disk. The executor is a stand-in with 256 workers, whose
evaluations end at once; `benchmarks.overhead` measures what Ray adds.
"""

import asyncio
import dataclasses
import math
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from benchmarks.table import print_table
from sweeps.api import prepare_sweep
from sweeps.evaluation.request import EvaluationRequest, Result
from sweeps.record.writer import RecordWriter
from sweeps.search.budget import Budget
from sweeps.search.driver import create_manifest, run_searches
from sweeps.search.progress import Progress
from sweeps.tasks import get_task

_SEARCHED_NAME = "permanence_increment"
_FUNCTION_SPEC = {
    "function": "benchmarks.virtual_clock:evaluate_placeholder",
    "search": {
        name: {"low": 0.01, "high": 0.3, "log": True} for name in (_SEARCHED_NAME, "x", "y", "z")
    },
    "cases": list(range(6)),
    "seeds": 1,
}


class InstantExecutor:
    """Returns a copy of `template`, whose score has an optimum for the sampler to find."""

    capacity = 256

    def __init__(self, template: Result) -> None:
        self._template = template

    async def evaluate(self, request: EvaluationRequest) -> Result:
        await asyncio.sleep(0)
        distance = abs(math.log(request.params[_SEARCHED_NAME] / 0.05))
        score = 1 + distance + 0.1 * random.Random(request.key).random()
        return dataclasses.replace(self._template, key=request.key, score=score)


def create_template(task_name: str, cases: Sequence[Any]) -> Result:
    """Returns a result with the metrics and curves of a real one."""
    if task_name == "function":
        return Result("", 0.0)
    request = EvaluationRequest("", "cla", {"horizon": 1}, 0, 0)
    return get_task(task_name).evaluate(request, cases[0])


def measure_rates(source: Any, **keys: Any) -> list[str]:
    """Returns a search's evaluations a trial, and its rates by CPU time and by wall time."""
    progress = Progress(is_quiet=True)
    with tempfile.TemporaryDirectory() as name:
        spec, cases = prepare_sweep(source, Path(name), progress, overrides=keys)
        executor = InstantExecutor(create_template(spec.task, cases))
        with RecordWriter.open(Path(name, "sweep"), create_manifest(spec, cases), cases) as record:
            cpu_start, wall_start = time.process_time(), time.perf_counter()
            asyncio.run(run_searches(record, executor, progress, Budget(None)))
            durations = time.process_time() - cpu_start, time.perf_counter() - wall_start
            count = len(record.list_evaluation_keys())
    return [f"{count / spec.trials:.1f}", *(f"{count / seconds:,.0f}" for seconds in durations)]


def main(trial_count: int = 10_000) -> None:
    searches = {
        "A function on six cases": (_FUNCTION_SPEC, {}),
        "The same without pruning": (_FUNCTION_SPEC, {"prune": False}),
        "`benchmark`, with its curves": ("benchmark", {"compare": []}),
    }
    print_table(
        ["Search", "Evaluations a trial", "A CPU second", "A second"],
        (
            [label, *measure_rates(source, trials=trial_count, **keys)]
            for label, (source, keys) in searches.items()
        ),
    )


if __name__ == "__main__":
    typer.run(main)
