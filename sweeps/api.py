"""Running a sweep from Python; the `run` command is built on the same steps."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cla.io.files import is_regular_file
from cla.io.formats import FORMAT
from sweeps.errors import UserError
from sweeps.executors import slurm
from sweeps.exports.building import export_checked_configs
from sweeps.record import Record
from sweeps.record.verdict import Comparison, Verdict
from sweeps.record.winner import require_winner
from sweeps.reporting import create_presentation, status
from sweeps.search.budget import parse_duration
from sweeps.search.progress import Progress
from sweeps.spec import Spec, load_spec, resolve_spec
from sweeps.spec.checks import check_memory
from sweeps.spec.resuming import TIMED, inherit_keys
from sweeps.spec.unused_options import find_unused_options
from sweeps.spec.writing import describe_search
from sweeps.tasks import get_task
from sweeps.usercode import isolate_imports

if TYPE_CHECKING:
    import pandas as pd

_MAX_SUMMARIES = 10


@dataclasses.dataclass(frozen=True, repr=False)
class SweepResult:
    """A sweep. Printing it gives the table that `cla-sweep run` ends with.

    A notebook shows its verdict and its main figure.
    """

    record: Record

    @property
    def best(self) -> dict[str, Any]:
        """The winner's `number`, `score`, `params` and `confirmed` figure."""
        return status.summarise_sweep(self.record)["best"]

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, with a column for each searched parameter and dataset."""
        import pandas as pd

        return pd.DataFrame(status.list_trial_rows(self.record))

    @property
    def verdict(self) -> Verdict | None:
        """The winner beside the compared models, with intervals."""
        return self.record.verdict

    def export(self, *, dataset: str | None = None, model: Any = ()) -> dict[str, Any]:
        """Returns the best config, overall or for one dataset, as `cla-sweep export` writes it.

        Args:
            dataset: The dataset's name, or None for all.
            model: Your own `trace` model, or a list of it and your loss. An unfinished sweep
                needs it, to check the config for look-ahead.
        """
        allowed = model if isinstance(model, list | tuple) else [model]
        return export_checked_configs(self.record, dataset=dataset, allowed=allowed)[0]

    def curves(self) -> pd.DataFrame:
        """Returns e(t) and the transition counts in long form, as `cla-sweep curves` does."""
        return create_presentation(self.record).list_curves()

    def compare(self, other: SweepResult) -> Comparison:
        """Returns the paired comparison of this winner with another sweep's, on the same data."""
        from sweeps.verdicts import compare_winners

        return compare_winners(self.record, other.record)

    def _repr_html_(self) -> str:
        from sweeps.reporting.report import build_page

        return build_page(self.record).to_html("summary")

    def __repr__(self) -> str:
        return status.describe_sweep(self.record)


def load(name: str, *, dir: str | os.PathLike[str] = "cla-runs") -> SweepResult:
    """Returns a sweep as `run` does, at any stage. It runs nothing, not even its user's code."""
    return SweepResult(Record.from_name(name, Path(dir).expanduser()))


@isolate_imports()
def run(
    spec: Any,
    *,
    name: str | None = None,
    dir: str | os.PathLike[str] = "cla-runs",
    workers: int | None = None,
    address: str | None = None,
    duration: str | float | None = None,
    quiet: bool = False,
    **keys: Any,
) -> SweepResult:
    """Runs, resumes or extends a sweep.

    Args:
        spec: A YAML file, a built-in name, a data file, a dict of spec keys, a function, or a
            DataFrame, Series or array. In a dict, a dataset may be such an object, or
            `{"data": it, ...}`.
        name: Replaces the spec's name.
        dir: Where the sweep's directory and the MLflow store are kept.
        workers: Evaluations to run at once; by default one for each CPU. 0 runs them in this
            process, without Ray.
        address: A Ray cluster to join, or "slurm" for all nodes of the current Slurm job.
        duration: Stops proposing after this many seconds, or after a time such as "2h".
        quiet: Show no progress.
        **keys: Replace spec keys, as `--set` does: `trials=20`, `column="kw"`.

    Raises:
        UserError: The spec or its data is refused.
        SweepError: The sweep cannot go on, or has no winner.
    """
    progress = Progress(is_quiet=quiet)
    seconds = None if duration is None else parse_duration(duration)
    resolved, cases = prepare_sweep(
        spec,
        Path(dir),
        progress,
        name=name,
        overrides=keys,
        is_local=address is None,
        is_timed=bool(seconds),
    )
    record = launch_sweep(
        resolved,
        cases,
        Path(dir),
        progress,
        workers=workers,
        address=address,
        seconds=seconds,
        spec_files=list_spec_files(spec),
    )
    require_winner(record)
    return SweepResult(record)


