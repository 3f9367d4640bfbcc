"""Infers which sheet of a workbook contains the series."""

from sweeps.data.formatting import format_set_option
from sweeps.data.limits import MAX_PREAMBLE_LINES
from sweeps.data.read.workbooks import Workbook
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff.kinds import classify_cell
from sweeps.data.sniff.layout import guess_layout
from sweeps.data.sources import DataFile
from sweeps.errors import UserError
from sweeps.formatting import format_list

# Cover and summary sheets have fewer rows than this.
_MIN_TABLE_ROWS = 20


def guess_sheet(workbook: Workbook, previous_schema: InferredSchema) -> str:
    """Returns the only visible sheet with a table, or with the columns of `previous_schema`."""
    heads = {
        name: workbook.read_cells(name, MAX_PREAMBLE_LINES).to_numpy().tolist()
        for name in workbook.visible or workbook.sheets
    }
    layouts = {name: guess_layout(head, DataFile()) for name, head in heads.items()}
    tables = [name for name in layouts if layouts[name].data_columns]
    long_sheets = [
        name for name in tables if len(heads[name]) - layouts[name].start >= _MIN_TABLE_ROWS
    ]
    headers = {name: tuple(layouts[name].names or ()) for name in tables}

    def could_hold_series(name: str) -> bool:
        """A short sheet with a long one's header, or with dated values, may have newer rows."""
        has_dates = any({"date", "number"} <= {*map(classify_cell, row)} for row in heads[name])
        return has_dates or not long_sheets or headers[name] in map(headers.get, long_sheets)

    matching_sheets = [
        name
        for name in tables
        if previous_schema.columns and headers[name] == previous_schema.columns
    ]
    tables = matching_sheets or list(filter(could_hold_series, tables)) or list(heads)[:1]
    if len(tables) > 1:
        raise UserError(
            f"{workbook.origin} has several sheets with data: {format_list(tables)}. "
            f"Choose one, as in {format_set_option('sheet', tables[0])}"
        )
    return tables[0]
