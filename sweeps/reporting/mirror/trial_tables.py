"""Bounds the number of runs of a search whose trials finish faster than MLflow can log them.

MLflow has no bulk API, and logs some 30 runs a second. Such a search is logged as tables, and only
some of its trials also get runs.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sweeps.record import Trial
from tracking.runs.records import Run
from tracking.runs.tables import format_parquet, format_runs_csv

TABLE_KIND = "trial_table"
TABLE_SIZE = 500
"""Trials per table. MLflow's UI previews this many rows of a CSV file."""
BEST_RUN_COUNT = 100
"""The best trials always get runs. They fill the first page of MLflow's table."""
BURST_RUN_COUNT = 500
RUNS_PER_SECOND = 10


@dataclasses.dataclass
class RunLimiter:
    """A token bucket over the trials' recorded end times.

    It never reads the clock, so it admits the same trials in every sync, whether that follows the
    sweep, a crash or an extension.

    Attributes:
        has_rejected: Whether any trial so far was not admitted.
    """

    has_rejected: bool = False
    _token_count: float = 0.0
    _timestamp: float = -np.inf

    def admit_trial(self, trial: Trial) -> bool:
        """Returns whether `trial`, the next one of its search, gets a run."""
        timestamp = max(trial.finished.timestamp(), self._timestamp)
        refill = RUNS_PER_SECOND * (timestamp - self._timestamp)
        self._token_count = min(self._token_count + refill, BURST_RUN_COUNT)
        self._timestamp = timestamp
        if self._token_count < 1:
            self.has_rejected = True
            return False
        self._token_count -= 1
        return True


def build_table_run(search_name: str, trials: Sequence[Trial], trial_runs: Sequence[Run]) -> Run:
    """Returns one run whose artifacts hold the `trial_runs` of the consecutive `trials`."""
    files = {"trials.csv": format_runs_csv(trial_runs)}
    curve_tables = [
        {"trial": np.full(len(next(iter(run.table.values()))), trial.number), **run.table}
        for trial, run in zip(trials, trial_runs, strict=True)
        if run.table
    ]
    if curve_tables:
        files["curves.parquet"] = format_parquet(curve_tables)
    first, last = trials[0].number, trials[-1].number
    return Run(
        f"{search_name} trials {first}-{last}",
        "FINISHED",
        min(trial.started for trial in trials),
        max(trial.finished for trial in trials),
        tags={"kind": TABLE_KIND, "search": search_name},
        metrics={"first_trial": first, "last_trial": last},
        files=files,
    )
