"""The output of `predict` and `detect`, as a DataFrame or as CSV."""

import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from sweeps.data.timeline import Timeline
from sweeps.models.base import CHUNK_ROWS

COLUMNS = (
    *("time", "value", "target_time", "forecast", "anomaly_score", "alarm", "step"),
    *("low_80", "high_80", "low_95", "high_95"),
)
GROUPED_COLUMNS = ("series", *COLUMNS)
ALARM_COLUMNS = ("time", "value", "anomaly_score", "alarm", "signal")


class OutputChunk(types.SimpleNamespace):
    """Consecutive rows of output, with an attribute for each column: an array or a `Timeline`."""

    def __init__(self, **columns: Timeline | np.ndarray | None) -> None:
        super().__init__({name: column for name, column in columns.items() if column is not None})

    def to_frame(self) -> pd.DataFrame:
        """Returns the rows. Times with offsets are in their zone if it has a name, else in UTC."""
        return pd.DataFrame({name: _to_pandas(column) for name, column in vars(self).items()})

    def to_csv(self) -> bytes:
        """Returns the rows without a header. Numbers round-trip exactly, and NaN is empty."""
        cells = map(_format_cells, vars(self).values())
        lines = pyarrow.compute.binary_join_element_wise(*cells, ",", null_handling="replace")
        all_lines = pyarrow.ListArray.from_arrays([0, len(lines)], lines)
        return pyarrow.compute.binary_join(all_lines, "\n")[0].as_buffer().to_pybytes() + b"\n"


def combine_small_chunks(chunks: Iterable[OutputChunk]) -> Iterator[OutputChunk]:
    """Concatenates consecutive chunks, since writing one costs as much as 1,000 of its rows."""
    batch, row_count = [], 0
    for chunk in chunks:
        batch.append(chunk)
        if (row_count := row_count + len(chunk.value)) >= CHUNK_ROWS // 2:
            yield _concatenate_chunks(batch)
            batch, row_count = [], 0
    if batch:
        yield _concatenate_chunks(batch)


def _concatenate_chunks(chunks: Sequence[OutputChunk]) -> OutputChunk:
    columns: dict[str, Any] = {}
    for name, first in vars(chunks[0]).items():
        others = [getattr(chunk, name) for chunk in chunks[1:]]
        if isinstance(first, Timeline):
            columns[name] = first.concatenate_with(*others)
        else:
            columns[name] = np.concatenate([first, *others])
    return OutputChunk(**columns)


def _to_pandas(column: Timeline | np.ndarray) -> pd.DatetimeIndex | np.ndarray:
    if not isinstance(column, Timeline):
        return column
    if column.utc is None:
        return pd.DatetimeIndex(column.local)
    return pd.DatetimeIndex(column.utc, tz="UTC").tz_convert(column.zone or "UTC")


def _format_cells(column: Timeline | np.ndarray) -> pyarrow.Array:
    if isinstance(column, Timeline):
        return _format_times(column)
    if column.dtype == object:  # Series names, which are the user's text.
        # Imported here, since an MLflow model does not bundle `tracking`, and writes no CSV.
        from tracking.spreadsheet import escape_formula

        codes, names = pd.factorize(column)
        return pyarrow.array([_quote_cell(escape_formula(name)) for name in names]).take(codes)
    return pyarrow.array(column, from_pandas=True).cast(pyarrow.string())


def _quote_cell(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',"\r\n') else text


def _format_times(timeline: Timeline) -> pyarrow.Array:
    clocks = pyarrow.compute.replace_substring(_format_cells(timeline.local), ".000000", "")
    if timeline.utc is None:
        return clocks
    minutes = np.nan_to_num((timeline.local - timeline.utc) / np.timedelta64(1, "m")).astype(int)
    codes, distinct = pd.factorize(minutes)
    offsets = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in distinct]
    suffixes = pyarrow.array(offsets, pyarrow.string()).take(codes)
    return pyarrow.compute.binary_join_element_wise(clocks, suffixes, "")
