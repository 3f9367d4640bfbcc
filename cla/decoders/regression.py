"""The regression decoder: the last value plus the mean of the cells' linear corrections."""

import math

import numpy as np

from cla.calibration import Calibration
from cla.decoders.lms import compute_nlms_step, update_weights
from cla.fields import VALUE
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, Float64Table, State, zeros
from cla.kernels.readout import Readout, get_cell_history, set_forecast
from cla.params import Params


class Regression(State):
    """Each cell's offset and slope, in units of the encoder's range.

    Attributes:
        weights: [cell, 2], the coefficients of 1 and of the value's distance from `middle`.
        past_values: [step % (horizon + 1)].
    """

    _saved_fields = ("weights", "past_values")

    column: int
    rate: float
    middle: float
    span: float
    weights: Float64Table
    past_values: Float64s

    def __init__(self, params: Params, calibration: Calibration, column: int) -> None:
        self.column = column
        self.rate = params.regression_rate
        self.span = calibration.high - calibration.low
        self.middle = calibration.low + self.span / 2
        self.weights = zeros((params.n_decoded_cells, 2), np.float64)
        self.past_values = zeros(params.horizons[column] + 1, np.float64)


@entry_point
def run_regression(regression: Regression, readout: Readout) -> None:
    """For each row, learns from the forecast that targeted it, and then forecasts."""
    horizon = readout.horizons[regression.column]
    for row in range(readout.n_rows):
        step, value = readout.first_step + row, readout.signals[row, VALUE]
        past_value = rotate_ring(regression.past_values, step, value)
        if math.isnan(value):
            continue
        origin_cells = get_cell_history(readout, step - horizon)
        cells = get_cell_history(readout, step)
        if len(origin_cells):
            terms = (1.0, (past_value - regression.middle) / regression.span)
            forecast = _compute_forecast(regression, origin_cells, past_value)
            error = (value - forecast) / regression.span
            change = compute_nlms_step(error, terms, regression.rate)
            for cell in origin_cells:
                update_weights(regression.weights[cell], terms, change)
        if len(cells):
            forecast = _compute_forecast(regression, cells, value)
            set_forecast(readout, row, regression.column, forecast)


@inline_kernel
def rotate_ring(ring: np.ndarray, step: int, value: float) -> float:
    """Stores `value` at `step` in a ring buffer, and returns the buffer's oldest value."""
    ring[step % len(ring)] = value
    return ring[(step + 1) % len(ring)]


@inline_kernel
def _compute_forecast(regression: Regression, cells: np.ndarray, value: float) -> float:
    offset = slope = 0.0
    for cell in cells:
        offset += regression.weights[cell, 0]
        slope += regression.weights[cell, 1]
    return value + (offset * regression.span + slope * (value - regression.middle)) / len(cells)
