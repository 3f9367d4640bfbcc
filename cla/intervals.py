"""Prediction intervals for any forecaster, from its recent errors at each horizon.

This is adaptive conformal inference by quantile tracking. A half-width is a factor times the recent
mean absolute error. Each miss raises the factor by as much as the expected run of hits lowers it,
so the long-run coverage is nominal for any error distribution. Until a series has a negative value,
errors are assumed to grow with the square root of the forecast, as for counts. On a short series,
`cla.short_history` widens the result.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from cla.jit.decorators import entry_point, inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, Int64s, State
from cla.rows import INTERVAL_LEVELS, to_forecast_table
from cla.short_history import (
    MAX_VALUES,
    ShortHistory,
    learn_first_error,
    learn_value,
    widen_interval,
)

_INITIAL_FACTORS = (1.6, 2.8)  # Slightly above those of a normal distribution.
_MIN_FACTOR, _MAX_FACTOR = 0.05, 50.0
_MAX_SCALES = 10.0
_LEVEL_RATE, _MIN_LEVEL = 0.005, 0.1
_MISS_RATES = tuple(1 - level / 100 for level in INTERVAL_LEVELS)


class Intervals(State):
    """Tracks a model's forecast errors, and computes the half-widths of each forecast.

    Attributes:
        rates: [step], the smoothing rate of `scales`.
        gains: [step], the learning rate of `factors`.
        n_errors: [step], the number of errors observed.
        scales: [step], the recent mean absolute error.
        factors: [step, level].
        pending: [target % the largest horizon, step, :], a forecast, its half-widths before any
            widening, and its unit.
        level: The slow moving average of the values. It is NaN once a value has been negative.
    """

    _saved_fields = ("n_rows", "level", "n_errors", "scales", "factors", "pending", "history")

    horizons: Int64s
    rates: Float64s
    gains: Float64s
    n_rows: int
    level: float
    n_errors: Float64s
    scales: Float64s
    factors: Float64Table
    pending: Annotated[np.ndarray, np.float64, 3]
    history: ShortHistory

    def __init__(self, horizons: Sequence[int]) -> None:
        self.horizons = np.array(horizons)
        # Errors less than a horizon apart are correlated, so each one gets less weight.
        self.rates = 1 / (30 + 4 * self.horizons)
        self.gains = 0.03 / np.sqrt(self.horizons)
        self.n_errors, self.scales = np.zeros(len(horizons)), np.zeros(len(horizons))
        self.factors = np.tile(_INITIAL_FACTORS, (len(horizons), 1))
        self.pending = np.full((horizons[-1], len(horizons), 2 + len(INTERVAL_LEVELS)), np.nan)
        self.history = ShortHistory(horizons[0])

    def compute_half_widths(self, values: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
        """Learns from the next rows, and returns their half-widths as float64[row, step, level].

        They are NaN until an error has been observed.
        """
        forecasts = np.array(to_forecast_table(forecasts), np.float64, order="C")
        widths = np.full((*forecasts.shape, len(INTERVAL_LEVELS)), np.nan)
        _process_rows(self, values.copy(), forecasts, widths)
        return widths


@entry_point
def _process_rows(
    intervals: Intervals, values: np.ndarray, forecasts: np.ndarray, widths: np.ndarray
) -> None:
    pending = intervals.pending
    for row, value in enumerate(values):
        if not math.isnan(value):
            rate = max(_LEVEL_RATE, 1 / (intervals.n_rows + 1))
            intervals.level += rate * (value - intervals.level) if value >= 0 else math.nan
        due, scale, scale_horizon = pending[intervals.n_rows % len(pending)], math.nan, 1
        first_error, first_unit = abs(value - due[0, 0]), due[0, -1]
        for step, horizon in enumerate(intervals.horizons):
            error, n_errors = abs(value - due[step, 0]), intervals.n_errors
            if math.isfinite(error):
                _learn_error(intervals, step, error, due[step])
            if n_errors[step]:
                scale, scale_horizon = intervals.scales[step] * (1 + 1 / n_errors[step]), horizon
            issued, factor = pending[(intervals.n_rows + horizon) % len(pending), step], 0.0
            issued[0] = math.nan if math.isnan(value) else forecasts[row, step]
            issued[-1] = _compute_unit(issued[0], intervals.level)
            # A step with no errors yet extrapolates a shorter horizon's scale, as for a random
            # walk.
            size = scale * issued[-1] * math.sqrt(horizon / scale_horizon)
            for level in range(len(INTERVAL_LEVELS)):
                factor = max(factor, intervals.factors[step, level])
                issued[1 + level] = widths[row, step, level] = factor * size
        if intervals.history.n_values < MAX_VALUES:
            _widen_row(intervals, value, first_error, first_unit, forecasts[row], widths[row])
        intervals.n_rows += 1


@kernel
def _widen_row(
    intervals: Intervals,
    value: float,
    first_error: float,
    first_unit: float,
    forecasts: np.ndarray,
    widths: np.ndarray,
) -> None:
    history, scale = intervals.history, intervals.scales[0]
    if math.isfinite(first_error):
        rate = max(intervals.rates[0], 1 / intervals.n_errors[0])
        error = min(first_error / first_unit, _MAX_SCALES * scale)
        learn_first_error(history, intervals.n_rows, value, error, first_unit, rate)
    learn_value(history, intervals.n_rows, value, intervals.level, scale)
    if not math.isnan(value):
        for step, horizon in enumerate(intervals.horizons):
            widen_interval(history, horizon, forecasts[step] - value, widths[step])


@inline_kernel
def _compute_unit(forecast: float, level: float) -> float:
    ratio = abs(forecast) / level
    return math.sqrt((ratio + _MIN_LEVEL) / (1 + _MIN_LEVEL)) if math.isfinite(ratio) else 1.0


@inline_kernel
def _learn_error(intervals: Intervals, step: int, error: float, due: np.ndarray) -> None:
    for level, miss_rate in enumerate(_MISS_RATES):
        if due[1 + level] > 0:
            gradient = ((error > due[1 + level]) - miss_rate) / math.sqrt(miss_rate)
            factor = intervals.factors[step, level] + intervals.gains[step] * gradient
            intervals.factors[step, level] = min(max(factor, _MIN_FACTOR), _MAX_FACTOR)
    intervals.n_errors[step] += 1
    error /= due[-1]
    scale, rate = intervals.scales[step], max(intervals.rates[step], 1 / intervals.n_errors[step])
    if scale and rate == intervals.rates[step]:  # One spike must not widen all later intervals.
        error = min(error, _MAX_SCALES * scale)
    intervals.scales[step] = scale + rate * (error - scale)
