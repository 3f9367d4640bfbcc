"""Cell patterns and helpers that all parsers share."""

from collections.abc import Iterable

import pandas as pd

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "\\n", "none", "nil", "missing"}
    | {"-", "--", "---", "–", "—", "?", ".", ".."}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}
)
IGNORE_TIMES_HINT = "ignore the timestamps with --set time_column=false"
CURRENCY = "[$€£¥₹]"
UNIT = "[A-Za-z°µ%][A-Za-z/²³]{0,3}"
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?"

_SAMPLE_SIZE = 200


def is_missing(column: pd.Series, also_missing: Iterable[str] = ()) -> pd.Series:
    """Returns a mask of the cells that denote a missing value."""
    if not isinstance(column.dtype, pd.StringDtype):
        return column.isna()
    return column.str.lower().isin([*MISSING, *(cell.lower() for cell in also_missing)])


def count_digit_cells(row: Iterable[str]) -> int:
    """Counts the cells that contain a digit. A row with a time and a value has at least two."""
    return sum(any(map(str.isdigit, cell)) for cell in row)


def normalize_labels(labels: pd.Series) -> pd.Series:
    """Returns keys that are equal for labels that differ only in spaces or Unicode form."""
    return labels.str.normalize("NFC").str.replace("[\\s\u00a0\u2009\u202f]+", " ", regex=True)


def sample_cells(column: pd.Series, size: int = _SAMPLE_SIZE) -> pd.Series:
    """Returns about `size` evenly spaced cells of `column`."""
    return column.iloc[:: max(1, len(column) // size)]
