"""Running statistics of one quantity: its moving averages and its latest changes."""

import numpy as np

from cla.jit.decorators import inline_kernel, kernel
from cla.kernels.arithmetic import median_of_three
from cla.linear.slots import push_front

# The statistics are one row of floats: these scalars, then the changes, newest first.
COUNT, RAW, FILTERED, SPREAD, DRIFT, FAST, MEDIUM, SLOW, CHANGES = range(9)

_RATES = (0.25, 0.04, 0.005)
_DRIFT_RATE = 0.1
_SPREAD_RATE = 0.01
_SPIKE_SPREADS = 10.0
_MIN_ROWS_FOR_SPIKES = 8


@kernel
def update_stats(stats: np.ndarray, raw: float, skips_spikes: bool) -> float:
    """Adds the value `raw` to `stats`, and returns the filtered value.

    With `skips_spikes`, a large jump is accepted only once it has lasted for another row.
    """
    if stats[COUNT] == 0:
        stats[FILTERED] = raw
    stats[COUNT] += 1
    count, previous = stats[COUNT], stats[FILTERED]
    filtered, jump, limit = raw, abs(raw - previous), _SPIKE_SPREADS * stats[SPREAD]
    if skips_spikes and count > _MIN_ROWS_FOR_SPIKES and jump > limit:
        filtered = median_of_three(previous, stats[RAW], raw)
        jump = limit or jump
    stats[RAW], stats[FILTERED] = raw, filtered
    push_front(stats[CHANGES:], filtered - previous)
    stats[SPREAD] = update_moving_average(stats[SPREAD], jump, count, _SPREAD_RATE)
    stats[DRIFT] = update_moving_average(stats[DRIFT], filtered - previous, count, _DRIFT_RATE)
    for level in range(len(_RATES)):
        stats[FAST + level] = update_moving_average(
            stats[FAST + level], filtered, count, _RATES[level]
        )
    return filtered


@inline_kernel
def update_moving_average(average: float, value: float, count: float, rate: float) -> float:
    """Returns `average` updated with its `count`th value, at a rate of max(rate, 1 / count)."""
    return flush_to_zero(average + (value - average) * max(rate, 1 / count))


@inline_kernel
def flush_to_zero(value: float) -> float:
    """Returns 0 for NaN, rounding error (which would be fitted) and subnormals (which are slow)."""
    return value if abs(value) > 1e-13 else 0.0
