"""Synapse storage, for both columns and the segments of cells.

A segment's synapses are one row of 32 slots, so learning takes a few vector operations.
"""

from typing import Any, NamedTuple

import numpy as np

from cla.io.state_dict import StateDictReader, pack_synapses
from cla.jit.decorators import entry_point, inline_kernel, kernel, unsigned
from cla.jit.simd import Vector, broadcast, load, prefetch, store, where
from cla.jit.state import Int32s, State, UInt32s, grow_array, zeros
from cla.kernels.activity import Activity, find_members
from cla.kernels.index import BLOCK, MAX_SLACK, Index, count_blocks, gather_edits, update_index

SLOTS = 32
# Permanences are fixed-point, in millionths. That is exact for the papers' constants, whereas float
# rounding errors would accumulate and cross a threshold.
FULL_PERMANENCE = 1_000_000


def to_fixed_point(permanence: float) -> int:
    """Converts a permanence, or a permanence change, to integer millionths."""
    return round(permanence * FULL_PERMANENCE)


class SavedSynapses(NamedTuple):
    """Validated synapses. Each array is int64[synapse]; `owners` index a list of segments."""

    owners: np.ndarray
    slots: np.ndarray
    inputs: np.ndarray
    permanences: np.ndarray


class Synapses(State):
    """Segments' synapses, and the index from inputs to segments.

    Attributes:
        inputs: [segment * SLOTS + slot], the presynaptic input, or `no_input` in an empty slot.
        permanences: [segment * SLOTS + slot], 0 in an empty slot.
        indexed_permanence: The index contains the synapses with at least this permanence.
    """

    inputs: UInt32s
    permanences: Int32s
    no_input: int
    connected_permanence: int
    indexed_permanence: int
    index: Index

    def __init__(
        self, n_inputs: int, n_segments: int, connected_permanence: float, indexed_permanence: float
    ) -> None:
        self.no_input = n_inputs
        self.connected_permanence = max(to_fixed_point(connected_permanence), 1)
        self.indexed_permanence = max(to_fixed_point(indexed_permanence), 1)
        self.inputs, self.permanences = zeros(0, np.uint32), zeros(0, np.int32)
        self.index = Index(n_inputs)
        self.reserve_segments(n_segments)

    def reserve_segments(self, n_segments: int) -> None:
        """Grows the arrays to hold at least `n_segments` segments."""
        length = count_blocks(n_segments) * BLOCK * SLOTS
        self.inputs = grow_array(self.inputs, length, len(self.inputs))
        self.permanences = grow_array(self.permanences, length, len(self.permanences))
        self.index.reserve_segments(n_segments)

    def list_slots(self, segments: np.ndarray) -> np.ndarray:
        """Returns the flat indices of the synapses of `segments`, by segment and then by input."""
        inputs = self.inputs.reshape(-1, SLOTS)[segments]
        order = np.argsort(inputs, axis=1)
        slots = segments.astype(np.int64)[:, None] * SLOTS + order
        return slots[np.take_along_axis(inputs, order, 1) != self.no_input]

    def get_state_dict_for(self, segments: np.ndarray) -> dict[str, Any]:
        """Returns the synapses of `segments`, without their slot numbers or the index."""
        inputs, permanences = self.inputs.reshape(-1, SLOTS), self.permanences.reshape(-1, SLOTS)
        return pack_synapses(inputs[segments], permanences[segments], self.no_input)

    def read_saved(
        self, saved: StateDictReader, n_segments: int, max_synapses: int
    ) -> SavedSynapses:
        """Reads and validates the result of `get_state_dict_for`."""
        owners, slots, inputs = saved.read_sets("inputs", n_segments, max_synapses, self.no_input)
        permanences = saved.read_integers("permanences", inputs.shape, FULL_PERMANENCE)
        return SavedSynapses(owners, slots, inputs, permanences)

    def add_saved(self, segments: np.ndarray, saved: SavedSynapses) -> None:
        """Adds saved synapses to empty `segments`, which also rebuilds the index."""
        self.index.reserve_entries(MAX_SLACK * len(saved.inputs))
        _add_synapses(self, segments[saved.owners].astype(np.int64), *saved[1:])


@inline_kernel
def load_inputs(synapses: Synapses, segment: int) -> Vector:
    """Returns the input of each of a segment's slots."""
    return load(synapses.inputs, segment * SLOTS, SLOTS)


