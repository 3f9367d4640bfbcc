"""Infers which columns contain the time."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweeps.data.formatting import format_set_option
from sweeps.data.read.numbers import coerce_numbers
from sweeps.data.read.table import Table
from sweeps.data.read.times import get_time_part
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff.kinds import Kind, classify_column
from sweeps.data.sniff.time_formats import count_periods, guess_numeric_format, read_times
from sweeps.data.sources import DataFile
from sweeps.data.timeline import compute_sort_keys
from sweeps.errors import UserError
from sweeps.formatting import format_list

_TIME_NAME = re.compile(
    r"(\w+[ _])?(date|datetime|timestamp|time_?stamp|epoch|unix\w*)([ _(\[].*)?|\w+_at"
    r"|(time|year|yr|month|day|period|step|t|ts|ds|dt|datum|zeit|jahr|yyyy\w*"
    r"|(year|yr|iso|epi)?[ _]?(week|wk)|year[ _]?month)"
    r"( ?[(\[].*|_[mun]?s)?",
    re.IGNORECASE,
)
_PERIOD_NAME = re.compile(r"hour.?end\w*|he|.*(period|interval|half.?hour|slot)", re.IGNORECASE)
_MAX_INSPECTED_ROWS = 10_000


def guess_time_columns(
    table: Table, source: DataFile, previous_schema: InferredSchema
) -> list[str]:
    """Returns the timestamp column, the columns of a timestamp's parts, or an empty list.

    Raises:
        UserError: Rows would have to be sorted by columns that may not be the time.
    """
    if previous_schema.time_columns and all(map(table.match_columns, previous_schema.time_columns)):
        return table.find_columns(previous_schema.time_columns)
    if len(table.names) - len(source.inputs) < 2 or tuple(table.names) == previous_schema.columns:
        return []
    reserved_columns = table.find_columns(source.inputs)
    if source.column is not None:
        reserved_columns.append(table.find_column(source.column))
    if previous_schema.column:
        reserved_columns += table.match_columns(previous_schema.column)
    head = table.frame.head(_MAX_INSPECTED_ROWS).drop(columns=reserved_columns)
    if not (candidates := list(_list_candidates(head, table.has_header, source))):
        return []
    varying = [names for names in candidates if len(head.drop_duplicates(names)) > 1]
    candidates = varying or candidates[:1]
    if len(candidates) == 1 and _is_likely_time_column(candidates[0], table):
        return candidates[0]
    head_table = dataclasses.replace(table, frame=head)
    all_keys = [_read_sort_keys(head_table, names, source, previous_schema) for names in candidates]
    for names, keys in zip(candidates, all_keys, strict=True):
        # An unparsable candidate is returned, to fail later: ignoring it could reverse the series.
        if keys is None or keys.is_monotonic_increasing or keys.is_monotonic_decreasing:
            return names
        if _is_likely_time_column(names, table) or _compute_monotonic_fraction(keys) >= 0.9:
            if all(_have_same_order(keys, other) for other in all_keys if other is not None):
                return names
            break
    choices = (
        format_set_option("time_column", names if names[1:] else names[0]) for names in candidates
    )
    raise UserError(
        f"{table.origin}: it is unclear whether the rows are to be sorted by "
        f"{format_list(candidates[0])}. Name the time, as in {' or '.join(choices)}, or keep the "
        f"file's order: {format_set_option('time_column', False)}"
    )


def _list_candidates(head: pd.DataFrame, has_header: bool, source: DataFile) -> Iterator[list[str]]:
    """Yields the columns that could contain the time, the likeliest first."""
    kinds = {name: classify_column(head[name], source.missing) for name in head.columns}
    parts = {part: name for name in kinds if (part := get_time_part(name))}
    dates = [name for name in kinds if kinds[name] == "date"]
    for date in sorted(dates, key=lambda name: -head[name].nunique()):
        yield [date, *_find_clock_columns(head, [date], kinds, parts)]
    has_parts = "year" in parts and parts.keys() & {"month", "quarter", "week"}
    if has_parts and kinds[parts["year"]] == "number":
        yield _find_calendar_columns(head, kinds, parts)
    for position, name in enumerate(kinds):
        is_named = bool(_TIME_NAME.fullmatch(name) or source.time_format)
        is_unnamed_first = position == 0 and (name == "column_1" or not has_header)
        if kinds[name] == "text" and is_named and _has_digits(head[name]):
            yield [name]
        if kinds[name] == "number" and _is_numeric_time(head[name], is_named, is_unnamed_first):
            yield [name, *_find_clock_columns(head, [name], kinds, parts)]


def _is_likely_time_column(names: list[str], table: Table) -> bool:
    return names[0] == table.names[0] or bool(_TIME_NAME.fullmatch(names[0]))


def _read_sort_keys(
    table: Table, names: list[str], source: DataFile, previous_schema: InferredSchema
) -> pd.Series | None:
    """Returns the keys by which these columns would sort the rows, if they can be read."""
    head = dataclasses.replace(table, notes=[])  # Parsing drops the rows without a time.
    try:
        times, _ = read_times(head, names, source, previous_schema)
    except UserError:
        return None
    return pd.Series(compute_sort_keys(times), head.frame.index)


def _compute_monotonic_fraction(keys: pd.Series) -> float:
    """Returns the fraction of non-zero steps that have the more frequent sign."""
    steps = np.sign(np.diff(keys).astype(np.float64))
    return (1 + abs(steps[steps != 0].mean())) / 2


def _have_same_order(keys: pd.Series, others: pd.Series) -> bool:
    both = pd.DataFrame({"first": keys, "second": others}).dropna()
    return both.sort_values(["first", "second"])["second"].is_monotonic_increasing


def _has_digits(column: pd.Series) -> bool:
    return bool(column.astype("str").str.count("[0-9]").median() >= 4)


def _find_calendar_columns(
    head: pd.DataFrame, kinds: dict[str, Kind], parts: dict[str, str]
) -> list[str]:
    has_day = "month" in parts and "day" in parts and kinds[parts["day"]] == "number"
    # A week of the month stays below 7.
    has_week = "week" in parts and not has_day
    if has_week and (head[parts["week"]].nunique() > 6 or not parts.keys() & {"month", "quarter"}):
        return [parts["year"], parts["week"]]
    if "month" not in parts:
        return [parts["year"], parts["quarter"]]
    if not has_day:
        return [parts["year"], parts["month"]]
    date = [parts["year"], parts["month"], parts["day"]]
    return date + _find_clock_columns(head, date, kinds, parts)


def _find_clock_columns(
    head: pd.DataFrame, date: list[str], kinds: dict[str, Kind], parts: dict[str, str]
) -> list[str]:
    """Returns the columns that give the time of day, if the `date` columns do not."""
    cells = head[date[0]].astype("str")
    is_epoch = cells.str.fullmatch(r"[\d.]{9,}").all() and kinds[date[0]] == "number"
    if is_epoch or (cells.str.contains(":") & ~cells.str.contains(r"\b0?0:00(?::00)?$")).any():
        return []
    if len(head) > 1 and not head.duplicated(date).any():
        return []
    if clocks := [name for name in kinds if kinds[name] == "clock"]:
        return clocks[:1]
    if "hour" not in parts:
        periods = (name for name in kinds if _PERIOD_NAME.fullmatch(name) and name not in date)
        return [name for name in periods if count_periods(head[name])][:1]
    clock = [parts.get(part) for part in ("hour", "minute", "second")]
    return [name for name in clock[: [*clock, None].index(None)] if name]


def _is_numeric_time(column: pd.Series, is_named: bool, is_unnamed_first: bool) -> bool:
    """Returns whether `column` is nearly monotonic, unlike a measurement such as response time."""
    numbers = coerce_numbers(column)
    numbers = numbers[np.isfinite(numbers)]
    steps = np.diff(numbers)
    n_forward, n_back = sorted([(steps > 0).sum(), (steps < 0).sum()], reverse=True)
    if not n_forward or n_back > max(0.1 * n_forward, 1 if len(steps) > 10 else 0):
        return False
    time_format = guess_numeric_format(numbers)
    if is_named:
        # An hour or a day of the month wraps around, so it does not order the rows.
        return time_format is not None or len(np.unique(numbers)) > 0.9 * len(numbers)
    if time_format == "year":
        return is_unnamed_first and bool((np.abs(steps) <= 1).all() and numbers.min() > 1500)
    return is_unnamed_first and time_format not in (None, "excel")
