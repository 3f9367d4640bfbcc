"""Maps rows to the slots of seasons, and stores the latest values of each slot."""

import math
from collections.abc import Sequence

import numpy as np

from cla.calibration.seasons import Season
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Int64s, State


class Slots(State):
    """The slots of several seasons, numbered consecutively. `Season` documents the other arrays.

    Attributes:
        first_slots: [season + 1], the season's first index in `open_numbers` and per-slot tables.
        open_numbers: [slot], its index among its season's open slots.
    """

    uses_timestamps: Int64s
    origins: Float64s
    slot_lengths: Float64s
    periods: Int64s
    first_slots: Int64s
    open_numbers: Int64s

    def __init__(self, seasons: Sequence[Season]) -> None:
        self.uses_timestamps = np.array([season.field != "period" for season in seasons], np.int64)
        self.origins = np.array([season.origin for season in seasons], np.float64)
        self.slot_lengths = np.array([season.slot_length for season in seasons], np.float64)
        self.periods = np.array([season.period for season in seasons], np.int64)
        self.first_slots = np.cumsum([0, *(season.n_slots for season in seasons)])
        self.open_numbers = np.concatenate([season.number_open_slots() for season in seasons])

    def make_table(self, n_cycles: int) -> np.ndarray:
        """Returns a NaN-filled table for each slot's latest `n_cycles` values, newest first."""
        return np.full((len(self.open_numbers), n_cycles), np.nan)


@inline_kernel
def find_slot(slots: Slots, season: int, row: int, timestamp: float) -> int:
    """Returns the slot of a row."""
    first, stop = slots.first_slots[season], slots.first_slots[season + 1]
    reading = (timestamp if slots.uses_timestamps[season] else row) - slots.origins[season]
    slot_number = math.floor(reading / slots.slot_lengths[season] + 0.5)
    return first + slots.open_numbers[first + slot_number % (stop - first)]


@inline_kernel
def advance_slot(slots: Slots, season: int, slot: int, n_rows: int) -> int:
    """Returns the slot `n_rows` rows after `slot`."""
    first = slots.first_slots[season]
    return first + (slot - first + n_rows) % slots.periods[season]


@inline_kernel
def push_front(recent: np.ndarray, value: float) -> None:
    """Inserts `value` at the front of `recent`, and drops the last element."""
    for i in range(len(recent)):
        recent[i], value = value, recent[i]


@kernel
def compute_interquartile_mean(recent: np.ndarray, scratch: np.ndarray) -> float:
    """Returns the mean of the middle half: the median for up to four values, and NaN for none."""
    n = 0
    while n < len(recent) and not math.isnan(recent[n]):
        index = n
        while index and scratch[index - 1] > recent[n]:
            scratch[index] = scratch[index - 1]
            index -= 1
        scratch[index] = recent[n]
        n += 1
    trim = (n + 1) // 4
    total = 0.0
    for i in range(trim, n - trim):
        total += scratch[i]
    return total / (n - 2 * trim) if n else math.nan
