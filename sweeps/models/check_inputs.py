"""The inputs with which `checks` tests a model. All stay within the range of the given rows."""

import dataclasses
import zlib

import numpy as np

import cla

_UNRELATED_ROW_COUNT = 300
_BOUNDARY_FRACTIONS = (0.143, 0.508, 0.826)
_LARGEST_CHANGE_COUNT = 3


def list_fixed_boundaries(row_count: int) -> list[int]:
    """Returns row indices that are spread over `row_count` rows."""
    return sorted({int(fraction * row_count) for fraction in _BOUNDARY_FRACTIONS} - {0})


def choose_boundaries(rows: cla.Rows, outputs: np.ndarray) -> list[int]:
    """Returns the indices at which to split `rows`, so that reading past one changes an output.

    An intermittent series or a detector's output is constant at most rows, where reading ahead
    has no effect. So the boundaries include the largest changes of both.

    Args:
        rows: The model's input.
        outputs: [row, step], its outputs from a single call.
    """
    boundaries = {1, 2, *list_fixed_boundaries(len(rows))}
    boundaries.update(_find_largest_increases(np.abs(np.diff(rows.values))) + 1)
    with np.errstate(all="ignore"):
        boundaries.update(_find_largest_increases(np.diff(outputs[:, 0])) + 2)
    for column in (rows.values, *rows.inputs.values()):
        if column.dtype.kind == "f":  # Interpolation fills a gap from the next row.
            is_gap_end = np.isnan(column[:-1]) & ~np.isnan(column[1:])
            boundaries.update(np.flatnonzero(is_gap_end)[-1:] + 1)
    return sorted(int(index) for index in boundaries if index < len(rows))


def replace_future_rows(rows: cla.Rows, boundary: int) -> cla.Rows:
    """Returns `rows` with other values and inputs from index `boundary` on."""
    is_future = np.arange(len(rows)) >= boundary
    values = np.where(is_future, _shrink_values(rows.values[::-1], 0.5), rows.values)
    inputs = {
        name: np.where(is_future, column[::-1], column) for name, column in rows.inputs.items()
    }
    return dataclasses.replace(rows, values=values, inputs=inputs)


def make_unrelated_rows(rows: cla.Rows, salt: str) -> cla.Rows:
    """Returns a short series that no cache has seen, unless it was made with the same `salt`."""
    first_rows = rows[:_UNRELATED_ROW_COUNT]
    factor = np.random.default_rng(zlib.crc32(salt.encode())).uniform(0.5, 0.9)
    return dataclasses.replace(first_rows, values=_shrink_values(first_rows.values[::-1], factor))


def _shrink_values(values: np.ndarray, factor: float) -> np.ndarray:
    """Multiplies each value's distance from the maximum by `factor`."""
    maximum = np.max(values, where=np.isfinite(values), initial=-np.inf)
    return maximum - factor * (maximum - values)


def _find_largest_increases(changes: np.ndarray) -> np.ndarray:
    return np.argsort(-changes, kind="stable")[:_LARGEST_CHANGE_COUNT]  # NaN sorts last.
