"""The temporal memory's state, and the rule by which cells become predictive."""

from typing import Any

import numpy as np

from cla.io.state_dict import StateDictReader
from cla.jit.bits import count_bits, iterate_bits
from cla.jit.decorators import inline_kernel, kernel, unsigned
from cla.jit.state import Int64s, State, UInt8s, UInt32s, grow_array, zeros
from cla.kernels.activity import Activity, add_member, clear_members, get_members, prepare_lookups
from cla.kernels.hit_rates import SegmentHitRates
from cla.kernels.index import (
    BLOCK,
    LIST_PADDING,
    count_active_synapses,
    count_blocks,
    list_segments_above,
)
from cla.kernels.segments import Segments
from cla.kernels.synapses import (
    mask_active_slots,
    mask_connected_slots,
    prefetch_segment,
    to_fixed_point,
)
from cla.params.stack import StackParams

POOL_PADDING = 32


class Memory(State):
    """A layer's cells. Cell i of column c has index c * cells_per_column + i.

    Attributes:
        case_2_changes: The permanence changes after a false prediction: for synapses from active
            cells, and for the others.
        case_3_changes: The same after a near miss.
        active: The active cells, ascending.
        winners: The first `n_winners` entries are the active cells that new synapses may connect
            to, ascending.
        predicting: The first `n_predicting` entries are the segments with more than `n_ar`
            connected synapses to active cells.
        active_slots: [segment], the mask of its synapses to active cells, as last computed.
        predictive_cells: [column], the mask of its predictive cells.
        predictive_masks: [block], the mask of the columns with a predictive cell.
        is_fed_back: [cell], whether the layer above predicts it; padded with zeros.
        matches: [column], scratch space: a bursting column's best segment, later its winner cell.
        pool: Scratch space for sampling winners.
        batch: Scratch space for the segments that one rule updates.
        crossed_slots: For each segment in `batch`, the mask that `adapt_permanences` returned.
    """

    segments: Segments
    hit_rates: SegmentHitRates
    cells_per_column: int
    n_ar: int
    matching_threshold: int
    n_new_synapses: int
    initial_permanence: int
    increment: int
    decrement: int
    punishment: int
    fed_back_cells_learn: bool
    case_2_changes: Int64s
    case_3_changes: Int64s
    active: Activity
    winners: UInt32s
    n_winners: int
    predicting: UInt32s
    n_predicting: int
    predictive_cells: Int64s
    predictive_masks: Int64s
    is_fed_back: UInt8s
    matches: Int64s
    pool: UInt32s
    batch: UInt32s
    crossed_slots: UInt32s
    active_slots: UInt32s

    def __init__(self, params: StackParams) -> None:
        n_columns = params.n_columns if params.temporal_memory else 0
        self.cells_per_column = cells_per_column = params.cells_per_column
        n_cells = n_columns * cells_per_column
        self.segments = Segments(params, n_cells)
        self.hit_rates = SegmentHitRates(params, len(self.segments.cells))
        self.n_ar = params.n_ar
        self.matching_threshold = params.matching_threshold
        self.n_new_synapses = params.n_new_synapses
        self.initial_permanence = to_fixed_point(params.initial_permanence)
        self.increment = to_fixed_point(params.permanence_increment)
        self.decrement = to_fixed_point(params.permanence_decrement)
        self.punishment = to_fixed_point(params.punishment)
        self.fed_back_cells_learn = params.fed_back_cells_learn
        self.case_2_changes, self.case_3_changes = (
            np.array([to_fixed_point(change) for change in changes], np.int64)
            for changes in params.update_rule
        )
        self.active = Activity(n_cells)
        max_winners = params.n_active_columns * cells_per_column + POOL_PADDING
        self.winners, self.pool = (zeros(max_winners, np.uint32) for _ in range(2))
        self.predicting, self.active_slots = (zeros(0, np.uint32) for _ in range(2))
        self._resize_segment_lists()
        self.predictive_cells = zeros(n_columns, np.int64)
        self.predictive_masks = zeros(count_blocks(n_columns), np.int64)
        self.is_fed_back = zeros(n_cells + BLOCK, np.uint8)
        self.matches = zeros(n_columns, np.int64)

    def reserve_segments(self, capacity: int) -> None:
        """Grows the arrays to hold `capacity` segments."""
        self.segments.reserve_capacity(capacity)
        self.hit_rates.reserve_capacity(len(self.segments.cells))
        self._resize_segment_lists()

    def _resize_segment_lists(self) -> None:
        length = len(self.segments.cells) + LIST_PADDING
        self.predicting = grow_array(self.predicting, length, self.n_predicting)
        self.active_slots = grow_array(self.active_slots, length, len(self.active_slots))
        self.batch, self.crossed_slots = (zeros(length, np.uint32) for _ in range(2))

    def get_state_dict(self) -> dict[str, Any]:
        return {
            "segments": self.segments.get_state_dict(),
            "reliability": self.hit_rates.get_state_dict_for(self.segments),
            "active": self.active.members[: self.active.size],
            "winners": self.winners[: self.n_winners],
        }

    def load_state_dict(self, saved: StateDictReader) -> None:
        """Loads the segments and the active cells. The caller must then call `predict_cells`."""
        self.segments.load_state_dict(saved["segments"])
        self.hit_rates.load_state_dict_for(self.segments, saved["reliability"])
        self._resize_segment_lists()
        limits = len(self.winners) - POOL_PADDING, len(self.active.members)
        active, winners = (
            saved.read_indices("active", *limits),
            saved.read_indices("winners", *limits),
        )
        saved.check_rule(np.isin(winners, active).all(), "winners", "be active")
        self.active.members[: len(active)], self.active.size = active, len(active)
        self.active.is_member[active] = 1
        self.winners[: len(winners)], self.n_winners = winners, len(winners)


