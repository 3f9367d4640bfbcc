"""Widens prediction intervals while a series is too short to calibrate them on its own errors.

Errors `horizon` rows ahead arrive late, and only one in `horizon` is independent. Two quantities
that are available sooner replace them: the latest errors of the first step, and the volatility of
the series if it behaves as a random walk. Both corrections end after `MAX_VALUES` values.
"""

import math

import numpy as np

from cla.io.state_dict import StateDictReader
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, State

MAX_VALUES = 500
# The random walk's interval has no weight from this many errors per row of the horizon.
_MAX_INDEPENDENT_ERRORS = 30
_RECENT_RATE, _CHANGE_RATE = 0.1, 0.005
# A relative change is over the value plus this fraction of the level, which keeps it finite at 0.
_LEVEL_FRACTION = 0.1
# The evidence for a random walk rises from 0 to 1 over each of these ranges: the model's error over
# that of the last value, and the autocorrelation of the changes, which is -0.5 for a noisy trend.
_ERROR_RATIOS, _AUTOCORRELATIONS = (0.8, 0.9), (-0.4, -0.25)
_NORMAL_QUANTILES = (1.2816, 1.96)  # For `cla.rows.LEVELS`.

_ABSOLUTE, _RELATIVE = range(2)
_LATEST, _MEAN, _MEAN_SQUARE, _MEAN_PRODUCT, _N_MOMENTS = range(5)


class ShortHistory(State):
    """Statistics of the first `MAX_VALUES` values of a series.

    Attributes:
        n_values: How many values it has read; `n_changes` of them followed another value.
        last_value: That of the previous row, or NaN.
        origins: [row % the first horizon], the values that pending forecasts were made from.
        recent_error: The first step's mean error over about 10 rows.
        baseline_error: The mean error of repeating the last value, at the first step.
        moments: [absolute or relative, moment] of the changes from row to row.
        error_factor: The latest row's factor for all half-widths, at least 1.
        walk_weight: Its evidence for a random walk, from 0 to 1.
        walk_variance: Its variance of the change to the next row.
    """

    _saved_fields = (
        *("n_values", "n_changes", "last_value", "origins"),
        *("recent_error", "baseline_error", "moments"),
    )

    n_values: int
    n_changes: int
    last_value: float
    origins: Float64s
    recent_error: float
    baseline_error: float
    moments: Float64Table
    error_factor: float
    walk_weight: float
    walk_variance: float

    def __init__(self, first_horizon: int) -> None:
        self.last_value, self.origins = math.nan, np.full(first_horizon, np.nan)
        self.moments = np.zeros((2, _N_MOMENTS))

    def load_state_dict(self, saved: StateDictReader) -> None:
        """Restores the statistics. Format 2 has none, so its intervals are never widened."""
        if "n_values" in saved:
            super().load_state_dict(saved)
        else:
            self.n_values = MAX_VALUES


@inline_kernel
def learn_first_error(
    history: ShortHistory, row: int, value: float, error: float, unit: float, rate: float
) -> None:
    """Learns the first step's `error` at `row`, which is in `unit`s. `rate` is its scale's."""
    baseline_error = abs(value - history.origins[row % len(history.origins)])
    history.baseline_error += rate * (baseline_error / unit - history.baseline_error)
    history.recent_error += max(rate, _RECENT_RATE) * (error - history.recent_error)


@kernel
def learn_value(history: ShortHistory, row: int, value: float, level: float, scale: float) -> None:
    """Learns the value of `row`, and sets what `widen_interval` uses for its forecasts.

    `level` is the values' slow mean, NaN once one has been negative. `scale` is the first step's
    mean error.
    """
    change, last_value = value - history.last_value, history.last_value
    history.origins[row % len(history.origins)] = history.last_value = value
    if not math.isnan(value):
        history.n_values += 1
    if math.isfinite(change):
        history.n_changes += 1
        rate = max(_CHANGE_RATE, 1 / history.n_changes)
        _add_change(history.moments[_ABSOLUTE], change, rate)
        if level > 0:
            relative_change = change / (last_value + _LEVEL_FRACTION * level)
            _add_change(history.moments[_RELATIVE], relative_change, rate)
    moments = history.moments[_RELATIVE if level > 0 else _ABSOLUTE]
    unit = value + _LEVEL_FRACTION * level if level > 0 else 1.0
    history.walk_variance = moments[_MEAN_SQUARE] * unit * unit
    drift_square = moments[_MEAN] * moments[_MEAN]
    autocorrelation = (moments[_MEAN_PRODUCT] - drift_square) / (
        moments[_MEAN_SQUARE] - drift_square
    )
    weight = _interpolate_weight(history.n_values, (MAX_VALUES, MAX_VALUES / 2))
    history.walk_weight = (
        weight
        * _interpolate_weight(scale / history.baseline_error, _ERROR_RATIOS)
        * _interpolate_weight(autocorrelation, _AUTOCORRELATIONS)
    )
    excess = history.recent_error / scale - 1
    history.error_factor = 1 + weight * excess if excess > 0 else 1.0


@kernel
def widen_interval(
    history: ShortHistory, horizon: int, forecast_change: float, half_widths: np.ndarray
) -> None:
    """Widens one forecast's `half_widths` in place, given its change from the last value."""
    n_independent = history.n_changes / horizon
    weight = history.walk_weight * _interpolate_weight(
        n_independent, (_MAX_INDEPENDENT_ERRORS, _MAX_INDEPENDENT_ERRORS / 2)
    )
    # The error if the series is a random walk whose drift was estimated from its changes so far.
    deviation = math.sqrt(
        history.walk_variance * horizon * (1 + 1 / n_independent)
        + forecast_change * forecast_change
    )
    for i, quantile in enumerate(_NORMAL_QUANTILES):
        half_widths[i] *= history.error_factor
        shortfall = quantile * deviation - half_widths[i]
        if 0 < shortfall < math.inf:
            half_widths[i] += weight * shortfall


@inline_kernel
def _add_change(moments: np.ndarray, change: float, rate: float) -> None:
    moments[_MEAN] += rate * (change - moments[_MEAN])
    moments[_MEAN_SQUARE] += rate * (change * change - moments[_MEAN_SQUARE])
    moments[_MEAN_PRODUCT] += rate * (change * moments[_LATEST] - moments[_MEAN_PRODUCT])
    moments[_LATEST] = change


@inline_kernel
def _interpolate_weight(value: float, bounds: tuple[float, float]) -> float:
    """Returns 0 up to the first of `bounds` and for NaN, 1 from the second, and linear between."""
    fraction = (value - bounds[0]) / (bounds[1] - bounds[0])
    return min(fraction, 1.0) if fraction > 0 else 0.0
