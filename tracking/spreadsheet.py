"""Escaping of CSV cells against formula injection in spreadsheets."""

import re
from typing import Any


def escape_formula(cell: Any) -> Any:
    """Prefixes `'` to a string that a spreadsheet would run as a formula. Numbers are unchanged."""
    is_formula = isinstance(cell, str) and re.match(r"(?!-[\d.,]+(e[-+]\d+)?$)[=+\-@\t\r]", cell)
    return f"'{cell}" if is_formula else cell
