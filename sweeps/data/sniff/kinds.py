"""Classifies cells leniently, to infer a table's layout. Values are parsed strictly later."""

import re
from collections.abc import Iterable
from typing import Literal

import pandas as pd

from sweeps.data.read.cells import CLOCK, CURRENCY, MISSING, UNIT, is_missing, sample_cells

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DATE = re.compile(
    _WEEKDAY
    + r"(?:\d{1,4}([-/.])\s?\d{1,2}\1\s?\d{1,4}(?![\d.]\d|,\d+$)|\d{8}[T ]\d\d"
    + r"|\d{4}[-/]\d\d?$|\d\d?[-/]\d{4}$|\d{4}[- ]?[QMW]\d\d?$|Q[1-4][- ]?\d{4}$|\d{4}年"
    + rf"|(?:\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/., ]*\d|\d{{4}}[-/ ]{_MONTH}$)",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    rf"[-+−(]?{CURRENCY}?\s?[-+−(]?(?:\d[\d.,'\u2019\s]*|[.,]\d+|(?i:inf|infinity))"
    rf"(?:[eE][-+−]?\d+)?{CURRENCY}?[-−)]?\s?(?:{CURRENCY}|{UNIT})?"
    # `<0.5` counts as a number so that it is reported, not skipped as a header or footer.
    r"|(?:[<>~≈]=?|about|approx\.?|ca\.?)\s?\d[\d.,]*|\d[\d.,]*[*?]+"
)
_CLOCK = re.compile(CLOCK)

Kind = Literal["missing", "date", "clock", "number", "text"]


def classify_cell(cell: str) -> Kind:
    """Returns the apparent kind of a stripped cell."""
    if cell.lower() in MISSING:
        return "missing"
    if _DATE.match(cell):
        return "date"
    if _CLOCK.fullmatch(cell):
        return "clock"
    return "number" if _NUMBER.fullmatch(cell) else "text"


def classify_column(column: pd.Series, also_missing: Iterable[str] = ()) -> Kind:
    """Returns the most frequent cell kind, so that one invalid cell cannot change the result."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if pd.api.types.is_numeric_dtype(column):
        return "number" if column.notna().any() else "missing"
    cells = sample_cells(column[~is_missing(column, also_missing)])
    return cells.map(classify_cell).mode().iloc[0] if len(cells) else "missing"
