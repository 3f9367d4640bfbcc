"""A user's data as named columns, independent of the file format."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sweeps.data.limits import check_size
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.formatting import format_list, quote_value


@dataclass
class Table:
    """Named columns whose cells have not been interpreted yet.

    Attributes:
        origin: The name of the data in messages.
        frame: Columns of numbers, datetimes, categories or stripped text, with unique names.
            The index numbers the rows as the user sees them.
        row_noun: The term for a row in messages: `line` for a text file.
        has_header: Whether the column names come from the data.
        separator: The cell separator of a text file.
        notes: Messages for the user about what was skipped or inferred.
        preamble: For a text file or a sheet, the rows above the data, including the header.
    """

    origin: str
    frame: pd.DataFrame
    row_noun: str = "row"
    has_header: bool = True
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    preamble: list[list[str]] | None = None

    @property
    def names(self) -> list[str]:
        """The columns' names in order."""
        return list(self.frame.columns)

    def match_columns(self, name: str) -> list[str]:
        """Returns the column named exactly `name`, or else its case-insensitive matches."""
        if name in self.names:
            return [name]
        return [other for other in self.names if _fold_name(other) == _fold_name(name)]

    def find_column(self, requested: str | int) -> str:
        """Returns the name of the column `requested`, which is a name or a position from 1."""
        if len(matches := self.match_columns(str(requested))) > 1:
            raise UserError(
                f"{self.origin}: column {requested!r} could be any of {format_list(matches)}"
            )
        if matches:
            return matches[0]
        if isinstance(requested, int) and requested <= len(self.names):
            return self.names[requested - 1]
        error = create_unknown_name_error("column", requested, self.names)
        raise UserError(f"{self.origin}: {error}")

    def find_columns(self, requested: Iterable[str | int]) -> list[str]:
        """Applies `find_column` to each of `requested`, and removes duplicates."""
        return list(dict.fromkeys(map(self.find_column, requested)))

    def create_cell_error(self, column: pd.Series, mask: Any, problem: str) -> UserError:
        """Returns an error with the line, content and column of the first cell in `mask`."""
        row = column.index[np.asarray(mask)].min()
        cell = f"{quote_value(column[row])} in column {quote_value(column.name)}"
        return UserError(f"{self.origin}, {self.row_noun} {row}: {cell} {problem}")

    def drop_rows(self, mask: Any, description: str) -> None:
        """Drops the rows that `mask` selects, and notes their count and first line."""
        mask = np.asarray(mask)
        if len(rows := self.frame.index[mask]):
            count = "" if len(rows) == 1 else f"{len(rows):,}, from "
            self.notes.append(f"skipped {description}: {count}{self.row_noun} {rows.min()}")
            self.frame = self.frame[~mask]


def create_table(data: Any, origin: str) -> Table:
    """Converts a DataFrame, Series, array or list to a table, without modifying `data`."""
    try:
        frame = pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise UserError(f"{origin} must be a DataFrame, a Series or an array: {error}") from None
    check_size(origin, n_rows=len(frame))
    is_unnamed = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    names = [""] * frame.shape[1] if is_unnamed else [str(name) for name in frame.columns]
    columns = [column for _, column in frame.items()]

    # An index of plain integers without a name only counts the rows; any other may be the time.
    index = frame.index
    if index.name is not None or not pd.api.types.is_integer_dtype(index):
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        names = [str(level.name or "index") for level in levels] + [n or "value" for n in names]
        columns = [pd.Series(level) for level in levels] + columns

    frame = pd.DataFrame(
        {
            name: _normalize_dtype(column).array
            for name, column in zip(make_unique_names(names), columns, strict=True)
        },
        index=pd.RangeIndex(1, len(frame) + 1),
        copy=False,
    )
    return Table(origin, frame, has_header=not is_unnamed)


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Makes `names` unique by appending the position to empty and duplicate names."""
    normalized_names = [" ".join(name.split()) for name in names]
    counts = Counter(normalized_names)
    return [
        name if name and counts[name] == 1 else f"{name or 'column'}_{position}"
        for position, name in enumerate(normalized_names, 1)
    ]


def is_named(name: str) -> bool:
    """Returns whether `name` comes from the data and not from `make_unique_names`."""
    return not re.fullmatch(r"(column_\d+)?", name)


def _normalize_dtype(column: pd.Series) -> pd.Series:
    """Converts `column` to a numeric, datetime, categorical or string dtype."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.array.__arrow_array__().to_pandas()
    if column.dtype.kind in "iufM" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if column.dtype.kind in "OS":  # Bytes need not be text.
        column = column.map(lambda c: c.decode(errors="replace") if isinstance(c, bytes) else c)
    return column.astype("str").fillna("").str.strip()


def _fold_name(name: str) -> str:
    return " ".join(name.split()).casefold()
