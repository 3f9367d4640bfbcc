"""Converts the cell grid of a text file or a sheet into a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweeps.data.formatting import format_set_option
from sweeps.data.read.table import Table, make_unique_names
from sweeps.errors import UserError
from sweeps.formatting import format_count, quote_value


class Layout(NamedTuple):
    """The position of a table in a cell grid. Row and column indices start at 0.

    Attributes:
        names: The header's cells, or None.
        header: The header's row, or None.
        start: The first row of data.
        width: The number of cells in the header, or else in most rows.
        data_columns: The columns that contain numbers or times.
    """

    names: list[str] | None
    header: int | None
    start: int
    width: int
    data_columns: list[int]


def drop_empty_and_header_rows(table: Table, layout: Layout) -> None:
    """Drops empty rows and repeated headers from `table`, which begins at `layout.start`."""
    if n_skipped := layout.start - (layout.header is not None):
        table.notes.append(f"skipped above the data: {format_count(n_skipped, table.row_noun)}")
    table.drop_rows(_match_rows(table.frame, [""] * table.frame.shape[1]), "empty rows")
    # A header of numbers, such as the `0` that pandas writes, may equal a row of data.
    if layout.names and any(map(str.isalpha, "".join(layout.names))):
        table.drop_rows(_match_rows(table.frame, layout.names), "repeated headers")


def name_columns(table: Table, layout: Layout, head: Sequence[Sequence[str]]) -> None:
    """Drops the empty columns and names the others. `head` contains the file's first rows."""
    _check_width(table, layout.width)
    names = list(layout.names or [])
    if names:
        names[0] = names[0].removeprefix("# ")
    names += [""] * (table.frame.shape[1] - len(names))
    kept_indices = [
        index for index, name in enumerate(names) if name or table.frame[index].ne("").any()
    ]
    table.frame = table.frame[kept_indices].set_axis(
        make_unique_names(names[index] for index in kept_indices), axis=1
    )
    table.has_header = layout.names is not None
    table.preamble = [
        [[*row, *[""] * len(names)][index] for index in kept_indices]
        for row in head[: layout.start]
    ]


def _match_rows(frame: pd.DataFrame, cells: Sequence[str]) -> np.ndarray:
    is_equal = np.ones(len(frame), dtype=bool)
    for (_, column), cell in zip(frame.items(), cells, strict=False):
        is_equal &= column.eq(cell).to_numpy()
        if not is_equal.any():
            break
    return is_equal


def _check_width(table: Table, width: int) -> None:
    """Rejects cells beyond `width` columns, such as those that an unquoted `1,234` produces."""
    is_long = table.frame.iloc[:, width:].ne("").any(axis=1)
    if is_long.any():
        row = table.frame[is_long].iloc[0]
        raise UserError(
            f"{table.origin}, {table.row_noun} {row.name} has more cells than the table's "
            f"{width}: {quote_value(' | '.join(filter(None, row)))}. Put quotes around a cell that "
            "contains the separator, or set the header's line, as in "
            f"{format_set_option('header_line', 1)}"
        )
