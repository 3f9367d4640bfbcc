"""The linear part's terms for inputs that are known in advance, such as a promotion."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from cla.calibration import Calibration
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, Int64s, State
from cla.linear.limits import ReadingRanges, clip_reading, observe_reading
from cla.linear.running_stats import (
    CHANGES,
    FAST,
    FILTERED,
    SLOW,
    flush_to_zero,
    update_moving_average,
    update_stats,
)
from cla.params import Params

KNOWN_PENALTIES = (0.1, 1.0, 0.1, 1.0)
_NUMBER, _ANY_LABEL = -2, -1
_MAX_LABELS = 8


class KnownInputs(State):
    """The known inputs, as numeric readings.

    A numeric input is one reading. A categorical input has an indicator for any label being
    present, and one per label.

    Attributes:
        signals: [reading], the signal of the current value. Those of the targets follow it.
        labels: [reading], the label code that it indicates, or `_NUMBER` or `_ANY_LABEL`.
        stats: [reading, :], its running statistics.
        profiles: [slot, reading], its mean in each slot of the shortest season.
        row_counts: [slot], the number of rows in those means.
    """

    signals: Int64s
    labels: Int64s
    lows: Float64s
    spans: Float64s
    rate: float
    stats: Float64Table
    profiles: Float64Table
    row_counts: Float64s
    ranges: ReadingRanges

    _saved_fields = ("stats", "profiles", "row_counts", "ranges")
    _stored_names: ClassVar = {"stats": "tracks", "row_counts": "visits"}

    def __init__(
        self, params: Params, calibration: Calibration, signals: Mapping[str, int], n_slots: int
    ) -> None:
        readings = []
        for name, signal in signals.items():
            if name in calibration.categories:
                n_labels = len(calibration.categories[name])
                labels = range(_ANY_LABEL, n_labels if 1 < n_labels <= _MAX_LABELS else 0)
                readings += [(signal, label, 0.0, 1.0) for label in labels]
            else:
                low, high = calibration.get_range(name)
                readings.append((signal, _NUMBER, low, high - low))
        columns = np.array(readings).reshape(-1, 4).T
        self.signals, self.labels = columns[:2].astype(np.int64)
        self.lows, self.spans = columns[2:]
        self.rate = 1 / params.linear_cycles
        self.stats = np.zeros((len(readings), CHANGES))
        self.profiles, self.row_counts = np.zeros((n_slots, len(readings))), np.zeros(n_slots)
        self.ranges = ReadingRanges(len(readings), is_enabled=calibration.limits_inputs)
        self.ranges.bounds[self.labels != _NUMBER] = 0, 1  # The range of a flag is known.


@kernel
def compute_known_terms(
    known: KnownInputs, signals: np.ndarray, slot: int, targets: np.ndarray, terms: np.ndarray
) -> None:
    """Adds a row, and writes each target's differences from it to the last columns of `terms`."""
    known.row_counts[slot] += 1
    for reading in range(len(known.signals)):
        stats, first = known.stats[reading], known.signals[reading]
        current = observe_reading(
            known.ranges, reading, _compute_reading(known, reading, signals[first])
        )
        current = update_stats(stats, stats[FILTERED] if math.isnan(current) else current, False)
        slot_mean = known.profiles[slot, reading]
        for step in range(len(targets)):
            future = clip_reading(
                known.ranges, reading, _compute_reading(known, reading, signals[first + 1 + step])
            )
            future = current if math.isnan(future) else future
            reading_terms = terms[step, terms.shape[1] - (reading + 1) * len(KNOWN_PENALTIES) :]
            reading_terms[0], reading_terms[1] = (
                flush_to_zero(future - current),
                flush_to_zero(future - stats[FAST]),
            )
            # The seasonal terms already include the mean change from this slot to the target's.
            reading_terms[2] = flush_to_zero(future - stats[SLOW])
            reading_terms[3] = flush_to_zero(known.profiles[targets[step], reading] - slot_mean)
        known.profiles[slot, reading] = update_moving_average(
            slot_mean, current, known.row_counts[slot], known.rate
        )


@inline_kernel
def _compute_reading(known: KnownInputs, reading: int, value: float) -> float:
    label = known.labels[reading]
    if label == _NUMBER:
        return (value - known.lows[reading]) / known.spans[reading]
    return 1.0 if value == label or (label == _ANY_LABEL and not math.isnan(value)) else 0.0
