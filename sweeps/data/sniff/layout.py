"""Locates the table below the titles and headers of a text file or a sheet."""

import re
import statistics
from collections.abc import Sequence

from sweeps.data.read.grid import Layout
from sweeps.data.sniff.kinds import Kind, classify_cell
from sweeps.data.sources import DataFile
from sweeps.errors import UserError

_DATA_KINDS = ("date", "clock", "number")
_NUPIC_TYPES = {"datetime", "float", "int", "string", "bool", "list", "sdr"}
_BRACKETED = re.compile(r"[(\[].*[)\]]")


def guess_layout(head: Sequence[Sequence[str]], source: DataFile) -> Layout:
    """Finds the header and the first data row among a file's first rows of stripped cells."""
    width = max(map(len, head), default=0)
    rows = [[*row, *[""] * (width - len(row))] for row in head]
    # A number in `missing`, such as 0, may still be a time.
    missing = {cell.lower() for cell in source.missing if classify_cell(cell) == "text"}
    kinds = [
        [classify_cell("" if cell.lower() in missing else cell) for cell in row] for row in rows
    ]
    data_columns = _find_data_columns(kinds)
    if width == 1 and any(
        row and kind == "missing" for row, [kind] in zip(head, kinds, strict=True)
    ):
        data_columns = [0]  # A file that continues a series may contain only a missing value.
    # Only the data columns are considered below, since text is valid in the others.
    kinds = [[row[column] for column in data_columns] for row in kinds]

    if source.header_line is None:
        header = _find_header(rows, kinds, source) if data_columns else None
    else:
        header = source.header_line - 1 if source.header_line else None
    if header is not None and header >= len(rows):
        raise UserError(f"header_line is {source.header_line} but must be at most {len(rows)}")

    start = 0 if header is None else header + 1
    # Skips rows of units, NuPIC's types and flags, or a title above a table without a header.
    for row in range(start, len(rows)):
        if any(kind in _DATA_KINDS for kind in kinds[row]):
            break
        if "text" in kinds[row]:
            start = row + 1
    if header is not None:
        return Layout(list(head[header]), header, start, len(head[header]), data_columns)
    modal_width = statistics.mode([len(row) for row in head[start:] if any(row)] or [width])
    return Layout(None, None, start, modal_width, data_columns)


def _find_data_columns(kinds: list[list[Kind]]) -> list[int]:
    first = next(
        (index for index, row in enumerate(kinds) if set(row) & set(_DATA_KINDS)), len(kinds)
    )
    return [
        index
        for index, column in enumerate(zip(*kinds[first:], strict=True))
        if sum(map(column.count, _DATA_KINDS)) >= max(1, column.count("text"))
    ]


def _find_header(rows: list[list[str]], kinds: list[list[Kind]], source: DataFile) -> int | None:
    def count_data_cells(row: int) -> int:
        return sum(kind in _DATA_KINDS for kind in kinds[row])

    def is_data_row(row: int) -> bool:
        # Two dated values in succession are data, whatever text the other columns contain.
        if all({"date", "number"} <= {*cells} for cells in kinds[row : row + 2]):
            return True
        is_full = count_data_cells(row) >= min(2, len(kinds[row]))
        return is_full and kinds[row][0] in _DATA_KINDS and "text" not in kinds[row]

    def could_be_header(row: int) -> bool:
        # pandas writes `,0` over a Series without a name.
        if rows[row][:2] == ["", "0"] and kinds[row][0] == "missing":
            return True
        is_title = len(kinds[row]) > 1 and not any(rows[row][1:])
        return "text" in kinds[row] and kinds[row][0] not in _DATA_KINDS and not is_title

    def rank_header(row: int) -> tuple[bool, bool, bool, int, int]:
        cells = [cell for cell in rows[row] if cell]
        is_annotation = any(
            above > 0 and set(filter(None, rows[above])) <= _NUPIC_TYPES and any(rows[above])
            for above in (row - 1, row)
        ) or all(map(_BRACKETED.fullmatch, cells))
        has_requested_column = str(source.column).casefold() in map(str.casefold, cells)
        return has_requested_column, not is_annotation, not count_data_cells(row), len(cells), row

    first_data_row = next(filter(is_data_row, range(len(rows))), len(rows))
    return max(filter(could_be_header, range(first_data_row)), key=rank_header, default=None)
