"""The `Calibration` of a series, and its estimation from warm-up rows."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from cla.calibration.seasons import CYCLE_MICROSECONDS, Season, find_seasons, measure_spacing
from cla.column_parsing import ColumnParser, is_numeric, parse_label
from cla.rows import Rows

BUILT_IN_FIELDS = ("value", "change", "period", *CYCLE_MICROSECONDS)

_MARGIN = 0.1
_MAX_CATEGORIES = 63


class Calibration(BaseModel):
    """Ranges, categories and cycles, estimated from warm-up rows only.

    Attributes:
        low: The value of the first bucket.
        high: The value of the last bucket.
        ranges: The low and high of the change and of each numeric input column.
        categories: The most frequent labels of each categorical input column. All other labels
            share one code.
        spacing: The median interval between rows in seconds, if they have times.
        seasons: The series' cycles, the main one first.
        known: The input columns that are known in advance, and are read at a forecast's target.
        limits_inputs: Whether models limit the effect of an input far outside its range. It is
            false only to reproduce the scores of formats 1 and 2, and is never stored.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low: float
    high: float
    ranges: dict[str, tuple[float, float]] = {}
    categories: dict[str, tuple[str, ...]] = {}
    spacing: float | None = None
    seasons: tuple[Season, ...] = ()
    known: tuple[str, ...] = ()
    limits_inputs: bool = Field(True, exclude=True, repr=False)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name, (low, high) in {"value": (self.low, self.high), **self.ranges}.items():
            if low >= high:
                raise ValueError(f"low of {name} is {low} but must be below high ({high})")
            if high - low == np.inf:
                raise ValueError(f"the range of {name}, {low} to {high}, is too wide")
        return self

    @property
    def period(self) -> int | None:
        """The length of the main cycle in rows, if there is one."""
        return self.seasons[0].period if self.seasons else None

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return tuple(sorted({*self.ranges, *self.categories} - {"change"}))

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the input fields that a model can use."""
        period = ["period"] if self.seasons else []
        calendar = list(CYCLE_MICROSECONDS) if self.spacing else []
        return ("value", "change", *period, *calendar, *self.columns)

    def create_column_parser(self, name: str) -> ColumnParser:
        """Returns the parser of input column `name`."""
        return ColumnParser(name, self.categories.get(name))

    def get_range(self, field: str) -> tuple[float, float]:
        """Returns the values of a numeric field's first and last buckets."""
        if field == "value":
            return self.low, self.high
        return self.ranges.get(field, (self.low - self.high, self.high - self.low))

    @classmethod
    def from_range(cls, low: float, high: float, period: int | None = None) -> Self:
        """Returns the calibration of a series whose range is known."""
        return cls(low=low, high=high, seasons=(Season(n_slots=period),) if period else ())

    @classmethod
    def fit(cls, warm_up: Rows, *, period: int | None = None, known: Iterable[str] = ()) -> Self:
        """Calibrates on the first rows of a series.

        Args:
            warm_up: Rows that will not be scored.
            period: The length of the main cycle in rows. If None, cycles are detected.
            known: The input columns that are known in advance.
        """
        values = warm_up.values[np.isfinite(warm_up.values)]
        if not len(values):
            raise ValueError("warm_up has no values but needs at least one")
        low, high = _fit_range(values)
        ranges = {"change": _fit_range(np.diff(values))}
        categories = {}
        for name, column in warm_up.inputs.items():
            if name in BUILT_IN_FIELDS:
                raise ValueError(
                    f"an input column is called {name!r}, which is a built-in field; rename it"
                )
            if is_numeric(column):
                ranges[name] = _fit_range(column[np.isfinite(column)].astype(np.float64))
            else:
                categories[name] = _list_most_frequent(
                    np.array([*map(parse_label, column.tolist())])
                )
        spacing = measure_spacing(warm_up)
        return cls(
            low=low,
            high=high,
            ranges=ranges,
            categories=categories,
            spacing=spacing and spacing / 1e6,
            seasons=find_seasons(warm_up, period),
            known=tuple(sorted(known)),
        )


def _fit_range(values: np.ndarray) -> tuple[float, float]:
    """Returns the range of `values` plus a margin, without spikes that would cost resolution."""
    if not len(values):
        return -1.0, 1.0
    low, lower, upper, high = np.quantile(values, [0, 0.05, 0.95, 1]).tolist()
    if spread := upper - lower:
        low, high = max(low, lower - spread), min(high, upper + spread)
    # The second term keeps the range wider than rounding error, as for a linear series' changes.
    margin = max(_MARGIN * (high - low), 1e-9 * abs(high)) if high > low else abs(high) / 10 or 0.1
    return low - margin, high + margin


def _list_most_frequent(labels: np.ndarray) -> tuple[str, ...]:
    names, counts = np.unique(labels[labels != ""], return_counts=True)
    return tuple(sorted(names[np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]].tolist()))
