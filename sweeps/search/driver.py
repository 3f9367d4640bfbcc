"""Running a sweep from its resolved spec to its verdict."""

import asyncio
import concurrent.futures
import contextlib
import platform
import uuid
from collections.abc import Coroutine, Sequence
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from sweeps.record import Manifest, Outcome, Record, Trial
from sweeps.record.writer import RecordWriter
from sweeps.search.activity import publish_activity
from sweeps.search.budget import Budget
from sweeps.search.confirmation import Confirmer
from sweeps.search.estimate import TimeEstimator
from sweeps.search.evaluator import Evaluator, Executor
from sweeps.search.progress import Progress
from sweeps.search.replay import replay_evaluations
from sweeps.search.scheduler import Scheduler
from sweeps.spec import ModelSpec, Spec
from sweeps.tasks import get_task
from sweeps.verdicts import build_verdict
from sweeps.version import get_code_version

_LIBRARIES = ("cla-sweep", "numpy", "numba", "optuna", "ray", "mlflow", "keras", "jax", "scipy")


def create_manifest(spec: Spec, cases: Sequence[Any]) -> Manifest:
    """Returns the manifest of a new sweep."""
    task = get_task(spec.task)
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    return task.manifest_class(
        id=uuid.uuid4().hex,
        created=datetime.now(UTC),
        spec=spec,
        cases=[task.describe_case(data) for data in cases],
        versions={"python": platform.python_version(), **versions, "code": get_code_version()},
    )


def check_code(record: Record, manifest: Manifest, executor: Executor, *, has_work: bool) -> None:
    """Runs the checks that precede a sweep. They write nothing.

    Args:
        record: The stored sweep, which need not exist.
        manifest: What the command asks for.
        executor: Runs the checks, one at a time.
        has_work: Whether the command has anything to compute.

    Raises:
        UserError: User code fails a check, or a recorded evaluation has another result now.
    """

    async def run_checks() -> None:
        if has_work:
            await get_task(manifest.spec.task).check_before_search(manifest, executor)
        if record.exists:
            await replay_evaluations(record, manifest, executor, has_work=has_work)

    run_coroutine(run_checks())


def run_sweep(
    record: RecordWriter, executor: Executor, progress: Progress, seconds: float | None = None
) -> None:
    """Does whatever the record lacks: the searches, the confirmation and the verdict.

    Args:
        seconds: After this long, no search goes beyond the trials that any has begun.
    """
    run_coroutine(_run_stages(record, executor, progress, Budget(seconds)))


async def _run_stages(
    record: RecordWriter, executor: Executor, progress: Progress, budget: Budget
) -> None:
    estimator = TimeEstimator(record, executor)
    with publish_activity(record, estimator, budget, progress):
        await run_searches(record, estimator, progress, budget)
        estimator.end_search()
        bar = progress.add_bar("confirming", unit="evaluations")
        confirmation = await Confirmer(record, Evaluator(record, estimator, bar.update)).confirm()
    if confirmation and (
        reason := await record.task.check_confirmation(record, confirmation, executor)
    ):
        record.write_outcome(Outcome(confirmation=None, verdict=None, check_failure=reason))
        return
    verdict = build_verdict(record, confirmation) if confirmation else None
    record.write_outcome(Outcome(confirmation=confirmation, verdict=verdict))


async def run_searches(
    record: RecordWriter, executor: Executor, progress: Progress, budget: Budget
) -> None:
    """Runs the sweep's own search and its rivals' searches concurrently."""
    evaluator, searches = Evaluator(record, executor), record.manifest.spec.searches
    for search in searches:
        budget.update_started_count(max(len(search.start_from), record.count_trials(search.name)))
    await asyncio.gather(
        *(_run_search(search, record, evaluator, progress, budget) for search in searches)
    )
    if budget.trial_count is not None:
        record.set_trials(budget.trial_count)
        progress.notify(f"The time is up. This is now the sweep with trials: {budget.trial_count}.")


async def _run_search(
    model_spec: ModelSpec,
    record: RecordWriter,
    evaluator: Evaluator,
    progress: Progress,
    budget: Budget,
) -> None:
    spec, scheduler = record.manifest.spec, Scheduler(model_spec, record, evaluator)
    trial_count, initial_count = spec.count_trials(model_spec), len(scheduler.trials)
    to_loss = spec.resolved_objective.to_loss
    scores = (trial.score for trial in scheduler.trials if trial.score is not None)
    best = min(scores, key=to_loss, default=None)
    bar = progress.add_bar(model_spec.name, unit="trials", completed=initial_count)

    def update_bar(trial: Trial | None) -> None:
        nonlocal best
        if trial and trial.score is not None:
            best = trial.score if best is None else min(trial.score, best, key=to_loss)
        finished_count, total = len(scheduler.trials), budget.trial_count or trial_count
        if budget.seconds and not budget.trial_count:
            new_count = (finished_count - initial_count) / (budget.spent_share or 1)
            total = initial_count + int(new_count) + 1
        bar.update(finished_count, min(trial_count, total), best)

    update_bar(None)
    await scheduler.run(budget, update_bar)


def run_coroutine[T](work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on a thread of its own, since a notebook's thread already has a loop.

    Ctrl-C lands on the calling thread, so it can never cut a write short.
    """
    started: concurrent.futures.Future[asyncio.Task[Any]] = concurrent.futures.Future()

    async def main() -> T:
        task = asyncio.create_task(work)
        started.set_result(task)
        try:
            return await task
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    with concurrent.futures.ThreadPoolExecutor(1, "driver") as thread:
        ended = thread.submit(asyncio.run, main())
        try:
            return ended.result()
        finally:
            task = started.result()
            with contextlib.suppress(RuntimeError):  # The loop has closed: nothing to cancel.
                task.get_loop().call_soon_threadsafe(task.cancel)
