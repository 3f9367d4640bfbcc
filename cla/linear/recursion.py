"""A one-step seasonal autoregression, applied recursively to forecast a path of all horizons.

It models the dependence of each step on the previous one, which the fits that several horizons
share cannot.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, Int64s, State
from cla.linear.least_squares import add_example, dot_product, is_refit_due, solve_ridge
from cla.linear.running_stats import flush_to_zero, update_moving_average
from cla.params import Params

_MAX_HORIZON = 1000
_RIDGE_ROWS, _MEMORY_ROWS = 10.0, 2000
_ERROR_RATE = 0.005


class RecursiveForecaster(State):
    """A regression of the next change on earlier changes, and on the change over each season.

    Attributes:
        n_rows: The number of rows added, including those imputed for gaps.
        periods: The seasons' periods, ascending.
        past: A ring buffer by row, whose length is a power of two. The path follows the last row.
        error: Its recent mean absolute error.
        change: The same for the last-value forecast.
        minimum: The smallest value so far. The path is clipped near it and `maximum`, in case the
            fit is unstable.
    """

    _saved_fields = (
        *("n_rows", "n_examples", "last_slot", "error", "change", "minimum", "maximum"),
        *("past", "sums", "weights"),
    )
    _stored_names: ClassVar = {"minimum": "lowest", "maximum": "highest"}

    n_steps: int
    is_squared: bool
    ridge: float
    periods: Int64s
    lags: Int64s
    n_rows: int
    n_examples: int
    last_slot: int
    error: float
    change: float
    minimum: float
    maximum: float
    past: Float64s
    terms: Float64s
    penalties: Float64s
    priors: Float64s
    weights: Float64s
    sums: Float64Table
    system: Float64Table

    def __init__(self, params: Params, periods: Sequence[int]) -> None:
        is_enabled = len(params.horizons) > 1 and params.max_horizon <= _MAX_HORIZON
        self.n_steps = params.max_horizon if is_enabled else 0
        self.is_squared = params.linear_loss == "squared"
        self.ridge = _RIDGE_ROWS * params.linear_ridge
        lags = {1, 2, 3, *(n * periods[0] for n in range(1, 7))}
        for period in periods:
            lags |= {period - 1, period, period + 1, 2 * period}
        self.periods, self.lags = np.array(periods), np.array(sorted(lags - {0}))
        min_length = max(lags) + self.n_steps + 2 if is_enabled else 0
        self.past = np.zeros(2 ** min_length.bit_length())
        n_terms = len(self.lags) + len(periods) + 1
        self.terms, self.penalties = np.ones(n_terms), np.ones(n_terms)
        self.weights, self.priors = np.zeros(n_terms), np.zeros(n_terms)
        self.sums, self.system = (np.zeros((n_terms, n_terms + 1)) for _ in range(2))


@kernel
def extend_path(recursion: RecursiveForecaster, value: float, slot: int) -> None:
    """Adds a row, whose `slot` is in the longest season, and computes the path that follows it."""
    n_skipped = max((slot - recursion.last_slot) % recursion.periods[-1] - 1, 0)
    if not recursion.n_rows:
        recursion.minimum = recursion.maximum = value
        for i in range(len(recursion.past)):
            recursion.past[i] = value
    elif n_skipped:
        _extrapolate_rows(recursion, n_skipped)
        recursion.n_rows += n_skipped
    elif recursion.n_rows > recursion.periods[0]:
        _learn_change(recursion, value - _get_value(recursion, recursion.n_rows - 1))
    recursion.minimum = min(recursion.minimum, value)
    recursion.maximum = max(recursion.maximum, value)
    recursion.past[recursion.n_rows & len(recursion.past) - 1] = value
    recursion.n_rows += 1
    recursion.last_slot = slot
    if recursion.n_rows == recursion.periods[0]:  # Backfill the history with the first cycle.
        for row in range(recursion.n_rows, len(recursion.past)):
            recursion.past[row] = recursion.past[(row - len(recursion.past)) % recursion.n_rows]
    _extrapolate_rows(recursion, recursion.n_steps)


@inline_kernel
def read_path(recursion: RecursiveForecaster, horizon: int) -> float:
    """Returns the latest forecast for `horizon`."""
    return _get_value(recursion, recursion.n_rows + horizon - 1)


@inline_kernel
def _learn_change(recursion: RecursiveForecaster, change: float) -> None:
    recursion.n_examples += 1
    error = abs(change - _forecast_change(recursion, recursion.n_rows))
    recursion.error = update_moving_average(
        recursion.error, error, recursion.n_examples, _ERROR_RATE
    )
    recursion.change = update_moving_average(
        recursion.change, abs(change), recursion.n_examples, _ERROR_RATE
    )
    weight = (
        1.0
        if recursion.is_squared
        else 1 / max(error, recursion.error, 0.01 / recursion.n_examples)
    )
    add_example(recursion.sums, recursion.terms, change, weight, 1 - 1 / _MEMORY_ROWS)
    if is_refit_due(recursion.n_examples, 1):
        unexplained = recursion.error / recursion.change if recursion.change else 1.0
        ridge = (
            recursion.ridge * unexplained * unexplained / min(recursion.n_examples, _MEMORY_ROWS)
        )
        solve_ridge(
            recursion.sums,
            recursion.penalties,
            ridge,
            recursion.priors,
            recursion.weights,
            recursion.system,
        )


@kernel
def _extrapolate_rows(recursion: RecursiveForecaster, n_steps: int) -> None:
    margin = recursion.maximum - recursion.minimum
    for row in range(recursion.n_rows, recursion.n_rows + n_steps):
        value = _get_value(recursion, row - 1) + _forecast_change(recursion, row)
        value = min(max(value, recursion.minimum - margin), recursion.maximum + margin)
        recursion.past[row & len(recursion.past) - 1] = value


@kernel
def _forecast_change(recursion: RecursiveForecaster, row: int) -> float:
    terms, n_lags = recursion.terms, len(recursion.lags)
    for i, lag in enumerate(recursion.lags):
        terms[i] = flush_to_zero(
            _get_value(recursion, row - lag) - _get_value(recursion, row - lag - 1)
        )
    for i, period in enumerate(recursion.periods):
        terms[n_lags + i] = flush_to_zero(
            _get_value(recursion, row - 1) - _get_value(recursion, row - 1 - period)
        )
    return dot_product(recursion.weights, terms)


@inline_kernel
def _get_value(recursion: RecursiveForecaster, row: int) -> float:
    return recursion.past[row & len(recursion.past) - 1]
