"""The local decoder: each cell fits its own line, and cells with lower error get more weight.

A cell is active for a narrow range of values in one context, where a smooth series is nearly
linear. The cells' fits are independent, so a forecast is robust to bursts and to changes of
columns, which disturb the regression decoder's shared fit. On noisy series the shared fit is more
accurate.
"""

import math

import numpy as np

from cla.calibration import Calibration
from cla.decoders.lms import compute_nlms_step, update_weights
from cla.decoders.regression import rotate_ring
from cla.fields import VALUE
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, Float64Table, State, zeros
from cla.kernels.readout import Readout, get_cell_history, set_forecast
from cla.params import Params

_COUNT, _CENTRE, _OFFSET, _SLOPE, _ERROR = range(5)
_ERROR_RATE = 0.1
_MIN_ERROR = 1e-9


class LocalLines(State):
    """Each cell's line, in units of the encoder's range.

    Attributes:
        scale: Converts a distance from a cell's centre to units of two buckets.
        max_distance: The limit of that distance. Beyond it a line is flat, since no column's
            receptive field extends that far.
        lines: [cell, :], its row count, its first value (the centre), its offset, its slope and its
            recent absolute error.
        past_values: [step % (horizon + 1)].
    """

    _saved_fields = ("lines", "past_values")

    column: int
    rate: float
    middle: float
    span: float
    scale: float
    max_distance: float
    lines: Float64Table
    past_values: Float64s

    def __init__(self, params: Params, calibration: Calibration, column: int) -> None:
        self.column = column
        self.span = calibration.high - calibration.low
        self.middle = calibration.low + self.span / 2
        self.rate = params.regression_rate
        self.scale = (params.resolutions["value"] - 1) / 2
        self.max_distance = float(params.chunk_length)
        self.lines = zeros((params.n_decoded_cells, 5), np.float64)
        self.past_values = zeros(params.horizons[column] + 1, np.float64)


@entry_point
def run_local_decoder(local: LocalLines, readout: Readout) -> None:
    """For each row, learns from the forecast that targeted it, and then forecasts."""
    horizon = readout.horizons[local.column]
    for row in range(readout.n_rows):
        step, value = readout.first_step + row, readout.signals[row, VALUE]
        past_value = rotate_ring(local.past_values, step, value)
        if not math.isnan(value):
            origin_cells, change = get_cell_history(readout, step - horizon), value - past_value
            _fit_lines(
                local, origin_cells, (past_value - local.middle) / local.span, change / local.span
            )
            change = _average_lines(
                local, get_cell_history(readout, step), (value - local.middle) / local.span
            )
            set_forecast(readout, row, local.column, value + local.span * change)


@inline_kernel
def _fit_lines(local: LocalLines, cells: np.ndarray, position: float, change: float) -> None:
    """Updates the line of each of `cells` towards the observed `change`, by normalised LMS."""
    for cell in cells:
        line = local.lines[cell]
        if not line[_COUNT]:
            line[_CENTRE] = position
        line[_COUNT] += 1
        distance = _compute_distance(local, line, position)
        error = change - line[_OFFSET] - line[_SLOPE] * distance
        # A cell with few rows uses the arithmetic mean, so its initial zeros cause no bias.
        line[_ERROR] += max(_ERROR_RATE, 1 / line[_COUNT]) * (abs(error) - line[_ERROR])
        rate, terms = max(local.rate, 1 / line[_COUNT]), (1.0, distance)
        update_weights(line[_OFFSET:], terms, compute_nlms_step(error, terms, rate))


@inline_kernel
def _average_lines(local: LocalLines, cells: np.ndarray, position: float) -> float:
    """Returns the cells' mean change, each weighted by its recent error to the power of -4."""
    total = total_weight = 0.0
    for cell in cells:
        line = local.lines[cell]
        if line[_COUNT]:
            error = line[_ERROR] + _MIN_ERROR
            weight = 1 / ((error * error) * (error * error))
            distance = _compute_distance(local, line, position)
            total += weight * (line[_OFFSET] + line[_SLOPE] * distance)
            total_weight += weight
    return total / total_weight if total_weight else math.nan


@inline_kernel
def _compute_distance(local: LocalLines, line: np.ndarray, position: float) -> float:
    distance = (position - line[_CENTRE]) * local.scale
    return min(max(distance, -local.max_distance), local.max_distance)
