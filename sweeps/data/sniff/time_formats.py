"""Infers the format of the time columns."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeps.data.formatting import format_set_option
from sweeps.data.read.cells import sample_cells
from sweeps.data.read.numbers import coerce_numbers
from sweeps.data.read.numeric_times import COMPACT_DIGITS, EPOCH_UNITS, read_numeric_times
from sweeps.data.read.table import Table
from sweeps.data.read.times import TimeCells, get_time_part
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff.kinds import classify_column
from sweeps.data.sources import COUNTER, DataFile
from sweeps.data.timeline import Timeline

# The value range that identifies each format, in order of preference.
_RANGES = {
    "year": (1000.0, 2200.0),
    "excel": (20_000.0, 70_000.0),
    **{
        name: ((1700 if digits <= 8 else 1950) * 10.0 ** (digits - 4), 2200 * 10.0 ** (digits - 4))
        for name, digits in COMPACT_DIGITS.items()
    },
    **{name: (1e14 / unit, 5e15 / unit) for name, unit in EPOCH_UNITS.items()},
}
_WEEKS = (190_001, 220_000)
_PERIODS_PER_DAY = (24, 48, 96, 144, 288)


def read_times(
    table: Table, names: list[str], source: DataFile, previous_schema: InferredSchema
) -> tuple[Timeline | np.ndarray, DataFile]:
    """Returns the times or counter in columns `names`, and `source` with the inferred options."""
    periods = source.periods_per_day or _guess_periods(table, names, previous_schema)
    options = source.replace(time_column=tuple(names), periods_per_day=periods)
    times = TimeCells(table, names, options)
    if times.is_typed or source.time_format:
        return times.read(options), options
    if np.isfinite(coerce_numbers(sample_cells(times.cells))).mean() > 0.5:
        time_format = previous_schema.time_format
        # Steps 1900 to 2000 of a counter that started at 0 are not years.
        if not previous_schema.has_counter:
            is_weekly = re.search("week|wk|ww", names[0], re.IGNORECASE)
            preferred = time_format or ("year_week" if is_weekly else None)
            time_format = guess_numeric_format(times.numbers, preferred) or time_format
        options = options.replace(time_format=time_format or COUNTER)
    elif source.date_order is None and times.text_times.needs_order:
        options = options.replace(date_order=_guess_date_order(times, previous_schema))
    return times.read(options), options


def guess_numeric_format(numbers: NDArray[np.float64], preferred: str | None = None) -> str | None:
    """Returns a format in which all `numbers` are plausible times, trying `preferred` first."""
    numbers = numbers[np.isfinite(numbers)]
    ranges = _RANGES | ({"year_week": _WEEKS} if preferred == "year_week" else {})
    for name in sorted(ranges, key=lambda name: name != preferred):
        low, high = ranges[name]
        is_within = len(numbers) and low <= numbers.min() and numbers.max() < high
        if is_within and not np.isnat(read_numeric_times(numbers, name).local).any():
            return name
    return None


def count_periods(column: pd.Series) -> int | None:
    """Returns the periods per day, if `column` runs from 1 to one of `_PERIODS_PER_DAY`."""
    numbers = coerce_numbers(column)
    numbers = numbers[np.isfinite(numbers)]
    for count in _PERIODS_PER_DAY:
        if len(numbers) and numbers.min() == 1 and count <= numbers.max() <= count + count // 24:
            return count
    return None


def _guess_periods(table: Table, names: list[str], previous_schema: InferredSchema) -> int | None:
    last = table.frame[names[-1]]
    if len(names) < 2 or get_time_part(names[-1]) or classify_column(last) != "number":
        return None
    # In a list such as [y, m, d], the last number is a part of the date.
    has_date = classify_column(table.frame[names[0]]) == "date" or get_time_part(names[-2]) == "day"
    return previous_schema.periods_per_day or (count_periods(last) if has_date else None)


def _guess_date_order(times: TimeCells, previous_schema: InferredSchema) -> str | None:
    """Returns the order under which most cells are dates, or None if all such orders agree."""
    dates_by_order = {order: times.text_times.parse_dates(order) for order in ("dmy", "mdy", "ymd")}
    n_invalid = {order: np.isnat(days).sum() for order, days in dates_by_order.items()}
    candidates = [order for order in dates_by_order if n_invalid[order] == min(n_invalid.values())]
    best = candidates[0]
    if n_invalid[best]:
        return best
    if previous_schema.date_order in candidates:
        return previous_schema.date_order
    # month.day.year is not in use. Most dd/mm/yy dates also parse as yy/mm/dd, over a longer span.
    if best == "dmy" and re.search(r"\d\. ?\d+\. ?\d", str(times.cells.iloc[0])):
        candidates = [order for order in candidates if order != "mdy"]
    if "ymd" in candidates[1:] and np.ptp(dates_by_order["ymd"]) >= np.ptp(dates_by_order[best]):
        candidates.remove("ymd")
    for candidate in candidates[1:]:
        if (differs := dates_by_order[candidate] != dates_by_order[best]).any():
            choices = " or ".join(
                f"{format_set_option('date_order', order)} for "
                f"{pd.Timestamp(dates_by_order[order][differs.argmax()]):%d %B %Y}"
                for order in candidates
            )
            problem = f"is ambiguous. Use {choices}"
            raise times.table.create_cell_error(times.cells, differs, problem)
    return best if len(candidates) == 1 else None
