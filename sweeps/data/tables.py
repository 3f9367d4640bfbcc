"""Reads a file of any supported format into a `Table`, inferring its layout."""

import itertools
from pathlib import Path
from typing import Any

from cla.io.files import is_regular_file, path_exists
from sweeps.data.limits import MAX_PREAMBLE_LINES, check_size
from sweeps.data.read.arrays import read_npy, read_parquet
from sweeps.data.read.grid import Layout, drop_empty_and_header_rows, name_columns
from sweeps.data.read.table import Table, create_table
from sweeps.data.read.text_files import open_text, read_cells, split_lines
from sweeps.data.read.workbooks import open_workbook
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff.annotations import drop_text_rows
from sweeps.data.sniff.layout import guess_layout
from sweeps.data.sniff.separator import guess_separator
from sweeps.data.sniff.sheet import guess_sheet
from sweeps.data.sources import DATA_SUFFIXES, EXCEL_SUFFIXES, PARQUET_SUFFIXES, DataFile
from sweeps.errors import UserError
from sweeps.formatting import quote_value

_UNSUPPORTED_SUFFIXES = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".zip", ".gz", ".bz2", ".xz", ".npz", ".pkl"),
    *(".pickle", ".h5", ".hdf5", ".nc", ".mat", ".rds", ".dta", ".feather", ".db", ".sqlite"),
)


def read_table(
    source: DataFile, data: Any, previous_schema: InferredSchema
) -> tuple[Table, DataFile]:
    """Returns the table in `source.path`, or else in `data`, and the options used to read it."""
    path = source.path
    if path is None:
        if data is None:
            raise UserError(f"dataset {source.label!r} needs a path")
        return create_table(data, source.label), source
    suffix = path.suffix.lower()
    try:
        if not is_regular_file(path):
            raise UserError(f"{path} {'is not a file' if path_exists(path) else 'does not exist'}")
        if suffix in _UNSUPPORTED_SUFFIXES:
            raise UserError(f"{path.name} must be saved as one of {', '.join(DATA_SUFFIXES)}")
        check_size(path.name, n_bytes=path.stat().st_size)
        if suffix in (*PARQUET_SUFFIXES, ".npy"):
            return (read_npy if suffix == ".npy" else read_parquet)(path), source
        if suffix in EXCEL_SUFFIXES:
            return _read_workbook(path, source, previous_schema)
        return _read_text(path, source, previous_schema)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}") from None


def _read_text(
    path: Path, source: DataFile, previous_schema: InferredSchema
) -> tuple[Table, DataFile]:
    with open_text(path, source) as file:
        lines = list(itertools.islice(file, MAX_PREAMBLE_LINES))
        separator = source.separator or guess_separator(lines, path.name, source, previous_schema)
        head = split_lines(lines, separator)
        layout = guess_layout(head, source)
        if not layout.data_columns:
            last = f"; its line {len(lines)} is {quote_value(lines[-1].strip())}" if lines else ""
            raise UserError(f"{path.name} has no rows with numbers{last}")
        width = max(map(len, head[layout.header or 0 :]))
        frame = read_cells(file, separator, start=layout.start, width=width)
    table = Table(path.name, frame, "line", separator=None if separator == "none" else separator)
    return _apply_layout(table, layout, head, source.replace(separator=separator))


def _read_workbook(
    path: Path, source: DataFile, previous_schema: InferredSchema
) -> tuple[Table, DataFile]:
    with open_workbook(path) as workbook:
        if source.sheet is None:
            sheet = guess_sheet(workbook, previous_schema)
        else:
            sheet = workbook.find_sheet(source.sheet)
        frame = workbook.read_cells(sheet)
    head = frame.head(MAX_PREAMBLE_LINES).to_numpy().tolist()
    layout = guess_layout(head, source)
    if not layout.data_columns:
        raise UserError(f"{path.name} has no rows with numbers in sheet {quote_value(sheet)}")
    table = Table(path.name, frame.iloc[layout.start :])
    if len(workbook.sheets) > 1:
        table.notes.append(f"sheet {quote_value(sheet)} of {len(workbook.sheets)}")
    return _apply_layout(table, layout, head, source.replace(sheet=sheet))


def _apply_layout(
    table: Table, layout: Layout, head: list[list[str]], source: DataFile
) -> tuple[Table, DataFile]:
    drop_empty_and_header_rows(table, layout)
    drop_text_rows(table, layout.data_columns)
    name_columns(table, layout, head)
    return table, source.replace(header_line=0 if layout.header is None else layout.header + 1)
