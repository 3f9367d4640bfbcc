"""Infers whether numbers have a decimal point or a decimal comma."""

import pandas as pd

from sweeps.data.formatting import format_set_option
from sweeps.data.read.cells import is_missing, sample_cells
from sweeps.data.read.numbers import convert_to_floats, is_number, strip_currency_and_units
from sweeps.data.read.table import Table
from sweeps.data.schema import InferredSchema
from sweeps.data.sources import DataFile

_MIN_CELLS_WITH_MARK = 50
# More distinct values than a 0 and an outage code would give.
_MIN_DISTINCT_WITHOUT_MARK = 3


def guess_decimal(
    table: Table, names: list[str], source: DataFile, previous_schema: InferredSchema
) -> str | None:
    """Returns the decimal mark of the columns `names`, or None if the default point is consistent.

    Raises:
        UserError: All numbers are ambiguous, like 1,234, and there is no other evidence.
    """
    text: pd.DataFrame = table.frame.select_dtypes("str")
    columns = [text[name] for name in names if name in text]
    columns = [cells for cells in columns if cells.str.contains("[.,]").any()]
    # A sample nearly always suffices, and avoids several passes over millions of cells.
    for cells in (*map(sample_cells, columns), *columns):
        if detected := _detect_decimal(_strip_cells(cells, source)):
            return detected
    if previous_schema.decimal and previous_schema.separator == table.separator:
        return previous_schema.decimal
    for cells in columns:
        if decimal := _resolve_ambiguous_decimal(table, _strip_cells(cells, source)):
            return decimal
    return None


def _strip_cells(cells: pd.Series, source: DataFile) -> pd.Series:
    cells = cells[~is_missing(cells, source.missing)]
    return strip_currency_and_units(cells) if len(cells) else cells


def _detect_decimal(cells: pd.Series) -> str | None:
    """Returns the decimal mark under which more cells are numbers, or None for a tie."""
    point_margin = is_number(cells, "point").sum() - is_number(cells, "comma").sum()
    if not point_margin:
        return None
    return "point" if point_margin > 0 else "comma"


def _resolve_ambiguous_decimal(table: Table, cells: pd.Series) -> str | None:
    """Infers the decimal mark of a column in which any marks are ambiguous: 1,234 or 1.234."""
    is_ambiguous = cells.str.contains("[.,]") & is_number(cells, "point")
    has_commas = is_ambiguous.any() and "," in cells[is_ambiguous].iloc[0]
    if not is_ambiguous.any() or (table.separator == "comma" and not has_commas):
        return None
    text: pd.DataFrame = table.frame.select_dtypes("str")
    detected = {_detect_decimal(sample_cells(column)) for _, column in text.items()} - {None}
    if len(detected) == 1:
        return detected.pop()
    if (
        cells[~is_ambiguous].nunique() >= _MIN_DISTINCT_WITHOUT_MARK
        and is_ambiguous.sum() >= _MIN_CELLS_WITH_MARK
    ):
        # The mark groups digits: with fixed precision every cell would have a decimal mark, and
        # with variable precision some would have fewer than three decimals.
        return "point" if has_commas else "comma"
    if not has_commas and table.separator != "semicolon":
        return "point"
    cell = cells[is_ambiguous].sort_index().iloc[:1]
    choices = " or ".join(
        f"{format_set_option('decimal', name)} for {convert_to_floats(cell, name)[0]:g}"
        for name in ("point", "comma")
    )
    raise table.create_cell_error(cells, is_ambiguous, f"is ambiguous. Use {choices}")