@inline_kernel
def make_predictive(memory: Memory, segment: int) -> None:
    """Makes a segment's cell predictive."""
    column = memory.segments.columns[segment]
    offset = memory.segments.cells[segment] - column * memory.cells_per_column
    memory.predictive_cells[column] |= 1 << offset
    memory.predictive_masks[column >> 6] |= 1 << (column & 63)


@kernel
def predict_cells(memory: Memory) -> None:
    """Makes predictive the cells with a segment of more than n_ar connected, active synapses."""
    for block in range(len(memory.predictive_masks)):
        for offset in iterate_bits(memory.predictive_masks[block]):
            memory.predictive_cells[block * BLOCK + offset] = 0
        memory.predictive_masks[block] = 0
    memory.n_predicting = list_active_segments(memory, memory.active, memory.predicting)
    for segment in memory.predicting[: memory.n_predicting]:
        make_predictive(memory, segment)


@kernel
def list_active_segments(memory: Memory, cells: Activity, segments: np.ndarray) -> int:
    """Lists the segments with more than `n_ar` connected synapses to `cells`; returns the count.

    It also sets the index's `counts` to each segment's number of synapses to `cells`, connected or
    not.
    """
    synapses = memory.segments.synapses
    prepare_lookups(cells)
    count_active_synapses(synapses.index, get_members(cells))
    n_candidates, n_active = list_segments_above(synapses.index, memory.n_ar, segments), 0
    find_active_slots(memory, cells, segments[:n_candidates])
    for segment in segments[:n_candidates]:
        slots = memory.active_slots[segment] & mask_connected_slots(synapses, segment)
        segments[unsigned(n_active)] = segment
        n_active += count_bits(slots) > memory.n_ar
    return n_active


@kernel
def find_active_slots(memory: Memory, cells: Activity, segments: np.ndarray) -> None:
    """Sets `memory.active_slots` of each of `segments` to the mask of its synapses to `cells`."""
    for segment in segments:
        prefetch_segment(memory.segments.synapses, segment)
    for segment in segments:
        memory.active_slots[segment] = mask_active_slots(memory.segments.synapses, segment, cells)


@kernel
def reset_context(memory: Memory) -> None:
    """Clears the active and predictive cells, so that no transition is learned across a gap."""
    clear_members(memory.active)
    memory.n_winners = 0
    predict_cells(memory)


@kernel
def list_predictive_cells(memory: Memory, cells: Activity) -> None:
    """Replaces the members of `cells` with the predictive cells, ascending."""
    clear_members(cells)
    for block in range(len(memory.predictive_masks)):
        for offset in iterate_bits(memory.predictive_masks[block]):
            column = block * BLOCK + offset
            for cell in iterate_bits(memory.predictive_cells[column]):
                add_member(cells, column * memory.cells_per_column + cell)
