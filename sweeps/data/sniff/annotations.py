"""Drops comments and footers. A row with a time and a value is never one of them."""

import itertools
import re

import numpy as np

from sweeps.data.read.cells import count_digit_cells
from sweeps.data.read.table import Table
from sweeps.data.sniff.kinds import classify_cell, classify_column

_COMMENT = "#(?: |$)"
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)
_MAX_FOOTER_ROWS = 20


def drop_text_rows(table: Table, data_columns: list[int]) -> None:
    """Drops the comments and the footer rows without data, before the columns are named."""
    comments = table.frame[table.frame[0].str.match(_COMMENT)]
    has_data = [count_digit_cells(row[1:]) >= 2 for row in comments.to_numpy()]
    table.drop_rows(table.frame.index.isin(comments.index[np.logical_not(has_data)]), "comments")

    def is_note(cells: list[str]) -> bool:
        kinds = [classify_cell(cell) for cell in cells]
        return kinds[data_columns[0]] == "text" and set(kinds) <= {"text", "missing"}

    last_rows = table.frame.iloc[1:].tail(_MAX_FOOTER_ROWS).to_numpy().tolist()
    _drop_footer(table, len(list(itertools.takewhile(is_note, reversed(last_rows)))))


def drop_labelled_rows(table: Table, time_columns: list[str]) -> None:
    """Drops the comments and footer rows with a label, such as `Total`, in the time column.

    Without `time_columns`, the first column is used. In a column of text, or of repeated numbers
    such as status codes, only a word for a total that occurs once counts as a label.
    """
    names = time_columns or table.names[:1]
    kinds = {name: classify_column(table.frame[name]) for name in names}
    name = min(names, key=lambda name: kinds[name] == "text")  # The year, not the month's name.
    first, column = table.frame.iloc[:, 0], table.frame[name]

    def is_label(cell: str) -> bool:
        if cell[:1].isdigit() or classify_cell(cell) != "text":
            return False
        if kinds[name] != "text" and (time_columns or column.is_unique):
            return True
        return bool(_TOTAL.match(cell)) and column.eq(cell).sum() == 1

    is_comment = first.str.match(_COMMENT).to_numpy(copy=True)
    if name != first.name:
        is_comment[is_comment] = [is_label(cell) for cell in column[is_comment]]
    table.drop_rows(is_comment, "comments")
    last_cells = table.frame[name].iloc[1:].tail(_MAX_FOOTER_ROWS).tolist()
    footer = itertools.takewhile(lambda cell: not cell or is_label(cell), reversed(last_cells))
    _drop_footer(table, len(list(itertools.dropwhile(lambda cell: not cell, [*footer][::-1]))))


def _drop_footer(table: Table, row_count: int) -> None:
    is_footer = np.arange(len(table.frame), 0, -1) <= row_count
    table.drop_rows(is_footer, "notes or totals below the data")
