"""Rejects tables that can be parsed, but whose row order, grouping or header is ambiguous."""

import numpy as np
import pandas as pd

from sweeps.data.formatting import format_set_option
from sweeps.data.read.numbers import coerce_numbers
from sweeps.data.read.table import Table
from sweeps.data.read.times import get_time_part
from sweeps.data.sniff.kinds import classify_cell, classify_column
from sweeps.data.sniff.time_formats import count_periods
from sweeps.data.sources import COUNTER, DataFile
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError
from sweeps.formatting import format_list, quote_value

_MIN_ROWS = 20
_MAX_INSPECTED_ROWS = 10_000


def check_sort_order(table: Table, names: list[str], options: DataFile, line: int) -> None:
    """Rejects sorting by inferred numbers that may wrap around, as day and week numbers do."""
    if options.time_format == COUNTER or get_time_part(names[-1]) == "week":
        raise _create_ambiguity_error(
            table, names, f"goes back in {table.row_noun} {line}", "to sort the rows by it"
        )


def check_row_direction(table: Table, used_columns: list[str]) -> None:
    """Rejects a table without a time column in which an unused column counts down."""
    for name, column in table.frame.head(_MAX_INSPECTED_ROWS).drop(columns=used_columns).items():
        with np.errstate(invalid="ignore"):  # Between two infinities.
            steps = np.diff(coerce_numbers(column))
        if len(steps) >= _MIN_ROWS and (steps == -1).mean() >= 0.9:
            raise _create_ambiguity_error(
                table, [str(name)], "counts down", "if the newest row comes first"
            )


def check_duplicate_times(
    table: Table, timeline: Timeline, names: list[str], used_columns: list[str], *, are_years: bool
) -> None:
    """Rejects duplicate times that another column distinguishes: sorting would interleave series.

    Args:
        names: The time columns.
        used_columns: The other columns that are read.
        are_years: Whether the time column was inferred and contains whole years.
    """
    times = timeline.instants[:_MAX_INSPECTED_ROWS]
    if len(times) < _MIN_ROWS or (times[1:] == times[:-1]).sum() < len(times) / 4:
        return
    unused = table.frame.iloc[: len(times)].drop(columns=[*names, *used_columns])
    for name, column in unused.items():
        is_key = not pd.DataFrame({"time": times, "key": column.array}).duplicated().any()
        is_integer = not (coerce_numbers(column) % 1 > 0).any()
        if is_key and is_integer and column.nunique() <= len(times) / 4:
            options = format_set_option("where", {name: str(column.iloc[0])})
            if count_periods(column):
                as_periods = format_set_option("time_column", [*names, name])
                options += f", or if those are periods of the day, {as_periods}"
            raise UserError(
                f"{table.origin} contains several series, one for each {quote_value(name)}: "
                f"{format_list(column.unique().tolist())}. Select one, as in {options}. To "
                f"forecast them all, use {format_set_option('group_by', name)}"
            )
    if are_years:
        raise _create_ambiguity_error(
            table, names, "gives many rows the same year", "if that is all of their time"
        )


def check_preamble(table: Table, time_column: str, value_column: str) -> None:
    """Rejects an inferred header if it, or a row above it, has a time and a value."""
    kinds = classify_column(table.frame[time_column]), "number"
    for line, row in enumerate(table.preamble or [], 1):
        time, value = (row[table.names.index(name)] for name in (time_column, value_column))
        if (classify_cell(time), classify_cell(value)) == kinds and any(map(str.isdigit, time)):
            raise UserError(
                f"{table.origin}, {table.row_noun} {line} has a time and a value, but would be "
                f"skipped as a title or header. Give the header's {table.row_noun} as "
                f"header_line, or if there is none, use {format_set_option('header_line', 0)}"
            )


def _create_ambiguity_error(
    table: Table, names: list[str], finding: str, condition: str
) -> UserError:
    return UserError(
        f"{table.origin}: {format_list(names)} {finding}, so the rows' time is unclear. Use "
        f"{format_set_option('time_column', names if names[1:] else names[0])} {condition}, or "
        f"{format_set_option('time_column', False)} to keep the file's order"
    )
