"""Synchronises a sweep's MLflow experiment with its record."""

import dataclasses
import functools
import heapq
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from cla.io.files import is_regular_file, path_exists, write_file
from cla.io.permissions import make_directory, restrict_permissions
from sweeps.errors import SweepError
from sweeps.exports.building import export
from sweeps.record import Entry, Record, Trial, contents
from sweeps.reporting import create_presentation
from sweeps.reporting.mirror import privacy, runs, trial_tables, views
from sweeps.reporting.staleness import ATTACHMENTS, PLACEHOLDER, REDACTED_ATTACHMENTS, REPORT
from sweeps.spec import ModelSpec
from sweeps.verdicts.naming import get_display_names
from tracking.runs.experiment import PARENT_KEY, Experiment
from tracking.runs.records import Run, Status, compute_digest
from tracking.runs.store import Store

if TYPE_CHECKING:
    from tracking.page import Page

_REVISION_TAG = "cla_sweep.revision"
_MODEL_TAG = "model_uri"
_WINNER_TAG_PREFIXES = ("winner", "best_value")
_LEADER_COUNT = 10
_LAYOUT_VERSION = 2  # A sweep that was logged with other views and tags is synchronised again.


class _UploadError(Exception):
    """The runs were written, but some of their artifacts were not uploaded."""


def get_mirror_lock(sweep_directory: Path) -> filelock.BaseFileLock:
    """Returns the lock that a process must hold to write to the sweep's experiment."""
    return filelock.FileLock(sweep_directory / "mlflow.lock")


