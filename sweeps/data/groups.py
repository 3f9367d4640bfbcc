"""The series of a long-format table: `where` selects one, and `group_by` separates all."""

import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd

from sweeps.data.read.cells import is_missing, normalize_labels
from sweeps.data.read.table import Table
from sweeps.data.schema import InferredSchema
from sweeps.data.sources import DataFile
from sweeps.errors import UserError
from sweeps.formatting import format_list, quote_value

Spans = dict[str | None, slice]
"""The rows of each series by name, in order of first appearance. Ungrouped data has name None."""


def apply_where_filter(table: Table, source: DataFile, previous_schema: InferredSchema) -> None:
    """Drops the rows that do not match `source.where`."""
    for name, requested in source.where.items():
        if previous_schema.column and not table.match_columns(name):
            continue  # A later file may contain only the selected series.
        cells = table.frame[table.find_column(name)].astype("str")
        labels = pd.Series([requested, *cells.dropna().unique()])
        keys = normalize_labels(labels)
        if requested in ("True", "False"):  # The spec's `true` matches in any letter case.
            keys = keys.str.lower()
        is_selected = cells.isin(labels[keys == keys[0]])
        if not is_selected.any():
            raise UserError(
                f"{table.origin} has no row with {quote_value(requested)} in column "
                f"{quote_value(name)}, only {format_list(cells.unique().tolist())}"
            )
        description = f"rows where {quote_value(name)} is not {quote_value(requested)}"
        table.drop_rows(~is_selected, description)


def find_group_columns(table: Table, source: DataFile) -> list[str]:
    """Returns the `group_by` columns, after checking that no non-empty row has a blank key."""
    names = table.find_columns(source.group_by)
    if any(_is_blank(table.frame[name]).any() for name in names):
        is_empty = table.frame.apply(is_missing, also_missing=source.missing).all(axis="columns")
        table.drop_rows(is_empty, "rows without any value")
    for name in names:
        if (is_blank := _is_blank(column := table.frame[name])).any():
            raise table.create_cell_error(column, is_blank, "names no series; fill it in")
    return names


def _is_blank(column: pd.Series) -> pd.Series:
    return column.isna() | column.eq("")


def select_longest_series(table: Table, keys: list[str]) -> Table:
    """Returns the rows of the longest series, from which the format of all series is inferred."""
    codes, _ = _factorize_series(table, keys)
    rows = table.frame[codes == np.bincount(codes).argmax()]
    return dataclasses.replace(table, frame=rows, notes=[])


def group_rows(table: Table, keys: list[str]) -> tuple[np.ndarray, Spans]:
    """Returns the row order that makes each series contiguous, and their slices of that order."""
    if not keys:
        return np.arange(len(table.frame)), {None: slice(0, len(table.frame))}
    codes, names = _factorize_series(table, keys)
    bounds = itertools.pairwise(np.cumsum([0, *np.bincount(codes)]).tolist())
    spans: Spans = dict(zip(names, itertools.starmap(slice, bounds), strict=True))
    return np.argsort(codes, kind="stable"), spans


def _factorize_series(table: Table, keys: list[str]) -> tuple[np.ndarray, list[str]]:
    """Returns each row's series index, and the series names.

    A name is the key cells as text, joined by `/`, for every file format.
    """
    labels = (_convert_to_labels(table.frame[key]) for key in keys)
    codes, names = pd.factorize(functools.reduce(lambda a, b: a + "/" + b, labels))
    merged_codes, _ = pd.factorize(normalize_labels(pd.Series(names)))
    # Of the spellings of one name, the most frequent one names the series.
    counts = pd.Series(np.bincount(codes))
    series_names = names[counts.groupby(merged_codes).idxmax()].str.normalize("NFC")
    return merged_codes[codes], series_names.tolist()


def _convert_to_labels(column: pd.Series) -> pd.Series:
    cells = column.astype("str")
    return cells.str.removesuffix(".0") if column.dtype.kind == "f" else cells
