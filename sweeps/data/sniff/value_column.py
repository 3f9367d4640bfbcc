"""Infers the column to forecast."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeps.data.formatting import format_set_option
from sweeps.data.read.cells import is_missing
from sweeps.data.read.numbers import coerce_numbers
from sweeps.data.read.table import Table
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff.kinds import classify_column
from sweeps.data.sources import DataFile
from sweeps.data.timeline import Timeline, Times
from sweeps.errors import UserError
from sweeps.formatting import format_list

_MAX_INSPECTED_ROWS = 20_000


def guess_value_column(
    table: Table,
    source: DataFile,
    previous_schema: InferredSchema,
    reserved_columns: list[str],
    timeline: Timeline | None,
) -> str:
    """Returns the only numeric measurement column that is not in `reserved_columns`.

    Raises:
        UserError: There is none, or there are several.
    """
    if previous_schema.column and table.match_columns(previous_schema.column):
        return table.find_column(previous_schema.column)

    frame = table.frame.drop(columns=reserved_columns)
    kinds = {name: classify_column(frame[name], source.missing) for name in frame.columns}
    numeric = [name for name, kind in kinds.items() if kind == "number"]
    if list(kinds.values()) in (["text"], ["missing"]):
        return next(iter(kinds))  # Parsing the column reports the specific error.
    if not numeric:
        raise UserError(
            f"{table.origin} has no column of numbers to forecast among "
            f"{format_list(table.names)}. If its cells were split wrongly, use for example "
            f"{format_set_option('separator', 'semicolon')}"
        )
    if len(numeric) > 1:
        numeric = [name for name in numeric if _is_measurement(frame[name], timeline)] or numeric
    if len(numeric) > 1:
        raise UserError(
            f"{table.origin} has several numeric columns: {format_list(numeric)}. "
            f"Choose the one to forecast, as in {format_set_option('column', numeric[0])}"
        )
    return numeric[0]


def _is_measurement(column: pd.Series, timeline: Timeline | None) -> bool:
    """Returns False for a constant, a row counter or a rescaled calendar field."""
    rows = np.flatnonzero(~is_missing(column))
    if column.iloc[rows].nunique() == 1:
        return False
    rows = rows[:_MAX_INSPECTED_ROWS]
    numbers = coerce_numbers(column.iloc[rows])
    if not np.isfinite(numbers).all():
        return True
    steps = np.diff(numbers)
    if max((steps == 1).mean(), (steps == -1).mean()) >= 0.9:
        return False
    fields = _iterate_calendar_fields(timeline.local[rows]) if timeline else ()
    return not any(_is_rescaling(numbers, field) for field in fields)


def _iterate_calendar_fields(times: Times) -> Iterator[pd.Index | pd.Series | np.ndarray]:
    dates = pd.DatetimeIndex(times)
    yield from (dates.year, dates.quarter, dates.month, dates.isocalendar().week, dates.day)
    yield from (dates.day_of_year, dates.hour, dates.minute, dates.hour * 60 + dates.minute)
    yield dates.day_of_week >= 5
    for first_day in range(7):
        yield (dates.day_of_week - first_day) % 7


def _is_rescaling(numbers: NDArray[np.float64], field: pd.Index | pd.Series | np.ndarray) -> bool:
    """Tests for an affine function of `field` only: a clean daily cycle is worth forecasting."""
    field_values = np.asarray(field, dtype=np.float64)
    low, high = field_values.argmin(), field_values.argmax()
    if field_values[low] == field_values[high]:
        return False
    slope = (numbers[high] - numbers[low]) / (field_values[high] - field_values[low])
    residuals = numbers - numbers[low] - slope * (field_values - field_values[low])
    return bool(np.abs(residuals).max() <= 1e-6 * np.ptp(numbers))