class Syncer:
    """Writes what is missing from MLflow. After an error, a new instance resumes the work."""

    def __init__(self, record: Record, store: Store) -> None:
        self._record = record
        self._experiment = _open_experiment(record, store, record.manifest.attempt)
        self._searches = record.manifest.spec.searches
        self._trials: dict[str, list[Trial]] = {search.name: [] for search in self._searches}
        self._limiters = {search.name: trial_tables.RunLimiter() for search in self._searches}
        self._leader_keys: list[str] | None = None
        self._is_initialised = False

    def is_current(self) -> bool:
        """Returns whether the sweep has finished and its current revision is in MLflow."""
        stored_revision = self._experiment.get_parent_tags().get(_REVISION_TAG)
        # A revision that includes rows uploaded on request is also current.
        revisions = {self._compute_revision(omits_rows) for omits_rows in {False, self._omits_rows}}
        return self._record.state == "finished" and stored_revision in revisions

    def get_model_uri(self) -> str | None:
        """Returns the URI of the logged winner."""
        return self._experiment.get_parent_tags().get(_MODEL_TAG)

    def write_new_trials(self) -> Iterator[None]:
        """Writes the trials that have finished so far, yielding wherever it is safe to stop."""
        experiment, record = self._experiment, self._record
        if not self._is_initialised:
            views.save_views(record, experiment)
            self._write_parent("RUNNING")
            self._set_parent_tag(_REVISION_TAG, "")
            self._is_initialised = True
        for search in self._searches:
            trials, limiter = self._trials[search.name], self._limiters[search.name]
            trials += (new_trials := record.list_trials(search.name, start=len(trials)))
            yield from self._write_trials(search, [*filter(limiter.admit_trial, new_trials)])
            if new_trials and search is self._searches[0] and not record.confirmation:
                yield from self._update_leading_trials()
            yield from self._write_tables(search, min_size=trial_tables.TABLE_SIZE)

    def write_all(self, *, may_run_user_code: bool = True) -> Iterator[None]:
        """Writes all of a sweep whose driver is done, yielding wherever it is safe to stop.

        Args:
            may_run_user_code: If false, a later sync must log a winner that is a user's model.
        """
        self._record = Record(self._record.directory)  # A time budget changes the manifest.
        is_finished = self._record.state == "finished"
        revision = self._compute_revision(self._omits_rows)
        yield from self.write_new_trials()
        record, experiment = self._record, self._experiment
        best_trials = self._list_best_trials(trial_tables.BEST_RUN_COUNT)
        yield from self._write_trials(self._searches[0], best_trials)
        trial_keys = set()
        for search in self._searches:
            yield from self._write_tables(search, min_size=1)
            trial_keys |= {
                self._get_trial_key(search, trial.number) for trial in self._trials[search.name]
            }
            trial_keys |= self._split_into_tables(search).keys()
        experiment.delete_superseded_runs("trial/", trial_keys)
        has_winner = bool(record.verdict and record.verdict.winner.score)
        files = self._collect_files(has_winner)
        experiment.log_files(PARENT_KEY, files)
        confirmation = record.confirmation
        entries = {
            _get_confirmed_key(kind, entry): (kind, entry)
            for kind, entry in (
                runs.iterate_confirmed_entries(record, confirmation) if confirmation else []
            )
        }
        spec = record.manifest.spec
        defers_model = not may_run_user_code and spec.model in spec.code
        # The first entry is the winner. If its run is new, any logged model is a former winner's.
        keeps_model = defers_model and entries and experiment.has_run(next(iter(entries)))
        model_uri = self.get_model_uri() if keeps_model else None
        if is_finished:
            experiment.delete_superseded_runs("confirmed/", entries)
        for key, (kind, entry) in entries.items():
            if not experiment.has_run(key):
                yield
                run = runs.build_confirmed_run(record, kind, entry, self._get_confirmation_times())
                experiment.write_run(key, self._redact_run(run))
        if confirmation:
            names = get_display_names(record, confirmation)
            leaders = [entry for entry in confirmation.measured if entry.name in names]
            experiment.set_leaders([_get_confirmed_key("measured", entry) for entry in leaders])
        yield
        if confirmation and has_winner and not experiment.upload_error:
            key = _get_confirmed_key("measured", confirmation.measured[0])
            if experiment.is_active(key):
                experiment.log_files(key, {views.EXPORT_FILE_NAME: files[views.EXPORT_FILE_NAME]})
            if not defers_model:
                model_uri = self._log_model(key)
        status: Status = "FINISHED" if confirmation else "FAILED" if is_finished else "KILLED"
        current_tags = [*self._write_parent(status).tags, *([_MODEL_TAG] if model_uri else [])]
        if is_finished:
            experiment.delete_parent_tags(
                (*_WINNER_TAG_PREFIXES, _MODEL_TAG), retained_tags=current_tags
            )
        if experiment.upload_error:
            raise _UploadError from experiment.upload_error
        if not defers_model:
            self._set_parent_tag(_REVISION_TAG, revision)

    def mark_killed(self) -> None:
        """Sets the parent run's status to KILLED, for a writer that times out before finishing."""
        if self._is_initialised:
            self._write_parent("KILLED")

    def _log_model(self, run_key: str) -> str | None:
        with self._experiment.capture_upload_error():
            presentation = create_presentation(self._record)
            if uri := presentation.log_model(self._experiment, run_key, omit_rows=self._omits_rows):
                self._set_parent_tag(_MODEL_TAG, uri)
                return uri
        return None

    def _write_trials(self, search: ModelSpec, trials: Sequence[Trial]) -> Iterator[None]:
        for trial in trials:
            if not self._experiment.has_run(key := self._get_trial_key(search, trial.number)):
                yield
                self._experiment.write_run(key, self._build_trial_run(search, trial))

    def _write_tables(self, search: ModelSpec, *, min_size: int) -> Iterator[None]:
        for key, trials in self._split_into_tables(search).items():
            if len(trials) >= min_size and not self._experiment.has_run(key):
                trial_runs = []
                for trial in trials:
                    yield
                    trial_runs.append(self._build_trial_run(search, trial))
                run = trial_tables.build_table_run(search.name, trials, trial_runs)
                self._experiment.write_run(key, run)

    def _split_into_tables(self, search: ModelSpec) -> dict[str, Sequence[Trial]]:
        """Returns the trials of each table by its run key, or none if every trial has a run."""
        if not self._limiters[search.name].has_rejected:
            return {}
        batches = itertools.batched(
            self._trials[search.name], trial_tables.TABLE_SIZE, strict=False
        )
        return {
            f"{self._get_trial_key(search, trials[0].number)}-{trials[-1].number}": trials
            for trials in batches
        }

    def _build_trial_run(self, search: ModelSpec, trial: Trial) -> Run:
        return self._redact_run(runs.build_trial_run(self._record, search, trial))

    def _update_leading_trials(self) -> Iterator[None]:
        best_trials = self._list_best_trials(_LEADER_COUNT)
        yield from self._write_trials(self._searches[0], best_trials)
        keys = [self._get_trial_key(self._searches[0], trial.number) for trial in best_trials]
        if keys != self._leader_keys:
            self._leader_keys = keys
            self._experiment.set_leaders(keys)
            self._write_parent("RUNNING")

    def _list_best_trials(self, count: int) -> list[Trial]:
        objective = self._record.manifest.spec.resolved_objective
        trials = (
            trial for trial in self._trials[self._searches[0].name] if trial.score is not None
        )
        return heapq.nsmallest(
            count, trials, functools.partial(contents.get_trial_sort_key, objective)
        )

    def _get_confirmation_times(self) -> tuple[datetime, datetime]:
        """Returns the confirmation's start and end. If unknown, both are the last trial's end."""
        end_times = (trial.finished for trials in self._trials.values() for trial in trials)
        search_end = max(end_times, default=self._record.manifest.created)
        session = self._record.final_session if self._record.state == "finished" else None
        start, end = session or (search_end, search_end)
        return max(start, search_end), max(end, search_end)

    def _get_trial_key(self, search: ModelSpec, number: int) -> str:
        """Returns a trial's run key. Rivals can be added or removed, so theirs contain a digest."""
        is_main_search = search.name == self._record.manifest.spec.name
        return f"trial/{0 if is_main_search else compute_digest(search.model_dump_json())}/{number}"

    @functools.cached_property
    def _omits_rows(self) -> bool:
        return (
            create_presentation(self._record).has_user_data
            and not self._experiment.accepts_raw_rows
        )

    def _write_parent(self, status: Status) -> Run:
        links = views.list_links(self._record, self._experiment)
        trials, end_time = self._trials[self._searches[0].name], self._get_confirmation_times()[1]
        run = runs.build_parent_run(self._record, trials, status, links, end_time)
        self._experiment.write_run(PARENT_KEY, self._redact_run(run))
        return run

    def _redact_run(self, run: Run) -> Run:
        return privacy.redact_run(self._record, run) if self._omits_rows else run

    def _collect_files(self, has_winner: bool) -> dict[str, bytes]:
        """Returns the parent run's artifacts by name."""
        record = self._record
        files = {REPORT: PLACEHOLDER}
        files |= {path.name: path.read_bytes() for path in self._list_attachments(self._omits_rows)}
        if has_winner:
            files[views.EXPORT_FILE_NAME] = json.dumps(export(record)[0], indent=2).encode() + b"\n"
        if self._omits_rows:
            return files | {contents.MANIFEST: privacy.redact_manifest(record).encode()}
        files[contents.MANIFEST] = record.manifest.model_dump_json(indent=1).encode()
        figures = create_presentation(record).draw_raw_figures()
        return files | {f"{figure.name}.png": figure.png for figure in figures}

    def _set_parent_tag(self, name: str, value: str) -> None:
        experiment = self._experiment
        experiment.client.set_tag(experiment.get_run_id(PARENT_KEY), name, value, synchronous=True)

    def _list_attachments(self, omits_rows: bool) -> list[Path]:
        directory = self._record.directory / (REDACTED_ATTACHMENTS if omits_rows else ATTACHMENTS)
        try:  # `Path.glob` would hide an I/O error, and the placeholder would replace the report.
            paths = sorted(directory.iterdir())
        except FileNotFoundError:
            return []
        return [path for path in paths if not path.name.startswith(".") and is_regular_file(path)]

    def _compute_revision(self, omits_rows: bool) -> str:
        record = self._record
        files = [
            (path.name, path.stat().st_size, path.stat().st_mtime_ns)
            for path in self._list_attachments(omits_rows)
        ]
        outcome = [record.state, record.manifest.spec.trials, record.confirmation, record.verdict]
        return compute_digest(
            repr([outcome, record.manifest.n_revisions, files, omits_rows, _LAYOUT_VERSION])
        )


