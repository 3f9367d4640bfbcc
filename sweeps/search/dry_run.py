"""Estimates a sweep's CPU time before it runs, from a few timed evaluations of each model."""

import collections
import contextlib
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

from sweeps.errors import UserError
from sweeps.evaluation.request import EvaluationRequest, Result
from sweeps.executors.inline import InlineExecutor
from sweeps.record import Manifest
from sweeps.search import workload
from sweeps.search.driver import run_coroutine
from sweeps.search.evaluator import Executor, RunScopedExecutor
from sweeps.search.proposals import RandomSampler
from sweeps.search.requests import build_requests
from sweeps.spec.space import Space
from sweeps.tasks import get_task

_MAX_SAMPLE_COUNT = 12
_MAX_SAMPLE_STEPS = 20_000
_BUDGET_SECONDS = 3.0  # For each model. No further evaluation starts after it.
_TIMEOUT_SECONDS = 20.0


def describe_cpu_hours(manifest: Manifest, cases: Sequence[Any]) -> str:
    """Returns a sentence with the whole sweep's CPU hours on this machine. Nothing is stored."""
    spec = manifest.spec
    counts = workload.count_confirmation_evaluations(manifest)
    for search in spec.searches:
        trial_count = spec.count_trials(search)
        counts[search.model] += trial_count * workload.count_trial_evaluations(manifest, search)
    executor = RunScopedExecutor(InlineExecutor(cases, _TIMEOUT_SECONDS))
    seconds_by_model, is_lower_bound = collections.Counter[str](), False
    for model, count in counts.items():
        costs, is_timed_out = run_coroutine(_measure_costs(manifest, model, executor))
        if not costs:
            return (
                f"CPU hours cannot be estimated: no sampled config of {model} could be evaluated."
            )
        seconds_by_model[model] = round(count * statistics.fmean(costs))
        is_lower_bound |= is_timed_out
    hours = max(seconds_by_model.total(), 1) / 3600
    amount = f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
    if is_lower_bound:
        return f"More than {amount} CPU hours: an evaluation ran for over {_TIMEOUT_SECONDS:g} s."
    return (
        f"About {amount} CPU hours on this machine{', or less with pruning' if spec.prune else ''}."
    )


async def _measure_costs(
    manifest: Manifest, model: str, executor: Executor
) -> tuple[list[float], bool]:
    """Returns some evaluations' seconds, scaled to the mean case, and whether one timed out."""
    step_counts = [case.count_steps(is_final=False) for case in manifest.cases]
    costs, spent_seconds = [], 0.0
    for request in _sample_requests(manifest, model):
        start_time = time.monotonic()
        result = await executor.evaluate(request)
        seconds = time.monotonic() - start_time
        step_count = request.stop or step_counts[request.case]
        scale = statistics.fmean(step_counts) / step_count if step_count else 1
        if isinstance(result, Result):
            # User code may occupy its worker while it waits for a GPU or a subprocess.
            seconds = seconds if model in request.code else result.cpu_seconds
            costs.append(seconds * scale)
        elif result.retry_above:
            return [*costs, _TIMEOUT_SECONDS * scale], True
        if (spent_seconds := spent_seconds + seconds) > _BUDGET_SECONDS:
            break
    return costs, False


def _sample_requests(manifest: Manifest, model: str) -> Iterator[EvaluationRequest]:
    """Yields distinct requests for random configs of the model, on each case in turn."""
    spec, keys = manifest.spec, set[str]()
    model_specs = [entry for entry in [spec.main, *spec.compare] if entry.model == model]
    indices = manifest.list_case_indices(is_final=False)
    for number, model_spec, index in zip(
        range(_MAX_SAMPLE_COUNT), itertools.cycle(model_specs), itertools.cycle(indices)
    ):
        proposal = next(
            RandomSampler(Space(spec, model_spec), spec.seed).propose_candidates(number, [], [])
        )
        config = spec.build_config(model_spec, model_spec.select_active(proposal))
        is_long = manifest.cases[index].count_steps(is_final=False) > _MAX_SAMPLE_STEPS
        stop = _MAX_SAMPLE_STEPS if is_long and get_task(spec.task).supports_stop else None
        with contextlib.suppress(UserError):  # Each value is legal, but not this combination.
            [request] = build_requests(manifest, model, config, [spec.seed], stop=stop)[index]
            if request.key not in keys:
                keys.add(request.key)
                yield request
