"""The range and flat signals, from running statistics of single values."""

import math
from typing import ClassVar

from cla.jit.decorators import inline_kernel
from cla.jit.state import State

AVERAGING_ROWS = 3000
"""The number of rows that running means span."""
_MAX_DEVIATIONS = 20  # Caps an outlier's contribution to the variance, in standard deviations.
_FLAT_STEP_RATIO = 0.02
_DRIFT_ROWS = 100  # A value may exceed the range by this many rows of the mean drift.


class Levels(State):
    """Running statistics of the values.

    Attributes:
        position: The position of the last value.
        step: The absolute change per row that led to the last value.
        drift: The mean growth of the range per row.
        mean_step: The mean of the steps that were not flat.
        n_flat: The number of consecutive values that have barely changed.
        max_flat: The length of the longest earlier run of such values.
    """

    _saved_fields = (
        *("n_values", "position", "value", "mean", "variance", "low", "high", "drift"),
        *("step", "largest_step", "mean_step", "n_flat", "max_flat"),
    )
    _stored_names: ClassVar = {
        "mean_step": "usual_step",
        "n_flat": "n_still",
        "max_flat": "most_still",
    }

    n_values: int
    position: int
    value: float
    mean: float
    variance: float
    low: float
    high: float
    drift: float
    step: float
    largest_step: float
    mean_step: float
    n_flat: int
    max_flat: int


@inline_kernel
def measure_range(levels: Levels, position: int, value: float, warm_up: int) -> float:
    """Adds a row, and returns the amount by which its value or step exceeds all earlier ones."""
    if not levels.n_values:
        levels.value = levels.mean = levels.low = levels.high = value
    # A larger change is plausible across a gap, so distances are per row.
    n_steps = max(position - levels.position, 1)
    excess = max(value - levels.high, levels.low - value, 0.0) / n_steps
    levels.step = abs(value - levels.value) / n_steps
    distance = max(
        excess - _DRIFT_ROWS * levels.drift, levels.step - 1.5 * levels.largest_step, 0.0
    )
    levels.low, levels.high = min(levels.low, value), max(levels.high, value)
    levels.largest_step = max(levels.largest_step, levels.step)
    levels.position, levels.value = position, value
    levels.n_values += 1
    rate, deviation = 1 / min(levels.n_values, AVERAGING_ROWS), value - levels.mean
    if 2 * levels.n_values > warm_up:
        levels.drift += rate * (min(excess, math.sqrt(levels.variance) / 4) - levels.drift)
    if levels.n_values > warm_up and levels.variance:
        limit = _MAX_DEVIATIONS * math.sqrt(levels.variance)
        deviation = min(max(deviation, -limit), limit)
    levels.mean += rate * deviation
    levels.variance += rate * (deviation * deviation - levels.variance)
    return distance


@inline_kernel
def measure_flatness(levels: Levels, warm_up: int) -> float:
    """Updates the flat run, and returns its length divided by `4 * max_flat + 12`."""
    if levels.step > _FLAT_STEP_RATIO * levels.mean_step:
        levels.max_flat, levels.n_flat = max(levels.max_flat, levels.n_flat), 0
        levels.mean_step += (levels.step - levels.mean_step) / min(levels.n_values, AVERAGING_ROWS)
    else:
        levels.n_flat += 1
    started_in_warm_up = 2 * (levels.n_values - levels.n_flat) < warm_up
    return 0.0 if started_in_warm_up else levels.n_flat / (4 * levels.max_flat + 12)
