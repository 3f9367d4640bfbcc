"""What goes into a forecaster, row by row, and what comes out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cla.column_parsing import is_numeric, parse_times

INTERVAL_LEVELS = (80, 95)
"""The coverage levels of prediction intervals, in per cent."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive rows of a series. Array-likes are converted, and `rows[a:b]` slices.

    Attributes:
        values: float64[n], the series to forecast; NaN is a missing value.
        times: datetime64[us][n], the local wall-clock time, or None. A time zone is dropped.
        inputs: Other columns by name, each of n numbers or n labels.
        known: For the inputs that are known in advance, their values at each forecast's target.
            These arrays have the shape of the forecasts.
    """

    values: np.ndarray
    times: np.ndarray | None = None
    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    known: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        values = np.asarray(self.values, dtype=np.float64)
        if values.ndim != 1:
            raise ValueError(f"values has shape {values.shape} but must have one dimension")
        times = None if self.times is None else parse_times(self.times)
        inputs = {name: _to_column(column) for name, column in self.inputs.items()}
        for name, column in [("times", times), *inputs.items()]:
            if column is not None and column.shape != values.shape:
                raise ValueError(
                    f"{name} has shape {column.shape} but must match values {values.shape}"
                )
        known = {name: _to_column(entries) for name, entries in self.known.items()}
        for name, entries in known.items():
            if entries.shape[:1] != values.shape:
                raise ValueError(f"known {name} has shape {entries.shape} for {len(values)} rows")
        object.__setattr__(self, "known", known)
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "inputs", inputs)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, span: slice | np.ndarray) -> Rows:
        return Rows(
            self.values[span],
            None if self.times is None else self.times[span],
            {name: column[span] for name, column in self.inputs.items()},
            {name: entries[span] for name, entries in self.known.items()},
        )

    def concatenate_with(self, other: Rows) -> Rows:
        """Returns the values, times and inputs of these rows followed by those of `other`."""
        if not len(self):
            return other
        has_times = self.times is not None and other.times is not None
        return Rows(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.times, other.times]) if has_times else None,
            {
                name: np.concatenate([self.inputs[name], column])
                for name, column in other.inputs.items()
            },
        )

    def slice_with_known(self, span: slice, names: Iterable[str], horizons: Sequence[int]) -> Rows:
        """Returns `self[span]` with inputs `names` as `known`. Targets past the end are missing."""
        rows, known = self[span], {}
        for name in self.inputs.keys() & names:
            column = self.inputs[name]
            targets = np.add.outer(np.arange(*span.indices(len(self))), horizons)
            missing = np.nan if is_numeric(column) else ""
            entries = np.where(targets < len(self), column.take(targets, mode="clip"), missing)
            known[name] = from_forecast_table(entries)
        return replace(rows, known=known) if known else rows


def from_forecast_table(table: np.ndarray) -> np.ndarray:
    """Converts a [row, step] table to the public forecast shape: a vector if it has one step."""
    return table[:, 0] if table.shape[1] == 1 else table


def to_forecast_table(forecasts: np.ndarray) -> np.ndarray:
    """Returns `forecasts` as a [row, step] table. The inverse of `from_forecast_table`."""
    return forecasts[:, None] if forecasts.ndim == 1 else forecasts


def _to_column(column: np.ndarray) -> np.ndarray:
    array = np.asarray(column)
    # In a list of strings, NumPy would convert NaN to the label "nan".
    return array if hasattr(column, "dtype") or is_numeric(array) else np.asarray(column, object)


class Trace(NamedTuple):
    """A forecaster's output, with one entry per input row.

    Attributes:
        forecasts: float64[n]; entry t estimates the value of row t + horizon. With several horizons
            it is float64[n, step].
        anomaly_scores: float64[n], the fraction of active columns that were not predicted, or None
            if the model has no such score.
        counts: Event counts per step by name, each int[n]. The CLA counts fallbacks and clips, and
            per layer case_1, case_2, case_3, bursts and fed_back, as in `layer_2.bursts`.
    """

    forecasts: np.ndarray
    anomaly_scores: np.ndarray | None
    counts: dict[str, np.ndarray]


class Detection(NamedTuple):
    """A detector's output, with one entry per input row.

    Attributes:
        scores: float64[n], from 0 to 1, and NaN for a missing value. Above 0.5 is anomalous.
        alarms: bool[n], whether an incident begins at the row.
        signals: str[n], the signal that raised the alarm, or "".
    """

    scores: np.ndarray
    alarms: np.ndarray
    signals: np.ndarray
