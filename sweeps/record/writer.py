"""Writing a sweep's directory, so that a crash at any moment leaves one that resumes."""

import contextlib
import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cla.io.files import write_file
from cla.io.formats import FORMAT
from cla.io.permissions import Sources, make_directory
from sweeps.errors import SweepError
from sweeps.evaluation.request import Failure, Result
from sweeps.record import contents
from sweeps.record.changes import changes_verdict, validate_unchanged
from sweeps.record.contents import Manifest, Outcome, Trial
from sweeps.record.lock import hold_driver_lock
from sweeps.record.migrations import format_1
from sweeps.record.permissions import list_input_paths, restrict_contents
from sweeps.record.reader import Record
from sweeps.record.resume_checks import validate_sweep_directory
from sweeps.tasks import get_task

_PUT_DOCUMENT = "INSERT OR REPLACE INTO documents VALUES (?, ?)"
_DROP_OUTCOME = "DELETE FROM documents WHERE name = 'outcome'"


class RecordWriter(Record):
    """The driver's view of a sweep's directory."""

    _open_time: datetime

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        sweep_directory: Path,
        manifest: Manifest,
        cases: Sequence[Any],
        *,
        retries: bool = True,
        sources: Sources = (),
    ) -> Iterator[RecordWriter]:
        """Creates or resumes a sweep, and keeps other drivers out of it.

        Args:
            retries: Forget the faults that deserve another try, and all that followed from them.
            sources: Inputs that the manifest does not name, such as the spec file. The directory
                and its contents are made no more readable than any input.

        Raises:
            UserError: Another driver has the sweep, or it was started from something else.
            SweepError: The directory cannot be written.
        """
        validate_sweep_directory(sweep_directory)
        record = cls(sweep_directory)
        with contextlib.ExitStack() as stack:
            with record._wrap_write_errors():
                make_directory(sweep_directory, [*list_input_paths(manifest.spec), *sources])
                record._database.lock = stack.enter_context(hold_driver_lock(sweep_directory))
            stack.callback(record._database.close)
            record._initialise_sweep(manifest, cases, retries)
            restrict_contents(sweep_directory)
            record._open_time = datetime.now(UTC)
            yield record

    def add_results(self, results: Iterable[Result | Failure]) -> None:
        """Stores evaluations, all or none."""
        rows = []
        for result in results:
            figures = dataclasses.asdict(result)
            if isinstance(result, Failure):
                figures["failure"] = figures.pop("reason")
            rows.append((figures.pop("key"), figures.pop("curves", b""), json.dumps(figures)))
        with self._wrap_write_errors(), self._database.open_transaction() as database:
            database.executemany(
                "INSERT INTO evaluations (key, curves, result) VALUES (?, ?, ?)", rows
            )

    def add_trials(self, study: str, trials: Sequence[Trial]) -> None:
        """Stores a study's next trials, whose evaluations are stored already."""
        rows = [(study, trial.number, trial.model_dump_json()) for trial in trials]
        with self._wrap_write_errors():
            with self._database.open_transaction() as database:
                database.executemany("INSERT INTO trials VALUES (?, ?, ?)", rows)
            self._journal.add_trials(study, trials)
            with (self.directory / contents.JOURNAL).open("ab") as file:
                file.write(self._journal.pop_new_lines())

    def set_activity(self, activity: contents.Activity) -> None:
        """Stores the driver's progress, for `status`."""
        with self._wrap_write_errors(), self._database.open_transaction() as database:
            database.execute(_PUT_DOCUMENT, ["activity", activity.model_dump_json()])

    def set_trials(self, n_trials: int) -> None:
        """Makes this the sweep that was asked for that many trials."""
        spec = self.manifest.spec.model_copy(update={"trials": n_trials})
        with self._wrap_write_errors(), self._database.open_transaction() as database:
            self._put_manifest(database, self.manifest.model_copy(update={"spec": spec}))
        self._write_views()

    def write_outcome(self, outcome: Outcome) -> None:
        """Marks the sweep finished."""
        with self._wrap_write_errors(), self._database.open_transaction() as database:
            database.execute(_PUT_DOCUMENT, ["outcome", outcome.model_dump_json()])
            times = [self._open_time.isoformat(), datetime.now(UTC).isoformat()]
            database.execute(_PUT_DOCUMENT, ["final_session", json.dumps(times)])

    def merge_from(self, other: Record) -> None:
        """Takes in another copy of the sweep. The one that is further on gives the trials."""
        with (
            self._wrap_write_errors(),
            other._database.open_snapshot() as source,
            self._database.open_transaction() as database,
        ):
            # A copy from before the rivals were changed still gives its evaluations.
            has_same_rivals = not changes_verdict(other.manifest.spec, self.manifest.spec)
            is_further = has_same_rivals and _get_progress(other) > _get_progress(self)
            database.executemany(
                f"INSERT OR {'REPLACE' if is_further else 'IGNORE'} INTO evaluations "
                "VALUES (?, ?, ?)",
                source.execute("SELECT key, result, curves FROM evaluations"),
            )
            manifest = self.manifest
            if is_further:
                manifest = manifest.model_copy(update={"attempt": other.manifest.attempt})
                for table, placeholders in (("trials", "?, ?, ?"), ("documents", "?, ?")):
                    rows = source.execute(f"SELECT * FROM {table}")
                    database.execute(f"DELETE FROM {table}")
                    database.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)
            elif (activity := other.activity) and (
                not self.activity or self.activity.elapsed_seconds < activity.elapsed_seconds
            ):
                database.execute(_PUT_DOCUMENT, ["activity", activity.model_dump_json()])
            self._put_manifest(database, manifest)
        self._write_views()

    def _initialise_sweep(self, manifest: Manifest, cases: Sequence[Any], retries: bool) -> None:
        is_new, is_revised = not self.exists, False
        if not is_new:
            validate_unchanged(self, manifest)
            is_revised = changes_verdict(self.manifest.spec, manifest.spec)
            n_revisions = max(self.manifest.n_revisions + is_revised, manifest.n_revisions)
            manifest = self.manifest.model_copy(
                update={"spec": manifest.spec, "n_revisions": n_revisions}
            )
        with self._wrap_write_errors():
            get_task(manifest.spec.task).store_cases(self, cases)
            with self._database.open_transaction() as database:
                timeout = manifest.spec.timeout
                if retries and not is_new and (keys := self.find_faults(retried_under=timeout)):
                    self._delete_evaluations(database, keys)
                    manifest = manifest.model_copy(update={"attempt": manifest.attempt + 1})
                if is_revised:
                    names = json.dumps([search.name for search in manifest.spec.searches])
                    database.execute(
                        "DELETE FROM trials WHERE study NOT IN (SELECT value FROM json_each(?))",
                        [names],
                    )
                    database.execute(_DROP_OUTCOME)
                self._put_manifest(database, manifest)
        self._write_views()

    def _delete_evaluations(self, database: sqlite3.Connection, keys: set[str]) -> None:
        """Deletes evaluations, each search from the first trial that used one, and the outcome."""
        for search in self.manifest.spec.searches:
            affected = (
                t for t in self.list_trials(search.name) if not all(map(keys.isdisjoint, t.keys))
            )
            if first := next(affected, None):
                database.execute(
                    "DELETE FROM trials WHERE study = ? AND number >= ?",
                    [search.name, first.number],
                )
        database.executemany("DELETE FROM evaluations WHERE key = ?", [[key] for key in keys])
        database.execute(_DROP_OUTCOME)

    def _put_manifest(self, database: sqlite3.Connection, manifest: Manifest) -> None:
        manifest = manifest.model_copy(update={"format": FORMAT})
        database.execute(_PUT_DOCUMENT, ["manifest", manifest.model_dump_json()])
        self.manifest = manifest
        if not self.has_all_trials(manifest.spec):
            database.execute(_DROP_OUTCOME)

    def _write_views(self) -> None:
        """Writes anew the files that show the database to people and to optuna-dashboard."""
        self._journal = self._build_journal()
        with self._wrap_write_errors():
            text = self.manifest.model_dump_json(indent=1)
            write_file(self.directory / contents.MANIFEST, text.encode(), sources=self.source_paths)
            write_file(
                self.directory / contents.JOURNAL,
                self._journal.pop_new_lines(),
                sources=self.source_paths,
            )
            (self.directory / format_1.OUTCOME).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _wrap_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            raise SweepError(
                f"cannot write to {self.directory}: {getattr(error, 'strerror', None) or error}. "
                "What was recorded is kept; once that is mended, the same command resumes"
            ) from error


def _get_progress(record: Record) -> tuple[int, int, bool]:
    n_trials = sum(record.count_trials(search.name) for search in record.manifest.spec.searches)
    return record.manifest.attempt, n_trials, record.outcome is not None