def sync_sweep(record: Record, *, may_run_user_code: bool = True) -> str | None:
    """Synchronises MLflow with `record`, unless another process holds the mirror lock.

    Returns:
        The URI of the logged winner, if there is one.

    Raises:
        SweepError: The store is unreachable or not writable.
    """
    store = Store.from_environment(record.directory.parent)
    _ = record.manifest  # Report a corrupt record as a user error, not as a store error.
    try:
        with get_mirror_lock(record.directory).acquire(blocking=False):
            syncer = Syncer(record, store)
            if not syncer.is_current():
                writes = syncer.write_all(may_run_user_code=may_run_user_code)
                for _ in syncer.write_new_trials() if record.state == "running" else writes:
                    pass
            return syncer.get_model_uri()
    except filelock.Timeout:
        return None
    except Exception as error:
        raise SweepError(describe_store_error(store, error)) from None


def attach_report(
    record: Record, page: Page, html: bytes, *, notify: Callable[[str], None]
) -> None:
    """Logs a report and its figures to the parent run. Errors are passed to `notify`, not raised.

    The files are stored in the sweep's directory, so that a later sync can upload them too. A
    second version, without the raw-row sections, is for stores that must not receive raw rows.
    """
    sections = [section for section in page.sections if not section.has_raw_rows]
    redacted_page = dataclasses.replace(page, sections=sections)
    redacted_html = privacy.redact_html(record, redacted_page.to_html()).encode()
    try:
        for subdirectory, figures, content in [
            (ATTACHMENTS, page.figures, html),
            (REDACTED_ATTACHMENTS, redacted_page.figures, redacted_html),
        ]:
            make_directory(directory := record.directory / subdirectory, record.source_paths)
            for figure in figures:
                write_file(
                    directory / f"{figure.name}.png", figure.png, sources=record.source_paths
                )
            write_file(directory / REPORT, content, sources=record.source_paths)
        sync_sweep(record, may_run_user_code=False)
    except (OSError, SweepError) as error:
        notify(f"Not logged to MLflow: {error}")


