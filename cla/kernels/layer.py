"""A layer, and the interlayer synapses that connect it to the layer below."""

import numpy as np

from cla.jit.bits import count_bits, iterate_bits
from cla.jit.decorators import inline_kernel, kernel, signed
from cla.jit.simd import load
from cla.jit.state import State, UInt32s, zeros
from cla.kernels.activity import Activity, get_members
from cla.kernels.arithmetic import derive_stream, draw_without_replacement
from cla.kernels.feedback import Feedback
from cla.kernels.index import BLOCK, count_entries_needed
from cla.kernels.memory import Memory
from cla.kernels.pooler import (
    Pooler,
    activate_top_columns,
    deactivate_columns,
    reinforce_columns,
    select_top_ranked,
)
from cla.kernels.segments import count_segments_needed
from cla.kernels.synapses import add_synapse, mask_filled_slots, remove_synapses, toggle_if_indexed
from cla.params.stack import StackParams

_UNLIMITED_WINS = 2**62


class Layer(State):
    """A pooler and a memory. Above the first layer, the pooler reads the active cells below.

    Attributes:
        feedback: The feedback from the layer above, if there is one.
        start: The first step at which the layer runs.
        min_wins: A cached lower bound of `pooler.n_wins`. It does not affect results.
        pool: Scratch space for sampling cells of the layer below.
        needed_segments: The segment capacity that the next step may need, or 0 if it is available.
        needed_entries: The same for the memory's index.
        needed_pooler_entries: The same for the pooler's index.
    """

    pooler: Pooler
    memory: Memory
    feedback: Feedback
    start: int
    min_wins: int
    pool: UInt32s
    needed_segments: int
    needed_entries: int
    needed_pooler_entries: int

    def __init__(self, params: StackParams, n_inputs: int, start: int) -> None:
        self.pooler = Pooler(params, n_inputs, params.n_columns)
        self.memory = Memory(params)
        self.feedback = Feedback(params)
        self.start = start
        self.pool = zeros(n_inputs, np.uint32)

    def grow_storage(self) -> None:
        """Reserves twice each capacity that `needs_resize` found to be required."""
        if self.needed_segments:
            self.memory.reserve_segments(2 * self.needed_segments)
        if self.needed_entries:
            self.memory.segments.synapses.index.reserve_entries(2 * self.needed_entries)
        if self.needed_pooler_entries:
            self.pooler.synapses.index.reserve_entries(2 * self.needed_pooler_entries)


@inline_kernel
def needs_resize(layer: Layer, is_upper: bool) -> bool:
    """Sets the `needed_*` fields, and returns whether the next step could exceed a capacity."""
    pooler, memory = layer.pooler, layer.memory
    n_learning = memory.n_predicting + pooler.max_active
    layer.needed_segments = count_segments_needed(memory.segments, pooler.max_active)
    layer.needed_entries = count_entries_needed(
        memory.segments.synapses.index, memory.n_winners, n_learning
    )
    if is_upper:  # The first layer's columns are never rewired.
        n_cells = min(pooler.max_active * pooler.n_synapses, pooler.synapses.no_input)
        layer.needed_pooler_entries = count_entries_needed(
            pooler.synapses.index, n_cells, pooler.max_active
        )
    return (layer.needed_segments | layer.needed_entries | layer.needed_pooler_entries) != 0


@kernel
def pool_cells(layer: Layer, cells: Activity, stream: int) -> None:
    """Runs an upper layer's pooler on the active cells below."""
    pooler = layer.pooler
    deactivate_columns(pooler)
    activate_top_columns(pooler, get_members(cells), pooler.max_active)
    n_missing = pooler.max_active
    for mask in pooler.active_masks:
        n_missing -= count_bits(mask)
    if n_missing and cells.size:
        _rewire_inactive_columns(layer, cells, n_missing, stream)
    reinforce_columns(pooler, cells)


@inline_kernel
def _rewire_inactive_columns(layer: Layer, cells: Activity, n_missing: int, stream: int) -> None:
    """Rewires the `n_missing` least-used inactive columns to random cells, and activates them."""
    pooler, synapses = layer.pooler, layer.pooler.synapses
    # Rewiring equalises the lowest win counts, so the first columns at `min_wins` usually suffice.
    n_inactive = _list_inactive_columns(pooler, layer.min_wins, n_missing)
    if n_inactive < n_missing:
        min_wins = _UNLIMITED_WINS
        for column in range(pooler.n_columns):
            min_wins = min(min_wins, pooler.n_wins[column])
        layer.min_wins = min_wins
        n_inactive = _list_inactive_columns(pooler, _UNLIMITED_WINS, pooler.n_columns)
    for position in range(select_top_ranked(pooler, n_inactive, n_missing)):
        column = signed(pooler.ranked_columns[position])
        remove_synapses(synapses, column, mask_filled_slots(synapses, column))
        n_cells, column_stream = cells.size, derive_stream(stream, column)
        for member in range(n_cells):
            layer.pool[member] = cells.members[member]
        n_synapses = min(pooler.n_synapses, n_cells)
        for slot in range(n_synapses):
            cell = draw_without_replacement(layer.pool, slot, n_cells, column_stream)
            add_synapse(synapses, column, slot, cell, pooler.initial_permanence)
        toggle_if_indexed(synapses, column, (1 << n_synapses) - 1)
        pooler.active_masks[column >> 6] |= 1 << (column & 63)
        pooler.candidate_masks[column >> 6] |= 1 << (column & 63)


@inline_kernel
def _list_inactive_columns(pooler: Pooler, max_wins: int, max_count: int) -> int:
    """Lists up to `max_count` inactive columns with at most `max_wins` wins; returns the count."""
    n_inactive = 0
    for block in range(len(pooler.active_masks)):
        rarely_used = load(pooler.n_wins, block * BLOCK, BLOCK) < max_wins + 1
        for offset in iterate_bits(rarely_used & ~pooler.active_masks[block]):
            column = block * BLOCK + offset
            if column == pooler.n_columns or n_inactive == max_count:
                return n_inactive
            pooler.ranked_columns[n_inactive], pooler.ranks[n_inactive] = (
                column,
                pooler.n_wins[column],
            )
            n_inactive += 1
    return n_inactive
