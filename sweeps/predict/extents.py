"""Identifies a series' history without its rows, to tell whether a table repeats it."""

import hashlib
from typing import Self

import numpy as np
from pydantic import BaseModel

import cla
from sweeps.data.future import N_RECENT_ROWS


class Extent(BaseModel):
    """The rows of one series in a sweep, up to its last value.

    Attributes:
        time_range: The first and the last time in microseconds; None without timestamps.
        values_digest: Identifies a series without timestamps by its last values; otherwise None.
    """

    series: str | None
    row_count: int
    time_range: tuple[int, int] | None = None
    values_digest: str | None = None

    @classmethod
    def from_rows(cls, series: str | None, rows: cla.Rows, first_index: int = 0) -> Self:
        """Describes a series from its non-empty `rows`, which start at `first_index`."""
        row_count = first_index + len(rows)
        if rows.times is None:
            return cls(
                series=series,
                row_count=row_count,
                values_digest=_digest_values(rows[-N_RECENT_ROWS:]),
            )
        times = rows.times.astype(np.int64)
        return cls(series=series, row_count=row_count, time_range=(times.min(), times.max()))

    def is_history_included(self, rows: cla.Rows) -> bool:
        """Returns whether `rows` start with the history, so that no state is needed."""
        if self.time_range is None or rows.times is None:
            last_rows = rows[max(self.row_count - N_RECENT_ROWS, 0) : self.row_count]
            return _digest_values(last_rows) == self.values_digest
        times, (first_time, last_time) = rows.times.astype(np.int64), self.time_range
        overlap_count = (times <= last_time).sum()
        return bool(times.min() <= first_time and overlap_count >= min(self.row_count, len(rows)))

    def is_end_reached(self, rows: cla.Rows) -> bool:
        """Returns whether `rows` extend to the last time of the history."""
        if self.time_range is None or rows.times is None:
            return True
        return bool(rows.times.astype(np.int64).max() >= self.time_range[1])


def _digest_values(rows: cla.Rows) -> str:
    """Hashes single-precision values, since CSV and JSON parsers differ in the last digit."""
    with np.errstate(over="ignore"):
        values = np.nan_to_num(rows.values.astype("<f4"), nan=np.inf) + 0
    return hashlib.sha256(values.tobytes()).hexdigest()