@isolate_imports()
def run_inline(
    spec: Any,
    directory: Path,
    *,
    pool: Callable[[Sequence[Any]], Any] | None = None,
    **keys: Any,
) -> Record:
    """Runs or resumes a sweep in silence, without Ray or MLflow, for studying searches.

    Args:
        pool: Makes, from the cases, a stand-in for the pool that runs evaluations.
    """
    progress, directory = Progress(is_quiet=True), Path(directory)
    resolved, cases = prepare_sweep(spec, directory, progress, overrides=keys)
    return launch_sweep(
        resolved,
        cases,
        directory,
        progress,
        workers=0,
        pool=pool,
        is_logged=False,
        spec_files=list_spec_files(spec),
    )


def prepare_sweep(
    source: Any,
    directory: Path,
    progress: Progress,
    *,
    name: str | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    is_local: bool = True,
    is_timed: bool = False,
) -> tuple[Spec, list[Any]]:
    """Returns a resolved spec and its cases, both validated. Nothing is started or stored.

    A sweep that `directory` already holds keeps its stored value for every unchanged key.
    """
    from sweeps.search.validation import validate_sampler  # It imports Optuna.

    loaded_spec = spec = load_spec(source, name=name, overrides=overrides)
    if is_timed:
        spec.requested.setdefault("trials", TIMED)
    task, record = get_task(spec.task), Record(directory.expanduser() / spec.name)
    stored = record.manifest.spec if record.exists and record.task is task else None
    if stored:
        spec = inherit_keys(spec, stored)
        if record.manifest.first_format < FORMAT:
            progress.notify(
                f"An earlier version started {spec.name!r}, which keeps its stored value for each "
                "key that you do not set. For today's defaults, use a new --name."
            )
    cases = task.load_cases(spec, record if stored else None)
    spec = resolve_spec(spec, cases, stored=stored, is_timed=is_timed)
    descriptions = [task.describe_case(data) for data in cases]
    # A lone evaluation can be stopped early only on a case that has a held-out part.
    first = descriptions[0]
    is_split = first.count_steps(is_final=False) < first.count_steps(is_final=True)
    can_prune = spec.prune and (is_split or spec.seeds * len(cases) > 1)
    if not stored:  # A sweep that was accepted once must be able to resume.
        task.validate_options(spec, cases)
        validate_sampler(spec)
    if is_local:
        check_memory(spec, max(case.count_steps(is_final=True) for case in descriptions))
    summaries = [case.summary for case in descriptions if case.summary]
    for summary in summaries[:_MAX_SUMMARIES]:
        progress.notify(summary)
    if omitted_count := len(summaries[_MAX_SUMMARIES:]):
        progress.notify(f"The report says how the other {omitted_count:,} datasets were read.")
    progress.notify(describe_search(spec))
    for key, reason in find_unused_options(loaded_spec, spec, can_prune):
        progress.notify(f"{key} has no effect here: {reason}.")
    for notice in task.list_notices(loaded_spec, spec, cases):
        progress.notify(notice)
    return spec, cases


