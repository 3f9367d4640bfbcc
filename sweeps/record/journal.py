"""A sweep's trials as Optuna studies, and the journal file that shows them to its dashboard."""

import json
import logging
from collections.abc import Iterable
from typing import Any

import optuna
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from sweeps.record.contents import Trial
from sweeps.spec import Spec
from sweeps.spec.space import Space

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class _MemoryBackend(BaseJournalBackend):
    """Keeps a journal's entries here, so that no other writer of its file can disturb them."""

    def __init__(self) -> None:
        self.n_taken = 0
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.entries[log_number_from - self.n_taken :]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += json.loads(json.dumps(logs))


class Journal:
    """One study for each search.

    Attributes:
        studies: By the search's name.
    """

    def __init__(self, spec: Spec) -> None:
        logging.getLogger("optuna.storages.journal._storage").setLevel(logging.WARNING)
        self._lines = _MemoryBackend()
        storage = JournalStorage(self._lines)
        self._distributions = {
            search.name: Space(spec, search).distributions for search in spec.searches
        }
        self.studies = {
            name: optuna.create_study(
                storage=storage, study_name=name, direction=spec.resolved_objective.direction
            )
            for name in self._distributions
        }

    def add_trials(self, study: str, trials: Iterable[Trial]) -> None:
        """Adds a study's next trials."""
        self.studies[study].add_trials(
            FrozenTrial(
                number=-1,
                trial_id=-1,
                state=_STATES[trial.state],
                value=trial.score,
                datetime_start=trial.started,
                datetime_complete=trial.finished,
                params=trial.params,
                distributions={name: self._distributions[study][name] for name in trial.params},
                user_attrs={"evaluations": trial.keys, "failure": trial.failure},
                system_attrs={},
                intermediate_values=dict(enumerate(trial.rung_scores)),
            )
            for trial in trials
        )

    def pop_new_lines(self) -> bytes:
        """Returns the lines that the journal file has gained since the last call."""
        entries, self._lines.entries = self._lines.entries, []
        self._lines.n_taken += len(entries)
        return "".join(
            json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries
        ).encode()
