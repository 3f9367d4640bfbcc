"""The buffers between the step loop and a decoder: each row's cells and forecasts."""

import math
from typing import Any

import numpy as np

from cla.io.state_dict import StateDictReader, pack_sets
from cla.jit.decorators import inline_kernel, inline_view_kernel
from cla.jit.state import (
    Float64s,
    Float64Table,
    Int32Table,
    Int64s,
    State,
    UInt32Table,
    sparse_zeros,
    zeros,
)
from cla.kernels.activity import Activity
from cla.params import Params

BATCH_ROWS = 512
"""Small enough for a batch's cells to stay in cache, large enough to amortise calls from Python."""
ROW_COUNTS = ("fallbacks", "clips")
FALLBACKS, CLIPS = range(len(ROW_COUNTS))
LAYER_COUNTS = ("case_1", "case_2", "case_3", "bursts", "fed_back")
CASE_1, CASE_2, CASE_3, BURSTS, FED_BACK = range(len(LAYER_COUNTS))
_N_ROW_COUNTS, _N_LAYER_COUNTS = len(ROW_COUNTS), len(LAYER_COUNTS)
_PADDING = 16  # With a power-of-two row length, all rows would map to the same cache sets.


class Readout(State):
    """One batch of rows. Input is copied into it, so Numba never specialises on the input's type.

    Attributes:
        horizons: [column], the horizon of each column of `forecasts`.
        first_step: The step of the batch's first row.
        signals: [row, signal], in the order that `cla.fields` defines.
        shifts: [row], the drift of the value's range.
        forecasts: [row, column]. The step loop writes the fallback, which a decoder may replace.
        anomaly_scores: [row].
        counts: [row, count], `ROW_COUNTS` followed by each layer's `LAYER_COUNTS`.
        cells: [step % len(sizes), :], a ring buffer of the cells to decode, ascending. It extends
            `max_horizon` steps before the batch, since a decoder learns from a step's cells when
            the target of their forecast arrives.
        sizes: [step % len(sizes)], the number of cells.
    """

    horizons: Int64s
    first_step: int
    n_rows: int
    signals: Float64Table
    shifts: Float64s
    forecasts: Float64Table
    anomaly_scores: Float64s
    counts: Int32Table
    cells: UInt32Table
    sizes: Int64s

    def __init__(self, params: Params, n_signals: int) -> None:
        self.horizons = np.array(params.horizons)
        self.signals = zeros((BATCH_ROWS, n_signals), np.float64)
        self.shifts, self.anomaly_scores = (zeros(BATCH_ROWS, np.float64) for _ in range(2))
        self.forecasts = zeros((BATCH_ROWS, len(self.horizons)), np.float64)
        self.counts = zeros((BATCH_ROWS, len(list_count_names(params))), np.int32)
        self.sizes = zeros(params.max_horizon + BATCH_ROWS, np.int64)
        self.cells = sparse_zeros((len(self.sizes), params.max_history_cells + _PADDING), np.uint32)

    def get_state_dict_at(self, step: int) -> dict[str, Any]:
        """Returns the cells of the steps before `step` whose forecasts are still pending."""
        rows = np.arange(step - self.horizons[-1], step) % len(self.sizes)
        cells = [self.cells[row, : self.sizes[row]] for row in rows]
        return {"cells": pack_sets(self.sizes[rows], np.concatenate(cells))}

    def load_state_dict_at(self, saved: StateDictReader, step: int, n_cells: int) -> None:
        """Loads the result of `get_state_dict_at`."""
        rows = np.arange(step - self.horizons[-1], step) % len(self.sizes)
        owners, ranks, cells = saved.read_sets(
            "cells", len(rows), self.cells.shape[1] - _PADDING, n_cells
        )
        self.cells[rows[owners], ranks] = cells
        self.sizes[rows] = np.bincount(owners, minlength=len(rows))


def list_count_names(params: Params) -> list[str]:
    """Returns the name of each of a row's counts. The first layer's have no prefix."""
    prefixes = ["", *(f"layer_{level + 1}." for level in range(1, len(params.layers())))]
    return [*ROW_COUNTS, *(prefix + name for prefix in prefixes for name in LAYER_COUNTS)]


@inline_view_kernel
def get_layer_counts(readout: Readout, row: int, level: int) -> np.ndarray:
    """Returns a view of a row's counts that starts at those of layer `level`."""
    return readout.counts[row, _N_ROW_COUNTS + level * _N_LAYER_COUNTS :]


@inline_kernel
def store_cell_history(readout: Readout, step: int, cells: Activity) -> None:
    """Stores `cells` in the ring buffer, as those of `step`."""
    row = step % len(readout.sizes)
    readout.sizes[row] = cells.size
    history = readout.cells[row]
    for position in range(cells.size):
        history[position] = cells.members[position]


@inline_view_kernel
def get_cell_history(readout: Readout, step: int) -> np.ndarray:
    """Returns the cells of `step` from the ring buffer. A negative step has no cells."""
    row = step % len(readout.sizes)
    return readout.cells[row, : readout.sizes[row]]


@inline_kernel
def set_forecast(readout: Readout, row: int, column: int, forecast: float) -> None:
    """Replaces the fallback, unless `forecast` is NaN. Only column 0 counts for `FALLBACKS`."""
    if not math.isnan(forecast):
        readout.forecasts[row, column] = forecast
        if not column:
            readout.counts[row, FALLBACKS] = 0
