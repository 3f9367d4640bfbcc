"""Adaptive synapse adjustment: a segment's hit rate determines how many synapses it keeps."""

from typing import Any

import numpy as np

from cla.io.state_dict import StateDictReader, narrow_dtype
from cla.jit.bits import count_bits, iterate_bits
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Int64s, State, grow_array, zeros
from cla.kernels.segments import Segments
from cla.kernels.synapses import SLOTS, Synapses, mask_filled_slots, remove_synapses
from cla.params.stack import StackParams

_MAX_PREDICTIONS = 1000


class SegmentHitRates(State):
    """Each segment's prediction statistics. The arrays are empty unless `is_enabled`.

    Attributes:
        n_predictions: [segment], from 1 up to `_MAX_PREDICTIONS`, after which old outcomes decay.
        rates: [segment], the running mean of its outcomes, initially 1.
        creation_steps: [segment * SLOTS + slot], the step at which the synapse was created.
    """

    is_enabled: bool
    n_predictions: Int64s
    rates: Float64s
    creation_steps: Int64s

    def __init__(self, params: StackParams, capacity: int) -> None:
        self.is_enabled = params.adaptive_synapses
        self.n_predictions, self.creation_steps = zeros(0, np.int64), zeros(0, np.int64)
        self.rates = zeros(0, np.float64)
        self.reserve_capacity(capacity)

    def reserve_capacity(self, capacity: int) -> None:
        """Grows the arrays to hold `capacity` segments."""
        for name, width in [("n_predictions", 1), ("rates", 1), ("creation_steps", SLOTS)]:
            old, length = getattr(self, name), capacity * width if self.is_enabled else 0
            setattr(self, name, grow_array(old, length, len(old)))

    def get_state_dict_for(self, segments: Segments) -> dict[str, Any]:
        """Returns the statistics in the order of the saved segments and synapses."""
        if not self.is_enabled:
            return {}
        indices = segments.storage_indices[: segments.size]
        return {
            "n_predictions": narrow_dtype(self.n_predictions[indices]),
            "hit_rates": self.rates[indices],
            "births": narrow_dtype(self.creation_steps[segments.synapses.list_slots(indices)]),
        }

    def load_state_dict_for(self, segments: Segments, saved: StateDictReader) -> None:
        """Loads the result of `get_state_dict_for`. `segments` must be loaded first."""
        if not self.is_enabled:
            return
        self.reserve_capacity(len(segments.cells))
        indices = segments.storage_indices[: segments.size]
        slots = segments.synapses.list_slots(indices)
        self.n_predictions[indices] = saved.read_integers(
            "n_predictions", indices.shape, _MAX_PREDICTIONS
        )
        self.rates[indices] = rates = saved.read_floats("hit_rates", indices.shape)
        saved.check_rule(((rates >= 0) & (rates <= 1)).all(), "hit_rates", "lie between 0 and 1")
        self.creation_steps[slots] = saved.read_integers("births", slots.shape)


@inline_kernel
def reset_hit_rate(hit_rates: SegmentHitRates, segment: int) -> None:
    """Initialises the statistics of a new segment."""
    hit_rates.n_predictions[segment], hit_rates.rates[segment] = 1, 1.0


@inline_kernel
def record_outcome(hit_rates: SegmentHitRates, segment: int, is_hit: bool) -> None:
    """Counts a prediction, and updates the segment's hit rate with its outcome."""
    count = min(hit_rates.n_predictions[segment] + 1, _MAX_PREDICTIONS)
    hit_rates.n_predictions[segment] = count
    hit_rates.rates[segment] += (is_hit - hit_rates.rates[segment]) / count


@inline_kernel
def limit_growth(
    hit_rates: SegmentHitRates, segment: int, fill_ratio: float, n_missing: int
) -> int:
    """Returns how many of its `n_missing` synapses a segment grows after a hit."""
    return int((1 - min(fill_ratio, 1.0) * hit_rates.rates[segment]) * n_missing)


@kernel
def prune_weakest_synapses(hit_rates: SegmentHitRates, synapses: Synapses, segment: int) -> None:
    """Removes the weakest (1 - hit rate) of a segment's synapses, after a miss.

    Ties go to the oldest synapse, then to the lowest cell.
    """
    kept = filled = mask_filled_slots(synapses, segment)
    for _ in range(int((1 - hit_rates.rates[segment]) * count_bits(filled))):
        weakest = -1
        for slot in iterate_bits(kept):
            if weakest < 0 or _get_pruning_key(
                hit_rates, synapses, segment * SLOTS + slot
            ) < _get_pruning_key(hit_rates, synapses, segment * SLOTS + weakest):
                weakest = slot
        kept &= ~(1 << weakest)
    remove_synapses(synapses, segment, filled & ~kept)


@inline_kernel
def _get_pruning_key(
    hit_rates: SegmentHitRates, synapses: Synapses, synapse: int
) -> tuple[int, int, int]:
    return (
        synapses.permanences[synapse],
        hit_rates.creation_steps[synapse],
        synapses.inputs[synapse],
    )
