"""Reads the sheets of an Excel workbook as text."""

import contextlib
import datetime
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from sweeps.data.limits import check_size
from sweeps.errors import UserError, create_unknown_name_error

_RESAVE_HINT = "Open it in a spreadsheet, and save it as a standard Excel workbook or as CSV"
_DAY_ONE = "1900-01-01 00:00:00"  # openpyxl's value for a time cell of 24:00.


class Workbook:
    """An open workbook, created by `open_workbook`."""

    def __init__(self, book: pd.ExcelFile, origin: str) -> None:
        self._book, self.origin = book, origin
        self.sheets = [str(name) for name in book.sheet_names]
        self.visible = [name for name in self.sheets if book.book[name].sheet_state == "visible"]

    def find_sheet(self, requested: str | int) -> str:
        """Returns the name of the sheet `requested`, which is a name or a position from 1."""
        for name in self.sheets:
            if name.casefold() == str(requested).casefold():
                return name
        if isinstance(requested, int) and requested <= len(self.sheets):
            return self.sheets[requested - 1]
        raise UserError(
            f"{self.origin}: {create_unknown_name_error('sheet', requested, self.sheets)}"
        )

    def read_cells(self, sheet: str, n_rows: int | None = None) -> pd.DataFrame:
        """Returns a sheet's cells, in rows that are numbered from 1."""
        with _translate_errors(self.origin):
            cells = pd.read_excel(
                self._book, sheet, header=None, dtype=object, na_filter=False, nrows=n_rows
            )
        text = cells.map(_format_cell).astype("str").set_axis(pd.RangeIndex(1, len(cells) + 1))
        for name, column in text.items():
            if column.eq(_DAY_ONE).any() and datetime.time in map(type, cells[name]):
                text[name] = column.replace(_DAY_ONE, "24:00")
        return text


@contextlib.contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    """Opens a workbook, after checking its uncompressed size against the limit."""
    with _translate_errors(path.name):
        with zipfile.ZipFile(path) as archive:
            check_size(path.name, n_bytes=sum(part.file_size for part in archive.infolist()))
        book = pd.ExcelFile(path, engine="openpyxl")
    with book:
        if not book.sheet_names:
            raise UserError(
                f"{path.name} has no sheet that can be read, as happens in the format Strict Open "
                f"XML. {_RESAVE_HINT}"
            )
        yield Workbook(book, path.name)


@contextlib.contextmanager
def _translate_errors(origin: str) -> Iterator[None]:
    """Silences openpyxl's warnings on non-data parts; converts its varied errors to `UserError`."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except UserError, MemoryError:
        raise
    except Exception as error:
        is_style = "openpyxl.styles" in str(error) or "stylesheet" in str(error)
        cause = "its cell styles violate the format" if is_style else error
        raise UserError(
            f"{origin} is not a readable xlsx workbook: {cause}. {_RESAVE_HINT}"
        ) from None


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.16e}"  # Lossless, and the only format parsed under both decimal marks.
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell).strip()
