"""The lookup-table baseline, indexed by the buckets of the last two values."""

import math

import numpy as np

from cla.io.state_dict import StateDictReader
from cla.jit.decorators import entry_point
from cla.jit.state import Float64s, Float64Table, Int32Table, Int64s, State
from cla.kernels.encoder import find_bucket
from sweeps.models.naive.base import ChangeForecaster
from sweeps.models.naive.params import LookupParams

_LOSS_RETENTION = 0.999


class _Tables(State):
    """Tables over pairs of buckets, finest first, with their entries concatenated.

    Attributes:
        sizes: [table], its bucket count.
        totals: [entry], the sum of the changes that followed; `counts` has their number.
        losses: [table], its exponentially decaying sum of absolute errors.
        last_buckets: [table].
        past_values: [row % horizon]; for the same rows, each table's entry and forecast change.
    """

    _saved_fields = (
        "totals",
        "counts",
        "losses",
        "last_buckets",
        "past_values",
        "past_entries",
        "past_changes",
    )

    sizes: Int64s
    totals: Float64s
    counts: Int64s
    losses: Float64s
    last_buckets: Int64s
    past_values: Float64s
    past_entries: Int32Table
    past_changes: Float64Table

    def __init__(self, params: LookupParams) -> None:
        sizes = params.table_sizes
        self.sizes = np.array(sizes, np.int64)
        self.totals = np.zeros((self.sizes**2).sum())
        self.counts = np.zeros(len(self.totals), np.int64)
        self.losses = np.zeros(len(sizes))
        self.last_buckets = np.zeros(len(sizes), np.int64)
        self.past_values = np.full(params.max_horizon, np.nan)
        self.past_entries = np.zeros((params.max_horizon, len(sizes)), np.int32)
        self.past_changes = np.zeros((params.max_horizon, len(sizes)))

    def load_state_dict(self, saved: StateDictReader) -> None:
        saved.read_integers("last_buckets", self.sizes.shape, self.sizes - 1)
        saved.read_integers("past_entries", self.past_entries.shape, len(self.totals) - 1)
        super().load_state_dict(saved)


class Lookup(ChangeForecaster):
    """Forecasts the mean change that followed the same two buckets.

    A fine table suits a clean series and stays empty on a noisy one, so it also keeps coarser
    tables, and forecasts from the one with the lowest recent error.
    """

    _params_class = LookupParams

    def _create_state(self) -> _Tables:
        return _Tables(self.params)

    def _write_changes(self, values: np.ndarray, changes: np.ndarray) -> None:
        _run_lookup(self._state, values, self._row_count, changes)


@entry_point
def _run_lookup(tables: _Tables, values: np.ndarray, first_row: int, changes: np.ndarray) -> None:
    for t, value in enumerate(values):
        ring_index = (first_row + t) % len(tables.past_values)
        change = value - tables.past_values[ring_index]
        tables.past_values[ring_index] = value
        if math.isnan(value):
            continue
        start, best_loss = 0, math.inf
        for table, size in enumerate(tables.sizes):
            if not math.isnan(change):
                error = abs(change - tables.past_changes[ring_index, table])
                tables.losses[table] = tables.losses[table] * _LOSS_RETENTION + error
                tables.totals[tables.past_entries[ring_index, table]] += change
                tables.counts[tables.past_entries[ring_index, table]] += 1
            bucket, _ = find_bucket(value, 0.0, 1.0, size)
            entry = start + tables.last_buckets[table] * size + bucket
            mean = tables.totals[entry] / max(tables.counts[entry], 1)
            tables.last_buckets[table] = bucket
            tables.past_entries[ring_index, table] = entry
            tables.past_changes[ring_index, table] = mean
            if tables.counts[entry] and tables.losses[table] < best_loss:
                changes[t], best_loss = mean, tables.losses[table]
            start += size * size
