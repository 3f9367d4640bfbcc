"""Baselines that repeat a cycle."""

import math

import numpy as np

import cla
from cla.calibration.seasons import Season, get_timestamps
from cla.jit.decorators import entry_point
from cla.jit.state import Float64s, Float64Table, State
from cla.linear.slots import Slots, advance_slot, compute_interquartile_mean, find_slot, push_front
from sweeps.models.naive.base import LastValue
from sweeps.models.naive.params import SeasonalParams


class _SeasonalState(State):
    """The latest values in each slot of one season."""

    _saved_fields = ("by_slot",)

    horizon: int
    slots: Slots
    by_slot: Float64Table
    scratch: Float64s

    def __init__(self, season: Season, horizon: int, n_cycles: int) -> None:
        self.horizon = horizon
        self.slots = Slots([season])
        self.by_slot = self.slots.make_table(n_cycles)
        self.scratch = np.zeros(n_cycles)


class Seasonal(LastValue):
    """Forecasts the last value seen in the target's slot of the cycle.

    A series without a cycle has a single slot, which makes this the last value.
    """

    _params_class = SeasonalParams
    _n_cycles = 1

    def _create_state(self) -> _SeasonalState:
        period = self.params.period or self.calibration.period or 1
        matching_seasons = (
            season for season in self.calibration.seasons if season.period == period
        )
        self._season = next(matching_seasons, Season(n_slots=period))
        return _SeasonalState(self._season, self.params.max_horizon, self._n_cycles)

    def _write_forecasts(self, rows: cla.Rows, forecasts: np.ndarray) -> None:
        if self._state.by_slot.size == 1:
            return
        timestamps = np.zeros(len(rows))
        if self._season.field != "period":
            timestamps[:] = get_timestamps(rows, self._season.field)
        _run_seasonal(self._state, rows.values.copy(), timestamps, self._row_count, forecasts)


class SeasonalMedian(Seasonal):
    """Forecasts the median of the target's slot in the last four cycles, or of four rows."""

    _n_cycles = 4


@entry_point
def _run_seasonal(
    state: _SeasonalState,
    values: np.ndarray,
    timestamps: np.ndarray,
    first_row: int,
    forecasts: np.ndarray,
) -> None:
    for t in range(len(values)):
        if not math.isnan(values[t]):
            slot = find_slot(state.slots, 0, first_row + t, timestamps[t])
            target_slot = advance_slot(state.slots, 0, slot, state.horizon)
            push_front(state.by_slot[slot], values[t])
            forecasts[t] = compute_interquartile_mean(state.by_slot[target_slot], state.scratch)
