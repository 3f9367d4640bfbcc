"""The season signal: the distance of the latest rows from the most similar earlier cycle."""

import math
from typing import ClassVar

import numpy as np

from cla.jit.decorators import kernel
from cla.jit.state import Float64s, Float64Table, State, zeros

_N_CYCLES = 14  # Two of each weekday.
_RATE = 1 / 6


class Cycles(State):
    """The last cycles of a season.

    Attributes:
        values: [slot, cycle % (_N_CYCLES + 1)], NaN until a value is stored.
        differences: [lag - 1], the running mean of a value minus the value `lag` cycles before.
        distance: The running mean of the smallest absolute entry of `differences`.
        max_deviation: The largest distance of a value from the nearest earlier value in its slot,
            over `n_deviations` values.
        excess: The amount by which the latest such distance exceeded twice `max_deviation`.
    """

    _saved_fields = ("values", "differences", "distance", "max_deviation", "n_deviations")
    _stored_names: ClassVar = {"max_deviation": "largest_miss", "n_deviations": "n_misses"}

    values: Float64Table
    differences: Float64s
    distance: float
    max_deviation: float
    n_deviations: int
    excess: float

    def __init__(self, n_slots: int) -> None:
        self.values = np.full((n_slots, _N_CYCLES + 1), np.nan)
        self.differences = zeros(_N_CYCLES, np.float64)


@kernel
def measure_cycle(cycles: Cycles, slot: int, value: float) -> float:
    """Adds a row, and returns `cycles.distance`, or NaN if `slot` has no earlier value."""
    n_slots, n_kept = cycles.values.shape
    cycles.excess = 0.0
    if not n_slots:
        return math.nan
    slot_values, cycle = cycles.values[slot % n_slots], slot // n_slots % n_kept
    nearest, deviation, n_present = math.inf, math.inf, 0
    for lag in range(1, n_kept):
        difference = value - slot_values[cycle - lag]  # A negative index wraps around.
        if not math.isnan(difference):
            cycles.differences[lag - 1] += _RATE * (difference - cycles.differences[lag - 1])
            nearest = min(nearest, abs(cycles.differences[lag - 1]))
            deviation, n_present = min(deviation, abs(difference)), n_present + 1
    slot_values[cycle] = value
    if not n_present:
        return math.nan
    if 2 * n_present > _N_CYCLES:  # With fewer cycles, a deviation may be the first weekend.
        cycles.excess = max(deviation - 2 * cycles.max_deviation, 0.0) * (
            cycles.n_deviations >= n_slots
        )
        cycles.max_deviation, cycles.n_deviations = (
            max(cycles.max_deviation, deviation),
            cycles.n_deviations + 1,
        )
    cycles.distance += _RATE * (nearest - cycles.distance)
    return cycles.distance
