"""Adds prediction intervals to forecasts, and extrapolates both over rows without a value."""

import math
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from cla.intervals import Intervals
from cla.io.archives import read_archive, write_archive
from cla.io.state_dict import StateDictReader, flatten_dict
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, Float64Table, State
from cla.rows import INTERVAL_LEVELS, to_forecast_table

BOUNDS = tuple(f"{end}_{level}" for level in INTERVAL_LEVELS for end in ("low", "high"))
_KIND = "saved intervals"


class ForecastIntervalState(State):
    """A row without a value gets the forecast from the last row with one, at a longer horizon.

    Beyond the model's horizons, that forecast changes as the series did in its latest cycle.

    Attributes:
        n_blank: Rows since the last value.
        last: [step, :], the forecasts from that value, each with its half-widths.
        cycle: [row % period], the latest values.
    """

    _saved_fields = ("n_rows", "n_blank", "has_been_negative", "last", "cycle", "intervals")

    n_rows: int
    n_blank: int
    has_been_negative: bool
    last: Float64Table
    cycle: Float64s
    intervals: Intervals

    def __init__(self, horizons: Sequence[int], period: int | None) -> None:
        self.intervals = Intervals(horizons)
        self.last = np.full((len(horizons), 1 + len(INTERVAL_LEVELS)), np.nan)
        self.cycle = np.full(period or 1, np.nan)

    def process_rows(self, values: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
        """Returns float64[row, step, :] for the next rows: the forecast, and then its `BOUNDS`."""
        widths = self.intervals.compute_half_widths(values, forecasts)
        table = np.concatenate([to_forecast_table(forecasts)[..., None], widths], axis=2)
        _fill_blank_rows(self, values.copy(), table := np.ascontiguousarray(table))
        may_be_negative = np.logical_or.accumulate(values < 0) | self.has_been_negative
        self.has_been_negative |= bool((values < 0).any())
        return _add_bounds(table, may_be_negative)

    def get_last_forecasts(self) -> np.ndarray:
        """Returns what `process_rows` returned for the last row that had a value."""
        return _add_bounds(self.last[None], np.array([self.has_been_negative]))

    def save(self, file: BinaryIO) -> None:
        """Writes the learned state."""
        write_archive(file, _KIND, {}, flatten_dict(self.get_state_dict()))

    def load(self, file: BinaryIO) -> None:
        """Reads what `save` wrote."""
        with read_archive(file, _KIND) as archive:
            self.load_state_dict(StateDictReader(archive.arrays))


def _add_bounds(table: np.ndarray, may_be_negative: np.ndarray) -> np.ndarray:
    forecasts, widths = table[..., :1], table[..., 1:]
    result = np.repeat(forecasts, 1 + len(BOUNDS), axis=2)
    floors = np.where(may_be_negative[:, None, None], -np.inf, np.minimum(forecasts, 0))
    result[..., 1::2] = np.maximum(forecasts - widths, floors)
    result[..., 2::2] = forecasts + widths
    return result


@entry_point
def _fill_blank_rows(state: ForecastIntervalState, values: np.ndarray, table: np.ndarray) -> None:
    for row, value in enumerate(values):
        if math.isnan(value):
            state.n_blank += 1
            _extrapolate_forecasts(state, table[row])
        else:
            state.n_blank, state.cycle[state.n_rows % len(state.cycle)] = 0, value
            for step in range(len(state.last)):
                for i in range(state.last.shape[1]):
                    state.last[step, i] = table[row, step, i]
        state.n_rows += 1


@inline_kernel
def _extrapolate_forecasts(state: ForecastIntervalState, row: np.ndarray) -> None:
    horizons, cycle, origin = state.intervals.horizons, state.cycle, state.n_rows - state.n_blank
    nearest = 0
    for step, horizon in enumerate(horizons):
        while nearest + 1 < len(horizons) and horizons[nearest + 1] <= horizon + state.n_blank:
            nearest += 1
        last, base = state.last[nearest], horizons[nearest]
        distance = horizon + state.n_blank
        change = cycle[(origin + distance) % len(cycle)] - cycle[(origin + base) % len(cycle)]
        if not math.isnan(last[0]):
            row[step, 0] = last[0] if math.isnan(change) else last[0] + change
        for i in range(1, len(last)):
            row[step, i] = last[i] * math.sqrt(distance / base)
