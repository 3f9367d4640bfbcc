"""Infers the cell separator of a text file."""

import re
from collections import Counter

from sweeps.data.formatting import format_set_option
from sweeps.data.read.text_files import split_lines
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff.kinds import classify_cell
from sweeps.data.sources import DataFile
from sweeps.errors import UserError
from sweeps.formatting import quote_value

_ONE_NUMBER = re.compile(r"[-+]?(\d+|\d{1,3}([., ]\d{3})+)([.,]\d+)?")


def guess_separator(
    lines: list[str], origin: str, source: DataFile, previous_schema: InferredSchema
) -> str:
    """Returns the separator that gives the most rows of equal width; `none` for one column."""
    lines = [line for line in lines if line.strip() and not line.startswith(("# ", "sep="))]

    def count_consistent_rows(separator: str) -> int:
        rows = [row for row in split_lines(lines, separator) if len(row) > 1]
        widths = Counter(len(row) for row in rows)
        n_with_data = sum(any(classify_cell(cell) != "text" for cell in row) for row in rows)
        return max(widths.values()) if n_with_data >= max(1, len(lines) // 3) else 0

    # In order of preference: a comma or a space may also be part of a number or a date.
    separator = max(("tab", "semicolon", "pipe", "comma"), key=count_consistent_rows)
    if not count_consistent_rows(separator):
        separator = "space"
    if not count_consistent_rows(separator):
        return "none"
    if separator in ("comma", "space") and _is_one_column(
        lines, separator, origin, source, previous_schema
    ):
        return "none"
    return separator


def _is_one_column(
    lines: list[str], separator: str, origin: str, source: DataFile, previous_schema: InferredSchema
) -> bool:
    """Returns whether `lines` are one column of numbers such as `12,5`, not integer columns."""
    lines = [line.strip() for line in lines]
    first = next((n for n, line in enumerate(lines) if _ONE_NUMBER.fullmatch(line)), None)
    body = [line for line in lines[first:] if classify_cell(line) not in ("missing", "text")]
    if first is None or not all(map(_ONE_NUMBER.fullmatch, body)):
        return False
    widths = {len(row) for row in split_lines(body, separator)}
    if first:
        return widths != {len(split_lines([lines[first - 1]], separator)[0])}
    if source.decimal or len(widths) > 1 or previous_schema.column:
        return previous_schema.separator != separator
    raise UserError(
        f"{origin} has no header, and {quote_value(lines[0])} could be one number or several "
        f"columns. Choose with {format_set_option('decimal', 'comma')} or "
        f"{format_set_option('separator', separator)}"
    )