@inline_kernel
def load_permanences(synapses: Synapses, segment: int) -> Vector:
    """Returns the permanence of each of a segment's slots."""
    return load(synapses.permanences, segment * SLOTS, SLOTS)


@inline_kernel
def prefetch_segment(synapses: Synapses, segment: int) -> None:
    """Prefetches the row of a segment that is about to learn."""
    for slot in (0, SLOTS // 2):
        prefetch(synapses.inputs, segment * SLOTS + slot)
        prefetch(synapses.permanences, segment * SLOTS + slot)


@inline_kernel
def mask_filled_slots(synapses: Synapses, segment: int) -> int:
    """Returns the mask of a segment's slots that hold a synapse."""
    return load_inputs(synapses, segment) != synapses.no_input


@inline_kernel
def mask_connected_slots(synapses: Synapses, segment: int) -> int:
    """Returns the mask of a segment's slots that hold a connected synapse."""
    return load_permanences(synapses, segment) >= synapses.connected_permanence


@inline_kernel
def mask_active_slots(synapses: Synapses, segment: int, activity: Activity) -> int:
    """Returns the mask of a segment's slots whose input is active."""
    return find_members(activity, synapses.inputs, segment * SLOTS)


@inline_kernel
def initialise_segment(synapses: Synapses, segment: int) -> None:
    """Marks all slots of a newly allocated segment as empty."""
    store(synapses.inputs, segment * SLOTS, broadcast(unsigned(synapses.no_input), SLOTS))


@inline_kernel
def toggle_in_index(synapses: Synapses, segment: int, slots: int) -> None:
    """Toggles whether the index contains each synapse in the mask `slots`."""
    gather_edits(synapses.index, segment, synapses.inputs[segment * SLOTS :], slots)


@inline_kernel
def toggle_if_indexed(synapses: Synapses, segment: int, slots: int) -> None:
    """Toggles the synapses in the mask `slots` that have at least `indexed_permanence`."""
    is_indexed = load_permanences(synapses, segment) >= synapses.indexed_permanence
    toggle_in_index(synapses, segment, slots & is_indexed)


@inline_kernel
def add_synapse(synapses: Synapses, segment: int, slot: int, source: int, permanence: int) -> None:
    """Fills an empty slot. `source` must be new to `segment`; `toggle_if_indexed` must follow."""
    synapses.inputs[unsigned(segment * SLOTS + slot)] = source
    synapses.permanences[unsigned(segment * SLOTS + slot)] = permanence


@entry_point
def _add_synapses(
    synapses: Synapses,
    segments: np.ndarray,
    slots: np.ndarray,
    inputs: np.ndarray,
    permanences: np.ndarray,
) -> None:
    for i in range(len(segments)):
        add_synapse(synapses, segments[i], slots[i], inputs[i], permanences[i])
        toggle_if_indexed(synapses, segments[i], 1 << slots[i])
    update_index(synapses.index)


@kernel
def remove_synapses(synapses: Synapses, segment: int, slots: int) -> None:
    """Removes the synapses in the mask `slots`, all of which must be filled."""
    toggle_if_indexed(synapses, segment, slots)
    store(
        synapses.inputs,
        segment * SLOTS,
        where(slots, synapses.no_input, load_inputs(synapses, segment)),
    )
    store(
        synapses.permanences, segment * SLOTS, where(slots, 0, load_permanences(synapses, segment))
    )


@inline_kernel
def adapt_permanences(
    synapses: Synapses, segment: int, active: int, active_change: int, inactive_change: int
) -> int:
    """Adds `active_change` to the slots in mask `active`, and `inactive_change` to the others.

    Permanences are clipped to [0, 1].

    Returns:
        The mask of the slots that crossed `indexed_permanence`, in either direction. The caller
        must pass it to `toggle_in_index`.
    """
    old = load_permanences(synapses, segment)
    new = where(
        active,
        old + active_change,
        where(mask_filled_slots(synapses, segment), old + inactive_change, 0),
    )
    new = min(max(new, 0), FULL_PERMANENCE)
    store(synapses.permanences, segment * SLOTS, new)
    return (old >= synapses.indexed_permanence) ^ (new >= synapses.indexed_permanence)
