"""Sorts a table by series and by time."""

import numpy as np
import pandas as pd

from sweeps.data.groups import Spans, group_rows
from sweeps.data.read.table import Table
from sweeps.data.timeline import HOUR, Timeline, compute_sort_keys, is_ambiguous_hour
from sweeps.errors import UserError
from sweeps.formatting import format_count, quote_value


def sort_rows(
    table: Table, group_columns: list[str], times: Timeline | np.ndarray | None
) -> tuple[Timeline | None, Spans, int | None]:
    """Sorts `table` by series, and each series by `times`. Equal times stay oldest first.

    Returns:
        The sorted times (None for a counter), the rows of each series, and the first line number
        that was out of order.

    Raises:
        UserError: A grouped series has a duplicate time.
    """
    order, spans = group_rows(table, group_columns)
    if times is None:
        table.frame = table.frame.iloc[order]
        return None, spans, None
    is_reversed, is_unordered = False, np.zeros(len(order), bool)
    for name, span in spans.items():
        rows = order[span]
        keys = compute_sort_keys(times[rows] if group_columns else times)
        if (keys[1:] < keys[:-1]).sum() > (keys[1:] > keys[:-1]).sum():
            is_reversed, rows = True, rows[::-1]
            keys = compute_sort_keys(times[rows])
        if (is_earlier := keys[1:] < keys[:-1]).any():
            is_unordered[rows[1:][is_earlier]] = True
            rows = rows[np.argsort(keys, kind="stable")]
        if name is not None and (index := _find_duplicate_time(times[rows])) is not None:
            first, second = sorted(table.frame.index[rows[index : index + 2]])
            raise UserError(
                f"{table.origin}, {table.row_noun} {second}: series {quote_value(name)} has the "
                f"same time as in {table.row_noun} {first}. Remove one of the two, or add the "
                "column that distinguishes them to group_by"
            )
        order[span] = rows
    if is_reversed:
        table.notes.append("newest row first: reversed")
    unordered_line = min(table.frame.index[is_unordered], default=None)
    if unordered_line:
        table.notes.append(
            f"{format_count(is_unordered.sum(), 'row')} out of order, from {table.row_noun} "
            f"{unordered_line}: sorted by time"
        )
    if group_columns or is_reversed or unordered_line:  # Sorted data is not copied.
        table.frame, times = table.frame.iloc[order], times[order]
    return times if isinstance(times, Timeline) else None, spans, unordered_line


def _find_duplicate_time(times: Timeline | np.ndarray) -> int | None:
    """Returns the first row with the same time as the next, ignoring the end of summer time."""
    steps = times.compute_steps() if isinstance(times, Timeline) else np.diff(times)
    rows = np.flatnonzero(~steps.astype(bool))
    if len(rows) and isinstance(times, Timeline) and times.utc is None:
        dates = pd.DatetimeIndex(times.local[rows])
        is_change = (dates.day_of_week == 6) & (dates.hour <= 3) & dates.month.isin([4, 10, 11])
        is_change &= steps[rows - 1] == HOUR
        if rows[0] == 0:  # No earlier row gives the spacing.
            is_change[0] = is_ambiguous_hour(times.local[0])
        rows = rows[~is_change]
    return int(rows[0]) if len(rows) else None
