"""Parses the time columns of a table."""

import functools
import re

import numpy as np
import pandas as pd

from sweeps.data.read.cells import IGNORE_TIMES_HINT, is_missing
from sweeps.data.read.numbers import coerce_numbers
from sweeps.data.read.numeric_times import NUMERIC_FORMATS, read_numeric_times
from sweeps.data.read.table import Table
from sweeps.data.read.text_times import TextTimes
from sweeps.data.sources import COUNTER, DataFile
from sweeps.data.timeline import TIME, Timeline
from sweeps.errors import UserError
from sweeps.formatting import quote_value

# For each timestamp part: the pattern of its column name, and its prefix when parts are joined.
_PARTS = {
    "year": ("year|yr|yyyy", ""),
    "quarter": ("quarter|qtr", " Q"),
    "month": ("month|mon|mo", " "),
    "week": ("(iso|epi)?[ _]?week|wk|week[ _]?(no|num|number|of[ _]?year)", " W"),
    "day": ("day|dd", " "),
    "hour": ("hour|hr|hh", " "),
    "minute": ("minute", ":"),
    "second": ("second", ":"),
}
_MAX_MISSING_TIME_FRACTION = 0.1


class TimeCells:
    """The cells of the options' `time_column`. Rows without a time are dropped from the table.

    Attributes:
        names: The time columns.
        cells: Those columns joined into one, excluding the period of the day.
    """

    def __init__(self, table: Table, names: list[str], options: DataFile) -> None:
        _drop_rows_without_time(table, names, options)
        if options.periods_per_day and len(names) < 2:
            raise UserError("periods_per_day needs a time_column that lists a date and a period")
        self.table, self.names = table, names
        parts = table.frame[names[:-1] if options.periods_per_day else names]
        self.cells = parts.iloc[:, 0] if parts.shape[1] == 1 else _join_time_parts(parts)

    @property
    def is_typed(self) -> bool:
        """Whether the cells already have a datetime dtype, so that no format applies."""
        return pd.api.types.is_datetime64_any_dtype(self.cells)

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """The cells as numbers, with NaN for non-numeric cells."""
        return coerce_numbers(self.cells)

    @functools.cached_property
    def text_times(self) -> TextTimes:
        """The parser of the cells as text."""
        return TextTimes(self.cells.astype("str"), self.table)

    def read(self, options: DataFile) -> Timeline | np.ndarray:
        """Returns the rows' times, or a counter's numbers."""
        if options.time_format == COUNTER and not self.is_typed:
            self._check_valid_times(~np.isfinite(self.numbers), COUNTER)
            return self.numbers
        timeline = self._read_timestamps(options)
        if n_periods := options.periods_per_day:
            since_midnight = self._read_periods(n_periods)
            utc = None if timeline.utc is None else timeline.utc + since_midnight
            timeline = Timeline(timeline.local + since_midnight, utc, timeline.zone)
        if options.time_zone and timeline.utc is not None:
            return Timeline.from_utc(timeline.utc, options.time_zone)
        return timeline

    def _read_timestamps(self, options: DataFile) -> Timeline:
        cells, time_format = self.cells, options.time_format
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            return Timeline.from_utc(cells.dt.tz_convert(None).to_numpy(TIME), cells.dt.tz)
        if self.is_typed:
            return Timeline(cells.to_numpy(TIME))
        if time_format not in NUMERIC_FORMATS:
            return self.text_times.read(time_format, options.date_order)
        timeline = read_numeric_times(self.numbers, time_format)
        self._check_valid_times(np.isnat(timeline.local), time_format)
        return timeline

    def _read_periods(self, n_periods: int) -> np.ndarray:
        """Returns each period's offset from midnight. A day has 25 hours if summer time ends."""
        column = self.table.frame[self.names[-1]]
        periods = coerce_numbers(column)
        if (is_invalid := ~np.isin(periods, np.arange(1, n_periods + n_periods // 24 + 1))).any():
            problem = f"is not one of a day's {n_periods} periods, which count from 1"
            remedy = "Correct it, or set periods_per_day"
            raise self.table.create_cell_error(column, is_invalid, f"{problem}. {remedy}")
        return np.round((periods - 1) * 86_400e6 / n_periods).astype("timedelta64[us]")

    def _check_valid_times(self, is_invalid: np.ndarray, time_format: str) -> None:
        if is_invalid.any():
            suffix = "" if time_format == COUNTER else f" in the format {quote_value(time_format)}"
            problem = f"is not a time{suffix}. Correct it, or {IGNORE_TIMES_HINT}"
            raise self.table.create_cell_error(self.cells, is_invalid, problem)


def get_time_part(name: str) -> str | None:
    """Returns the timestamp part, such as `year`, that the column name denotes, or None."""
    for part, (pattern, _) in _PARTS.items():
        if re.fullmatch(pattern, name.lower()):
            return part
    return None


def _drop_rows_without_time(table: Table, names: list[str], source: DataFile) -> None:
    # A missing-value marker such as 0 or 999 applies to values only: it is a valid hour or step.
    markers = [marker for marker in source.missing if not marker.isdecimal()]
    for name in names:
        is_absent = is_missing(table.frame[name], markers)
        if is_absent.all() or is_absent.sum() > max(1, _MAX_MISSING_TIME_FRACTION * len(is_absent)):
            problem = f"is the first of {is_absent.sum():,} rows without a time"
            remedy = f"Fill them in, or {IGNORE_TIMES_HINT}"
            raise table.create_cell_error(table.frame[name], is_absent, f"{problem}. {remedy}")
        table.drop_rows(is_absent, "rows without a time")


def _join_time_parts(columns: pd.DataFrame) -> pd.Series:
    """Joins the columns of a timestamp's parts into one string column."""
    parts = [get_time_part(name) for name in columns.columns]
    joined = pd.Series("", index=columns.index, dtype="str")
    for position, (part, (_, column)) in enumerate(zip(parts, columns.items(), strict=True)):
        cells = column.astype("str").str.replace(r"\.0$| 00:00:00$", "", regex=True)
        if part in ("minute", "second"):
            cells = cells.str.zfill(2)
        elif part == "hour" and "minute" not in parts:
            cells = cells.mask(cells.str.isdigit(), cells + ":00")
        elif part == "quarter":
            cells = cells.str.lstrip("Qq")
        elif part == "week":
            cells = cells.str.lstrip("Ww")
        prefix = _PARTS[part][1] if part else " "
        joined += (prefix or " ") + cells if position else cells
    return joined.rename(" + ".join(columns.columns))