def check_launch(spec: Spec, cases: Sequence[Any], directory: Path, *, is_local: bool) -> None:
    """Raises the UserError with which `launch_sweep` would refuse the sweep. Nothing is stored.

    Args:
        is_local: Whether evaluations would run on this machine. If not, no user code is checked.
    """
    from sweeps.executors.inline import InlineExecutor
    from sweeps.record.resume_checks import validate_resume
    from sweeps.search.driver import check_code, create_manifest

    sweep_directory = directory.expanduser().absolute() / spec.name
    manifest = create_manifest(spec, cases)
    has_work = validate_resume(sweep_directory, manifest, is_dry_run=True)
    if is_local:
        pool = InlineExecutor(cases, spec.timeout)
        check_code(Record(sweep_directory), manifest, pool, has_work=has_work)


def list_spec_files(source: Any) -> list[Path]:
    """Returns the file that `source` names; none for a built-in name, a glob or a mapping."""
    if not isinstance(source, str | os.PathLike):
        return []
    return [path] if is_regular_file(path := Path(source).expanduser()) else []


def launch_sweep(
    spec: Spec,
    cases: Sequence[Any],
    directory: Path,
    progress: Progress,
    *,
    workers: int | None = None,
    address: str | None = None,
    seconds: float | None = None,
    pool: Callable[[Sequence[Any]], Any] | None = None,
    is_logged: bool = True,
    on_start: Callable[[], None] = lambda: None,
    spec_files: Sequence[Path] = (),
) -> Record:
    """Takes a resolved spec to its verdict.

    Args:
        pool: Makes the pool of `workers=0`.
        is_logged: Whether MLflow follows.
        on_start: Called once nothing can refuse the sweep any more.
        spec_files: The files that `spec` was read from. The sweep is no more readable than they.
    """
    from sweeps.executors.inline import InlineExecutor
    from sweeps.executors.slurm.requeue import requeue_at_job_end
    from sweeps.record.resume_checks import validate_resume
    from sweeps.record.writer import RecordWriter
    from sweeps.reporting.mirror import mirror_sweep
    from sweeps.reporting.staleness import mark_stale
    from sweeps.search.driver import check_code, create_manifest, run_sweep
    from sweeps.search.evaluator import RunScopedExecutor

    if workers is not None and workers < bool(address):
        where = " on a cluster" if address else ""
        raise UserError(f"workers is {workers} but must be at least {int(bool(address))}{where}")
    sweep_directory = directory.expanduser().absolute() / spec.name
    manifest, notify = create_manifest(spec, cases), progress.notify
    has_work = validate_resume(sweep_directory, manifest)
    is_slurm = address == slurm.ADDRESS
    with (
        requeue_at_job_end(sweep_directory, notify) if is_slurm else contextlib.nullcontext(),
        contextlib.ExitStack() as executor_stack,
    ):
        # A finished sweep only replays its user code, whose files may exist only on the cluster.
        if pool:
            executor = pool(cases)
        elif workers == 0 or not (has_work or (spec.code and address)):
            executor = InlineExecutor(cases, spec.timeout)
            executor_stack.callback(executor.close)
        else:  # Ray comes first, since a cluster may refuse and that must change nothing.
            from sweeps.executors.ray import embedded_ray, open_executor
            from sweeps.executors.slurm.cluster import start_allocation_ray

            start_on_slurm = functools.partial(start_allocation_ray, notify=notify)
            executor = executor_stack.enter_context(
                open_executor(
                    cases,
                    task_name=spec.task,
                    address=None if is_slurm else address,
                    workers=workers,
                    timeout=spec.timeout,
                    notify=notify,
                    start_ray=start_on_slurm if is_slurm else embedded_ray,
                )
            )
        executor = RunScopedExecutor(executor)
        check_code(Record(sweep_directory), manifest, executor, has_work=has_work)
        with (
            RecordWriter.open(sweep_directory, manifest, cases, sources=spec_files) as writer,
            mirror_sweep(sweep_directory, notify=notify) if is_logged else contextlib.nullcontext(),
            executor_stack.pop_all(),  # It ends before the wait for MLflow.
        ):
            on_start()
            if has_work:
                if finished_count := writer.count_trials(spec.name):
                    notify(f"Going on from {finished_count} finished trials.")
                mark_stale(sweep_directory)
                with progress:
                    run_sweep(writer, executor, progress, seconds)
                mark_stale(sweep_directory)  # One may have been written while it ran.
    return Record(sweep_directory)
