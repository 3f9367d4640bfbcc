"""Parses numbers with decimal marks, digit grouping, currencies and units."""

import contextlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeps.data.formatting import format_set_option
from sweeps.data.read.cells import CURRENCY, UNIT, is_missing, sample_cells
from sweeps.data.read.table import Table
from sweeps.data.sources import DataFile
from sweeps.errors import UserError
from sweeps.formatting import format_list, quote_value

_GROUP_MARKS = " '\u2019\u00a0\u202f\u2009"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_GRAMMARS = {
    name: rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2}})*"
    rf"(?:[{group}{_GROUP_MARKS}][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity)"
    for name, (mark, group) in _MARKS.items()
}
# Squared errors must stay finite.
_MAX_MAGNITUDE = 1e150
_UNIT_AT_END = rf"[\d)]\s?({UNIT})$"
_WORKBOOK_FLOAT = r"^(-?[0-9])\.([0-9]{16}e)"  # As `workbooks` formats a float cell.


def read_numbers(table: Table, name: str, options: DataFile) -> NDArray[np.float64]:
    """Returns the numbers in column `name`, with NaN for missing values.

    Raises:
        UserError: A cell is not a finite number under `options.decimal` (default: point).
    """
    column = table.frame[name]
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
    else:
        cells = column.astype("str").fillna("")
        is_present = ~is_missing(cells, options.missing).to_numpy()
        values = np.full(len(column), np.nan)
        values[is_present] = _parse_cells(table, cells[is_present], options)
    for cell in options.missing:
        with contextlib.suppress(ValueError):
            values[values == float(cell)] = np.nan
    if (is_too_large := np.abs(values) > _MAX_MAGNITUDE).any():
        raise _create_value_error(table, column, is_too_large, "is infinite or too large", options)
    return values


def _parse_cells(table: Table, cells: pd.Series, options: DataFile) -> NDArray[np.float64]:
    stripped, decimal = cells, options.decimal or "point"
    if decimal == "comma" and table.separator is None:
        stripped = stripped.str.replace(_WORKBOOK_FLOAT, r"\1,\2", regex=True)
    if is_number(stripped, decimal).all():
        return convert_to_floats(stripped, decimal)
    stripped = strip_currency_and_units(stripped)
    if not (is_invalid := ~is_number(stripped, decimal)).any():
        return convert_to_floats(stripped, decimal)

    other_decimal = "comma" if decimal == "point" else "point"
    if is_number(stripped[is_invalid], other_decimal).all():
        problem = (
            f"has a decimal {other_decimal}, but the column is read with a decimal {decimal}. "
            f"Correct it, or use {format_set_option('decimal', other_decimal)}"
        )
        raise table.create_cell_error(cells, is_invalid, problem)
    units = cells.str.extract(_UNIT_AT_END)[0].dropna()
    if len(units) > len(cells) / 2 and units.nunique() > 1:
        problem = (
            "has another unit than earlier cells: the column mixes "
            f"{format_list(units.unique().tolist())}. Convert them to one unit, or remove the units"
        )
        raise table.create_cell_error(cells[units.index], units != units.iloc[0], problem)
    raise _create_value_error(table, cells, is_invalid, "is not a number", options)


def _create_value_error(
    table: Table, column: pd.Series, is_invalid: object, problem: str, options: DataFile
) -> UserError:
    cell = str(column[np.asarray(is_invalid)].sort_index().iloc[0])
    option = format_set_option("missing", [*options.missing, cell])
    remedy = f"Correct it, or if {quote_value(cell)} denotes a missing value, use {option}"
    return table.create_cell_error(column, is_invalid, f"{problem}. {remedy}")


def coerce_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Returns the numbers without grouping or units in `column`, and NaN for other cells."""
    if not pd.api.types.is_numeric_dtype(column):
        cells = column.astype("str").str.replace(",", ".")
        column = cells.where(cells.str.fullmatch(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?"))
    return _cast_to_float(column)


def is_number(cells: pd.Series, decimal: str) -> pd.Series:
    """Returns a mask of the cells that are numbers, without units, under the `decimal` mark."""
    return cells.str.fullmatch(_GRAMMARS[decimal])


def strip_currency_and_units(cells: pd.Series) -> pd.Series:
    """Strips a currency or unit that all cells share, and normalises negative signs."""
    cells = cells.str.replace("−", "-")
    sampled = sample_cells(cells)
    if sampled.str.contains(CURRENCY).any():
        currency = sampled.str.extract(f"({CURRENCY})")[0].dropna().iloc[0]
        cells = cells.str.replace(currency, "").str.strip()
    unit = sampled.str.extract(_UNIT_AT_END)[0].iloc[0]
    # Unless all cells have it, a suffix such as the k of 1.2k is not a unit.
    if isinstance(unit, str) and cells.str.endswith(unit).all():
        cells = cells.str.removesuffix(unit).str.strip()
    if cells.str.endswith((")", "-")).any():
        cells = cells.str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    return cells


def convert_to_floats(cells: pd.Series, decimal: str) -> NDArray[np.float64]:
    """Converts cells that `is_number` accepts."""
    mark, group = _MARKS[decimal]
    if cells.str.contains(groups := f"[{group}{_GROUP_MARKS}]").any():
        cells = cells.str.replace(groups, "", regex=True)
    if mark != ".":
        cells = cells.str.replace(mark, ".")
    return _cast_to_float(cells)


def _cast_to_float(column: pd.Series) -> NDArray[np.float64]:
    """Converts with Arrow, which rounds correctly and is much faster than `pd.to_numeric`."""
    floats = column.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return np.asarray(floats, dtype=np.float64)
