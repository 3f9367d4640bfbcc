"""Segment allocation: the cell that owns each segment, and eviction when a cap is reached."""

from typing import Any

import numpy as np

from cla.io.state_dict import StateDictReader, narrow_dtype
from cla.jit.decorators import entry_point, inline_kernel, kernel, signed
from cla.jit.state import Int32s, Int64s, State, UInt8s, UInt32s, grow_array, zeros
from cla.kernels.index import BLOCK, count_blocks
from cla.kernels.synapses import (
    SLOTS,
    Synapses,
    initialise_segment,
    mask_filled_slots,
    remove_synapses,
)
from cla.params.stack import StackParams

# Presynaptic cells are divided into this many ranges (regions), each with its own blocks.
_N_REGIONS = 128
_INITIAL_CAPACITY = 4096
_NO_INDEX = 0xFFFFFFFF


class Segments(State):
    """A layer's segments. A segment that replaces another inherits its number.

    Kernels identify a segment by its storage index in `synapses`. It is allocated in a block with
    segments whose synapses come from nearby cells, which keeps the index lists short. Its number is
    its order of creation. Results depend on the number, and never on the storage index. A full
    layer evicts segments by the CLOCK algorithm.

    Attributes:
        size: The number of segments.
        n_allocated: The number of storage indices assigned to regions so far, in whole blocks.
        next_indices: [region], its next storage index; a multiple of `BLOCK` if it needs a block.
        first_free: [region], the head of its free list.
        regions: [block], the region that owns it.
        storage_indices: [number].
        numbers: [segment].
        cells: [segment], the cell that owns it.
        columns: [segment], that cell's column.
        last_used: [segment], the step at which it was created or last learned in an active column.
        is_referenced: [segment], whether it has learned in an active column since the clock hand
            last passed it.
        clock_hand: The number of the next candidate for eviction.
        n_on_cell: [cell], its number of segments.
        first_on_cell: [cell], the head of the linked list of its segments.
        next_on_cell: [segment], the next segment in that list, or in the free list.
    """

    synapses: Synapses
    size: int
    max_size: int
    max_on_cell: int
    max_synapses: int
    cells_per_column: int
    n_allocated: int
    next_indices: Int64s
    first_free: UInt32s
    regions: UInt32s
    max_allocated: int
    storage_indices: UInt32s
    numbers: UInt32s
    cells: UInt32s
    columns: UInt32s
    last_used: Int64s
    is_referenced: UInt8s
    clock_hand: int
    n_on_cell: Int32s
    first_on_cell: UInt32s
    next_on_cell: UInt32s

    def __init__(self, params: StackParams, n_cells: int) -> None:
        self.cells_per_column = params.cells_per_column
        self.max_synapses = params.max_synapses_per_segment
        self.max_size = params.max_segments
        self.max_on_cell = params.max_segments_per_cell
        self.synapses = Synapses(n_cells, 0, params.connected_permanence, 0)
        self.next_indices = zeros(_N_REGIONS, np.int64)
        self.first_free = np.full(_N_REGIONS, _NO_INDEX, np.uint32)
        self.max_allocated = self.max_size + (_N_REGIONS + 1) * BLOCK
        (
            self.storage_indices,
            self.numbers,
            self.cells,
            self.columns,
            self.next_on_cell,
            self.regions,
        ) = (zeros(0, np.uint32) for _ in range(6))
        self.last_used = zeros(0, np.int64)
        self.is_referenced = zeros(0, np.uint8)
        self.n_on_cell = zeros(n_cells, np.int32)
        self.first_on_cell = zeros(n_cells, np.uint32)
        self.reserve_capacity(_INITIAL_CAPACITY)

    def reserve_capacity(self, capacity: int) -> None:
        """Grows the arrays to hold `capacity` segments, up to `max_allocated`."""
        capacity = min(capacity, self.max_allocated)
        self.synapses.reserve_segments(capacity)
        for name in (
            "storage_indices",
            "numbers",
            "cells",
            "columns",
            "last_used",
            "is_referenced",
            "next_on_cell",
        ):
            setattr(self, name, grow_array(getattr(self, name), capacity, self.n_allocated))
        self.regions = grow_array(self.regions, count_blocks(capacity), self.n_allocated // BLOCK)

    def count_synapses(self) -> int:
        """Returns the total number of synapses."""
        inputs = self.synapses.inputs.reshape(-1, SLOTS)[self.storage_indices[: self.size]]
        return int(np.count_nonzero(inputs != self.synapses.no_input))

    def get_state_dict(self) -> dict[str, Any]:
        indices = self.storage_indices[: self.size]
        return {
            "cells": narrow_dtype(self.cells[indices]),
            "last_used": narrow_dtype(self.last_used[indices]),
            "is_spared": self.is_referenced[indices],
            "hand": self.clock_hand,
            "synapses": self.synapses.get_state_dict_for(indices),
        }

    def load_state_dict(self, saved: StateDictReader) -> None:
        cells = saved.read_integers("cells", None, len(self.n_on_cell) - 1)
        size, max_on_cell = len(cells), np.bincount(cells).max(initial=0)
        is_within_caps = size <= self.max_size and max_on_cell <= self.max_on_cell
        saved.check_rule(
            is_within_caps, "cells", "not exceed max_segments and max_segments_per_cell"
        )
        synapses = self.synapses.read_saved(saved["synapses"], size, self.max_synapses)
        lowest_inputs = np.zeros(size, np.int64)
        lowest_inputs[synapses.owners[synapses.slots == 0]] = synapses.inputs[synapses.slots == 0]
        self.reserve_capacity(size + (_N_REGIONS + 1) * BLOCK)
        _create_segments(self, cells, lowest_inputs)
        indices = self.storage_indices[:size]
        self.synapses.add_saved(indices, synapses)
        self.last_used[indices] = saved.read_integers("last_used", (size,))
        self.is_referenced[indices] = saved.read_integers("is_spared", (size,), 1)
        self.clock_hand = saved.read_integers("hand", (), max(size - 1, 0))


@inline_kernel
def count_segments_needed(segments: Segments, n_new: int) -> int:
    """Returns a capacity that suffices for `n_new` more segments, or 0 if the current one does."""
    n_required = min(segments.n_allocated + n_new + BLOCK, segments.max_allocated)
    return n_required if n_required > len(segments.cells) else 0


@inline_kernel
def mark_used(segments: Segments, segment: int, step: int) -> None:
    """Records that `segment` learned in an active column at `step`."""
    segments.last_used[segment] = step
    segments.is_referenced[segment] = 1


@kernel
def create_segment(segments: Segments, cell: int, column: int, source: int, step: int) -> int:
    """Returns a new, empty segment of `cell`. If a cap is reached, another segment is evicted.

    `source` is the lowest cell that its synapses may come from.
    """
    if segments.n_on_cell[cell] == segments.max_on_cell:
        number = _destroy_segment(segments, _find_least_recently_used(segments, cell))
    elif segments.size == segments.max_size:
        number = _destroy_segment(segments, _advance_clock_hand(segments))
    else:
        number = segments.size
        segments.size += 1
    segment = _allocate_segment(segments, source * _N_REGIONS // len(segments.n_on_cell))
    segments.numbers[segment], segments.storage_indices[number] = number, segment
    segments.cells[segment], segments.columns[segment] = cell, column
    segments.last_used[segment], segments.is_referenced[segment] = step, 0
    segments.next_on_cell[segment] = segments.first_on_cell[cell]
    segments.first_on_cell[cell] = segment
    segments.n_on_cell[cell] += 1
    return segment


@entry_point
def _create_segments(segments: Segments, cells: np.ndarray, sources: np.ndarray) -> None:
    for i, cell in enumerate(cells):
        create_segment(segments, cell, cell // segments.cells_per_column, sources[i], signed(0))


@inline_kernel
def _allocate_segment(segments: Segments, region: int) -> int:
    """Returns a storage index from the free list of `region`, a new one, or a later region's."""
    segment = segments.next_indices[region]
    has_capacity = segment % BLOCK or segments.n_allocated + BLOCK <= segments.max_allocated
    if segments.first_free[region] == _NO_INDEX and has_capacity:
        if segment % BLOCK == 0:
            segment = segments.n_allocated
            segments.n_allocated += BLOCK
            segments.regions[segment // BLOCK] = region
        segments.next_indices[region] = segment + 1
        initialise_segment(segments.synapses, segment)
        return segment
    while segments.first_free[region] == _NO_INDEX:
        region = (region + 1) % _N_REGIONS
    segment = signed(segments.first_free[region])
    segments.first_free[region] = segments.next_on_cell[segment]
    return segment


@inline_kernel
def _find_least_recently_used(segments: Segments, cell: int) -> int:
    """Returns the least recently used segment of `cell`, the lowest number on ties."""
    oldest = segment = signed(segments.first_on_cell[cell])
    for _ in range(segments.n_on_cell[cell] - 1):
        segment = signed(segments.next_on_cell[segment])
        age_difference = segments.last_used[oldest] - segments.last_used[segment]
        if age_difference > 0 or (
            age_difference == 0 and segments.numbers[segment] < segments.numbers[oldest]
        ):
            oldest = segment
    return oldest


@inline_kernel
def _advance_clock_hand(segments: Segments) -> int:
    """Returns the next unreferenced segment, and clears the reference bits that it passes."""
    while True:
        segment = signed(segments.storage_indices[segments.clock_hand])
        segments.clock_hand = (segments.clock_hand + 1) % segments.size
        if not segments.is_referenced[segment]:
            return segment
        segments.is_referenced[segment] = 0


@kernel
def _destroy_segment(segments: Segments, segment: int) -> int:
    """Removes `segment`, adds its storage index to the free list, and returns its number."""
    remove_synapses(segments.synapses, segment, mask_filled_slots(segments.synapses, segment))
    cell, region = segments.cells[segment], segments.regions[segment // BLOCK]
    segments.n_on_cell[cell] -= 1
    previous = segments.first_on_cell[cell]
    if previous == segment:
        segments.first_on_cell[cell] = segments.next_on_cell[segment]
    else:
        while segments.next_on_cell[previous] != segment:
            previous = segments.next_on_cell[previous]
        segments.next_on_cell[previous] = segments.next_on_cell[segment]
    segments.next_on_cell[segment] = segments.first_free[region]
    segments.first_free[region] = segment
    return signed(segments.numbers[segment])
