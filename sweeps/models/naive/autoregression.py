"""The autoregressive baseline."""

import math

import numpy as np

from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, Float64Table, State
from cla.linear.least_squares import add_example, dot_product, is_refit_due, solve_ridge
from cla.linear.slots import push_front
from sweeps.models.naive.base import ChangeForecaster
from sweeps.models.naive.params import AutoregressionParams

_CONSTANT, _VALUE, _CHANGES = range(3)
_RIDGE_ROWS = 2.0
_WINDOW_ROWS = 2000
_ERROR_DECAY = 0.02


class _RegressionState(State):
    """A regression of the next change on a constant, the value and the changes before it.

    Attributes:
        squared_errors: An exponentially decaying sum, as is `squared_changes`.
        terms: The regressors of the last row that had a value.
        past_terms: [row % horizon, term], with NaN for a missing value.
        sums: The normal equations; `system` is scratch for solving them.
    """

    _saved_fields = (
        "n_examples",
        "squared_errors",
        "squared_changes",
        "terms",
        "past_terms",
        "weights",
        "sums",
    )

    n_examples: int
    squared_errors: float
    squared_changes: float
    terms: Float64s
    past_terms: Float64Table
    penalties: Float64s
    priors: Float64s
    weights: Float64s
    sums: Float64Table
    system: Float64Table

    def __init__(self, params: AutoregressionParams) -> None:
        n_terms = params.lags + 1
        self.terms, self.weights = np.zeros(n_terms), np.zeros(n_terms)
        self.past_terms = np.full((params.max_horizon, n_terms), np.nan)
        self.penalties = np.arange(1.0, n_terms + 1)
        self.priors = np.zeros(len(self.penalties))
        self.sums, self.system = (np.zeros((n_terms, n_terms + 1)) for _ in range(2))


class Autoregression(ChangeForecaster):
    """Least squares over about the last 2,000 rows, fitted directly for the horizon.

    The ridge penalty decays with the row count, so a short series gets about the last value.
    """

    _params_class = AutoregressionParams

    def _create_state(self) -> _RegressionState:
        return _RegressionState(self.params)

    def _write_changes(self, values: np.ndarray, changes: np.ndarray) -> None:
        _run_autoregression(self._state, values - 0.5, self._row_count, changes)


@entry_point
def _run_autoregression(
    state: _RegressionState, values: np.ndarray, first_row: int, changes: np.ndarray
) -> None:
    terms = state.terms
    for t, value in enumerate(values):
        past_terms = state.past_terms[(first_row + t) % len(state.past_terms)]
        if math.isnan(value):
            past_terms[_VALUE] = math.nan
            continue
        if not math.isnan(past_terms[_VALUE]):
            _learn_example(state, past_terms, value - past_terms[_VALUE])
        if terms[_CONSTANT]:
            push_front(terms[_CHANGES:], value - terms[_VALUE])
        terms[_CONSTANT], terms[_VALUE] = 1.0, value
        for i in range(len(terms)):
            past_terms[i] = terms[i]
        if state.n_examples:
            changes[t] = dot_product(state.weights, terms)


@inline_kernel
def _learn_example(state: _RegressionState, terms: np.ndarray, change: float) -> None:
    error = change - dot_product(state.weights, terms)
    state.n_examples += 1
    state.squared_errors += error * error - _ERROR_DECAY * state.squared_errors
    state.squared_changes += change * change - _ERROR_DECAY * state.squared_changes
    add_example(state.sums, terms, change, 1.0, 1 - 1 / _WINDOW_ROWS)
    if is_refit_due(state.n_examples, 1):
        # Less noise needs less shrinkage, so that an exact recurrence is found exactly.
        noise = min(state.squared_errors / (state.squared_changes or 1.0), 1.0)
        ridge = _RIDGE_ROWS * noise / min(state.n_examples, _WINDOW_ROWS)
        solve_ridge(state.sums, state.penalties, ridge, state.priors, state.weights, state.system)