def list_links(record: Record) -> dict[str, str]:
    """Returns the relative URLs of a sweep's pages in the MLflow UI, by link text."""
    store = Store.from_environment(record.directory.parent)
    return views.list_links(record, _open_experiment(record, store, record.manifest.attempt))


def delete_mirror(record: Record) -> None:
    """Deletes the runs and models of every attempt of a sweep. See `Experiment.delete_sweep`.

    Raises:
        SweepError: The store is unreachable or not writable.
    """
    store = Store.from_environment(record.directory.parent)
    attempts = range(record.manifest.attempt + 1)
    try:
        with get_mirror_lock(record.directory):
            if store.file is None or path_exists(store.file):
                for attempt in attempts:
                    _open_experiment(record, store, attempt).delete_sweep()
    except Exception as error:
        cause = store.describe_error(error)
        raise SweepError(f"cannot delete from MLflow at {store.redacted_uri} ({cause})") from None


def _get_confirmed_key(kind: str, entry: Entry) -> str:
    return f"confirmed/{kind}/{compute_digest(entry.model_dump_json())}"


def describe_store_error(store: Store, error: BaseException) -> str:
    """Returns a message about a failed write that contains no credential."""
    if isinstance(error, _UploadError) and (cause := error.__cause__):
        return (
            f"MLflow at {store.redacted_uri} has the metrics but not all the artifacts "
            f"({store.describe_error(cause)})"
        )
    return f"cannot log to MLflow at {store.redacted_uri} ({store.describe_error(error)})"


def _open_experiment(record: Record, store: Store, attempt: int) -> Experiment:
    # MLflow cannot delete a metric point, so recomputed trials get a new experiment.
    mirror_id = compute_digest(f"{record.manifest.id} {attempt}") if attempt else record.manifest.id
    restrict = functools.partial(restrict_permissions, sources=record.source_paths)
    return Experiment(store, record.directory.name, mirror_id, restrict)
