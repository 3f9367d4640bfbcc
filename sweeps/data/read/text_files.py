"""Reads delimited text files, such as CSV and TSV, as string cells."""

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import pandas as pd

from sweeps.data.formatting import format_set_option
from sweeps.data.limits import MAX_PREAMBLE_LINES, check_size
from sweeps.data.read.cells import count_digit_cells
from sweeps.data.sources import DataFile
from sweeps.errors import UserError

_SEPARATORS = {
    "tab": "\t",
    "semicolon": ";",
    "pipe": "|",
    "comma": ",",
    "space": " ",
    "none": "\x1f",  # A control character that does not occur in data files.
}
_NUMERIC_CELL = re.compile(r"[-+./:, ]*\d[-+./:, \d]*")
_CHUNK_ROWS = 200_000
_BLOCK_CHARACTERS = 1 << 20


@contextlib.contextmanager
def open_text(path: Path, source: DataFile) -> Iterator[TextIO]:
    """Opens a text file, checks its size, and converts read errors to `UserError`."""
    encoding = "utf-8-sig" if source.encoding == "utf-8" else source.encoding
    try:
        with path.open(encoding=encoding) as file:
            _check_length(file, path.name)
            file.seek(0)
            yield file
    except UnicodeError:
        raise UserError(
            f"{path.name} is not {source.encoding} text. Set its encoding: Excel on Windows "
            f"saves CSV for {format_set_option('encoding', 'cp1252')}, and Unicode text for "
            f"{format_set_option('encoding', 'utf-16')}"
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise UserError(
            f"{path.name} is not a regular table: {str(error).strip()}. Look for a stray quote or "
            "separator there, or set the separator, as in "
            f"{format_set_option('separator', 'semicolon')}"
        ) from None


def _check_length(file: TextIO, origin: str) -> None:
    n_lines = 0
    while block := file.read(_BLOCK_CHARACTERS):
        # pandas would silently truncate the cell at a NUL.
        if "\0" in block:
            line = n_lines + block.partition("\0")[0].count("\n") + 1
            raise UserError(
                f"{origin}, line {line} contains a NUL character. Remove it, or if the file is "
                f"UTF-16 text, use {format_set_option('encoding', 'utf-16-le')}"
            )
        n_lines += block.count("\n")
        check_size(origin, n_rows=n_lines - MAX_PREAMBLE_LINES)


def read_cells(file: TextIO, separator: str, *, start: int, width: int) -> pd.DataFrame:
    """Reads all cells from row `start` as strings, so that only our parsers interpret them."""
    file.seek(0)
    is_one_column = separator == "none"
    with pd.read_csv(
        file,
        sep=r"\s+" if separator == "space" else _SEPARATORS[separator],
        # With one extra column, pandas keeps a surplus cell instead of inferring an index.
        names=range(1 if is_one_column else width + 1),
        skiprows=start,
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        # In a single column, only quotes distinguish a missing value from an empty line.
        quoting=csv.QUOTE_NONE if is_one_column else csv.QUOTE_MINIMAL,
        chunksize=_CHUNK_ROWS,
    ) as chunks:
        frame = pd.concat(chunk.apply(lambda column: column.str.strip()) for chunk in chunks)
    frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
    if is_one_column:
        frame[0] = frame[0].replace('""', "NA").str.strip('" ')
    for _, cells in frame.items():
        # Two stray quotes merge the rows between them into one cell. Unlike the lines of an address
        # or a note, such rows have a number or a time in a column where their first row has one.
        for line, cell in cells[cells.str.contains("\n", regex=False)].items():
            rows = split_lines(cell.split("\n")[1:], separator)
            columns = _list_numeric_columns(frame.loc[line])
            if any(
                len(row) >= width
                and count_digit_cells(row) >= 2
                and (not columns or columns & _list_numeric_columns(row))
                for row in rows
            ):
                raise csv.Error(f"a quoted cell in line {line} encloses further rows")
    return frame


def _list_numeric_columns(row: Iterable[str]) -> set[int]:
    """Returns the indices of the cells that consist of digits and punctuation."""
    return {index for index, cell in enumerate(row) if _NUMERIC_CELL.fullmatch(cell)}


def split_lines(lines: list[str], separator: str) -> list[list[str]]:
    """Splits each of `lines` into stripped cells."""
    if separator == "space":
        lines = [line.strip() for line in lines]
    rows = csv.reader(lines, delimiter=_SEPARATORS[separator], skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]
