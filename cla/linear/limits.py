"""Limits that keep the effect of an input column near the range that it was learned on.

Ridge penalties are relative to each term's variance. Without limits, the weight that an input gets
from noise while it is nearly constant would be multiplied by any later change, however large.
The limits on terms apply from the first reading that lies far outside its observed range, so they
cost nothing while the inputs stay near theirs.
"""

import math
from typing import ClassVar

import numpy as np

from cla.io.state_dict import StateDictReader
from cla.jit.decorators import inline_kernel
from cla.jit.state import Float64s, Float64Table, Int64s, State

# New extremes among this many initial readings are expected.
N_INITIAL_READINGS = 30
# A reading is clipped to this many widths of the observed range outside that range.
_MAX_RANGE_WIDTHS = 5.0
# Beyond this many widths it is an outlier, such as the placeholder 9999.
_OUTLIER_RANGE_WIDTHS = 500.0
# Far beyond any real input, and low enough that sums of squares stay finite.
_MAX_READING = 1e30
# A forecast uses a term up to this multiple of the largest magnitude that was learned from.
_MAX_EXTRAPOLATION = 2.0


class ReadingRanges(State):
    """The observed range of each input, on the scale on which its calibrated range is [0, 1].

    Attributes:
        bounds: [input, 2], its minimum and maximum. The first exceeds the second before any row.
        was_outlier: [input], 1 if its last reading was an outlier.
        counts: [input], its number of readings.
        is_exceeded: Whether any reading was more than its range's width outside that range.
        is_estimated: Whether the ranges of earlier rows are unknown, so that none is clipped.
        is_enabled: `Calibration.limits_inputs`.
    """

    _saved_fields = ("bounds", "was_outlier", "counts", "is_exceeded", "is_estimated")
    _stored_names: ClassVar = {"was_outlier": "was_wild"}

    bounds: Float64Table
    was_outlier: Int64s
    counts: Int64s
    is_exceeded: bool
    is_estimated: bool
    is_enabled: bool

    def __init__(self, n_inputs: int, *, is_enabled: bool) -> None:
        self.is_enabled = is_enabled
        self.bounds = np.tile([np.inf, -np.inf], (n_inputs, 1))
        self.was_outlier, self.counts = (np.zeros(n_inputs, np.int64) for _ in range(2))

    def load_state_dict(self, saved: StateDictReader) -> None:
        """Restores the ranges. Formats 1 and 2 have none, so they get the calibrated ones."""
        if "bounds" in saved:
            super().load_state_dict(saved)
        else:
            self.bounds[:], self.counts[:], self.is_estimated = (0, 1), N_INITIAL_READINGS, True


class TermLimits(State):
    """The largest magnitude of each input term among the examples that a band has learned.

    Attributes:
        indices: [input term], its index among all terms.
        magnitudes: [input term].
    """

    _saved_fields = ("magnitudes",)

    indices: Int64s
    magnitudes: Float64s

    def __init__(self, indices: np.ndarray) -> None:
        self.indices, self.magnitudes = indices, np.zeros(len(indices))

    def estimate_magnitudes(self, mean_squares: np.ndarray) -> None:
        """Sets `magnitudes` from all terms' mean squares, for a model of format 1 or 2.

        The estimate is the width of the calibrated range, within 2 to 8 root mean squares.
        """
        roots = np.sqrt(mean_squares[self.indices])
        self.magnitudes = np.where(roots > 1e-13, np.clip(1.0, 2 * roots, 8 * roots), 0.0)


@inline_kernel
def clip_reading(ranges: ReadingRanges, index: int, reading: float) -> float:
    """Returns `reading`, clipped near the range of input `index` unless that has been constant.

    The result is NaN for a missing reading, and for an outlier unless the previous one was too. It
    sets `ranges.is_exceeded` if the reading is far outside the range.
    """
    if not ranges.is_enabled:
        return reading
    low, high = ranges.bounds[index, 0], ranges.bounds[index, 1]
    if ranges.counts[index] >= N_INITIAL_READINGS:
        ranges.is_exceeded |= reading - high > high - low or low - reading > high - low
    if math.isnan(reading) or (
        _is_outlier(ranges, index, reading) and not ranges.was_outlier[index]
    ):
        return math.nan
    if low < high and not ranges.is_estimated:
        low, high = min(low, 0.0), max(high, 1.0)
        margin = _MAX_RANGE_WIDTHS * (high - low)
        reading = min(max(reading, low - margin), high + margin)
    return min(max(reading, -_MAX_READING), _MAX_READING)


@inline_kernel
def observe_reading(ranges: ReadingRanges, index: int, reading: float) -> float:
    """Returns what `clip_reading` does, and extends the range of input `index` to that.

    So one outlier barely disturbs the fits, and a lasting shift is reached in a few rows.
    """
    clipped = clip_reading(ranges, index, reading)
    ranges.was_outlier[index] = _is_outlier(ranges, index, reading)
    if not math.isnan(clipped):
        ranges.counts[index] += 1
        ranges.bounds[index, 0] = min(ranges.bounds[index, 0], clipped)
        ranges.bounds[index, 1] = max(ranges.bounds[index, 1], clipped)
    return clipped


@inline_kernel
def _is_outlier(ranges: ReadingRanges, index: int, reading: float) -> bool:
    low, high = ranges.bounds[index, 0], ranges.bounds[index, 1]
    width = max(high, 1.0) - min(low, 0.0)
    is_far = max(reading - high, low - reading) > _OUTLIER_RANGE_WIDTHS * width
    return is_far and low < high and not ranges.is_estimated


@inline_kernel
def extend_limits(limits: TermLimits, terms: np.ndarray) -> bool:
    """Raises `limits.magnitudes` to those of an example's `terms`, and returns whether any rose."""
    is_extended = False
    for i, index in enumerate(limits.indices):
        if abs(terms[index]) > limits.magnitudes[i]:
            limits.magnitudes[i], is_extended = abs(terms[index]), True
    return is_extended


@inline_kernel
def clip_terms(limits: TermLimits, terms: np.ndarray) -> None:
    """Clips the input terms among `terms`, in place."""
    for i, index in enumerate(limits.indices):
        limit = _MAX_EXTRAPOLATION * limits.magnitudes[i]
        terms[index] = min(max(terms[index], -limit), limit)
