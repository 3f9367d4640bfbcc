"""Reading a sweep's directory, at any time."""

import contextlib
import functools
import io
import json
import math
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cla.io.files import list_directory, path_exists
from cla.io.formats import check_format
from sweeps.errors import UserError, create_unknown_name_error, reraise_as_user_error
from sweeps.evaluation.request import Failure, Result
from sweeps.record import contents
from sweeps.record.contents import Confirmation, Manifest, Outcome, Trial
from sweeps.record.database import Database
from sweeps.record.lock import has_driver
from sweeps.record.migrations import format_1, parse_manifest, parse_outcome, upgrade_result
from sweeps.record.verdict import VERDICT_VERSION, Verdict
from sweeps.spec import Spec
from sweeps.tasks import get_task
from sweeps.tasks.base import Task

if TYPE_CHECKING:
    import optuna

    from sweeps.record.journal import Journal


class Record:
    """A sweep's directory. Every read shows what the driver has written by then.

    Methods that take a `study` read the sweep's own search by default, or that of the compared
    model of that name.
    """

    def __init__(self, sweep_directory: Path) -> None:
        self.directory = Path(sweep_directory)
        self._database = Database(self.directory)
        self._upgraded: tuple[Outcome, Verdict] | None = None

    @classmethod
    def from_name(cls, name: str, directory: Path) -> Record:
        """Returns the sweep of that name, or raises a UserError."""
        records = {record.directory.name: record for record in cls.list_all(directory)}
        if name in records:
            return records[name]
        path_exists(directory / name / contents.DATABASE)  # Raises if it is another account's.
        if not records:
            raise UserError(f"there is no sweep in {directory}; --dir names another directory")
        raise create_unknown_name_error("sweep", name, records)

    @classmethod
    def list_all(cls, directory: Path) -> list[Record]:
        """Returns the directory's sweeps by name."""
        return [cls(path) for path in list_directory(directory) if _has_sweep_files(path)]

    @property
    def source_paths(self) -> list[Path]:
        """The `sources` of any file that derives from the sweep; see `cla.io.permissions`."""
        return [self.directory]

    @property
    def exists(self) -> bool:
        """Whether a sweep has been begun in the directory."""
        return self._database.read_document("manifest") is not None

    @functools.cached_property
    def manifest(self) -> Manifest:
        """The resolved spec, the datasets and the versions."""
        view_format = 0
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            view_format = int(
                json.loads((self.directory / contents.MANIFEST).read_bytes())["format"]
            )
        with reraise_as_user_error():
            check_format(view_format, self.directory)
        if (stored := self._database.read_document("manifest")) is None:
            raise UserError(
                f"the sweep in {self.directory} was stopped before it began; run it again"
            )
        with self._database.wrap_read_errors():
            return parse_manifest(stored)

    @property
    def task(self) -> Task:
        """The sweep's task."""
        return get_task(self.manifest.spec.task)

    @property
    def state(self) -> Literal["running", "interrupted", "finished"]:
        """Whether a driver is at work, and if none is, whether the last one got to the end."""
        if self._database.query("SELECT 1 FROM documents WHERE name = 'outcome'"):
            return "finished"
        return "running" if has_driver(self.directory) else "interrupted"

    @property
    def activity(self) -> contents.Activity | None:
        """The driver's last report of its progress. Formats 1 and 2 have none."""
        stored = self._database.read_document("activity")
        with self._database.wrap_read_errors():
            return stored and contents.Activity.model_validate(stored)

    @property
    def outcome(self) -> Outcome | None:
        """The confirmation and the verdict, once the sweep has finished."""
        stored = self._database.read_document("outcome")
        with self._database.wrap_read_errors():
            return stored and parse_outcome(stored, self.manifest)

    @property
    def final_session(self) -> tuple[datetime, datetime] | None:
        """When the driver that last finished the sweep started and ended; stored since format 3."""
        times = self._database.read_document("final_session")
        with self._database.wrap_read_errors():
            return times and (datetime.fromisoformat(times[0]), datetime.fromisoformat(times[1]))

    @property
    def confirmation(self) -> Confirmation | None:
        """The evaluations made after the search, once the sweep has finished with a winner."""
        return outcome.confirmation if (outcome := self.outcome) else None

    @property
    def verdict(self) -> Verdict | None:
        """The statistics of the confirmation, under the current rules whatever its format."""
        outcome = self.outcome
        if not (outcome and outcome.verdict and outcome.confirmation):
            return None
        if outcome.verdict.version >= VERDICT_VERSION:
            return outcome.verdict
        if self._upgraded is None or self._upgraded[0] != outcome:
            from sweeps.verdicts.building import build_verdict  # It loads SciPy.

            self._upgraded = outcome, build_verdict(self, outcome.confirmation, outcome.verdict)
        return self._upgraded[1]

    def study(self, study: str | None = None) -> optuna.Study:
        """Returns a search as an Optuna study in memory."""
        return self._build_journal().studies[study or self.manifest.spec.name]

    def list_trials(self, study: str | None = None, *, start: int = 0) -> list[Trial]:
        """Returns a search's finished trials in order, from number `start` on."""
        rows = self._database.query(
            "SELECT trial FROM trials WHERE study = ? AND number >= ? ORDER BY number",
            *(study or self.manifest.spec.name, start),
        )
        with self._database.wrap_read_errors():
            trials = [Trial.model_validate_json(trial) for (trial,) in rows]
        return [*map(self._add_cpu_seconds, trials)]

    def _add_cpu_seconds(self, trial: Trial) -> Trial:
        """Formats 1 and 2 stored CPU times only with the evaluations."""
        if "cpu_seconds" in trial.model_fields_set:
            return trial
        results = (self.get_result(key) for keys in trial.keys for key in keys)
        seconds = sum(result.cpu_seconds for result in results if isinstance(result, Result))
        return trial.model_copy(update={"cpu_seconds": float(seconds)})

    def count_trials(self, study: str) -> int:
        """Returns how many of a search's trials have finished."""
        return self._database.query("SELECT count(*) FROM trials WHERE study = ?", study)[0][0]

    def has_all_trials(self, spec: Spec) -> bool:
        """Returns whether every search has as many trials as a spec asks for."""
        return all(
            self.count_trials(item.name) == spec.count_trials(item) for item in spec.searches
        )

    def find_faults(self, *, retried_under: float | None = None) -> set[str]:
        """Returns the keys of evaluations that failed for what may be a machine's fault.

        Args:
            retried_under: Leave out those that have had this `timeout`.
        """
        rows = self._database.query(
            "SELECT key, result FROM evaluations"
            " WHERE json_extract(result, '$.failure') IS NOT NULL"
        )
        limits = {}
        with self._database.wrap_read_errors():
            for key, result in ((key, json.loads(text)) for key, text in rows):
                former = format_1.find_retry_limit(result["failure"], self.manifest.spec.timeout)
                limits[key] = result.get("retry_above", former)
        timeout = retried_under or math.inf
        return {key for key, limit in limits.items() if limit is not None and limit < timeout}

    def check_integrity(self) -> None:
        """Raises a UserError that names the cure if any part of the database is damaged."""
        self._database.check_integrity()

    def list_ranked_trials(self, study: str | None = None) -> list[Trial]:
        """Returns a search's complete trials, best first, and the earlier first on ties."""
        key = functools.partial(contents.get_trial_sort_key, self.manifest.spec.resolved_objective)
        trials = self.list_trials(study)
        return sorted((trial for trial in trials if trial.state == "complete"), key=key)

    def get_ranking(self) -> list[Trial]:
        """Returns the winner, the other finalists as confirmed, then the other complete trials."""
        confirmation = self.confirmation
        return (
            confirmation.rank_trials(self.list_ranked_trials())
            if confirmation
            else self.list_ranked_trials()
        )

    def list_evaluation_keys(self) -> list[str]:
        """Returns the keys of all stored evaluations."""
        return [key for (key,) in self._database.query("SELECT key FROM evaluations")]

    def get_result(self, key: str) -> Result | Failure | None:
        """Returns what became of an evaluation, without its curves, if it has been computed."""
        rows = self._database.query("SELECT result FROM evaluations WHERE key = ?", key)
        if not rows:
            return None
        with self._database.wrap_read_errors():
            fields = upgrade_result(json.loads(rows[0][0]))
            reason, retry_above = fields.pop("failure", None), fields.pop("retry_above", None)
            return Result(key, **fields) if reason is None else Failure(key, reason, retry_above)

    def get_results(self, keys: Iterable[str]) -> list[Result]:
        """Returns the results of evaluations that have succeeded, in the order of their keys."""
        results = []
        for key in keys:
            if not isinstance(result := self.get_result(key), Result):
                with self._database.wrap_read_errors():
                    raise ValueError(f"it lacks the result of evaluation {key}")
            results.append(result)
        return results

    def find_failure(self, keys: Iterable[Iterable[str]]) -> str | None:
        """Returns why the first of a config's evaluations failed, in one line, if any did."""
        outcomes = (self.get_result(key) for repeats in keys for key in repeats)
        return next(
            (item.reason.partition("\n")[0] for item in outcomes if isinstance(item, Failure)), None
        )

    def compute_score(self, keys: Iterable[Iterable[str]]) -> float:
        """Returns the score of a config's evaluations, given by case and then seed."""
        results = self.get_results(key for seed_keys in keys for key in seed_keys)
        return self.task.combine_scores(results, self.manifest.first_format)

    def compute_loss(self, keys: Iterable[Iterable[str]]) -> float:
        """Returns `compute_score` on a scale on which lower is better."""
        return self.manifest.spec.resolved_objective.to_loss(self.compute_score(keys))

    def has_score(self, seed_keys: Sequence[str]) -> bool:
        """Returns whether a config's first evaluation on one case succeeded and has a score."""
        result = self.get_result(seed_keys[0]) if seed_keys else None
        return isinstance(result, Result) and self.task.has_score(self, result)

    def list_scored_cases(self, keys: Sequence[Sequence[str]]) -> list[int]:
        """Returns the indices of the cases on which a config has a score."""
        return [index for index, seed_keys in enumerate(keys) if self.has_score(seed_keys)]

    def get_packed_curves(self, key: str) -> bytes:
        """Returns an evaluation's curves as they are stored."""
        with self._database.wrap_read_errors():
            [(packed,)] = self._database.query("SELECT curves FROM evaluations WHERE key = ?", key)
        return packed

    def get_curves(self, key: str, names: Container[str] | None = None) -> dict[str, np.ndarray]:
        """Returns an evaluation's arrays, or only those in `names`; none if it failed."""
        with self._database.wrap_read_errors():
            arrays = np.load(io.BytesIO(packed)) if (packed := self.get_packed_curves(key)) else {}
            return {name: arrays[name] for name in arrays if names is None or name in names}

    def load_case(self, index: int) -> Any:
        """Returns the sweep's own copy of a case, as a worker receives it."""
        return self.task.load_stored_case(self, index)

    def _build_journal(self) -> Journal:
        from sweeps.record.journal import Journal

        journal = Journal(self.manifest.spec)
        for study in journal.studies:
            journal.add_trials(study, self.list_trials(study))
        return journal


def _has_sweep_files(directory: Path) -> bool:
    try:
        return any(path_exists(directory / name) for name in (contents.MANIFEST, contents.DATABASE))
    except PermissionError:  # Another account's private sweep, or `lost+found`.
        return False
