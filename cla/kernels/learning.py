"""The temporal memory's learning rules, and the activation of cells in the active columns."""

import numpy as np

from cla.jit.bits import count_bits, find_lowest_bit, iterate_bits
from cla.jit.decorators import inline_kernel, kernel, signed, unsigned
from cla.jit.simd import load, reduce_min, store, where
from cla.kernels.activity import clear_members
from cla.kernels.arithmetic import derive_stream, draw_integer, draw_without_replacement
from cla.kernels.hit_rates import (
    limit_growth,
    prune_weakest_synapses,
    record_outcome,
    reset_hit_rate,
)
from cla.kernels.index import BLOCK, list_segments_above
from cla.kernels.memory import POOL_PADDING, Memory, find_active_slots
from cla.kernels.pooler import Pooler, has_column
from cla.kernels.segments import create_segment, mark_used
from cla.kernels.synapses import (
    FULL_PERMANENCE,
    SLOTS,
    adapt_permanences,
    add_synapse,
    load_inputs,
    load_permanences,
    mask_filled_slots,
    remove_synapses,
    toggle_if_indexed,
    toggle_in_index,
)

_GROWTH_STREAM, _WINNER_STREAM = 0, 1
_MAX_SEGMENT_NUMBER = 0xFFFFFFFF
_NO_CELL = -1


@kernel
def count_transitions(memory: Memory, pooler: Pooler) -> tuple[int, int, int, int]:
    """Returns the numbers of predictive cells in cases I, II and III, and of bursting columns."""
    n_case_1 = n_case_2 = n_case_3 = n_bursts = 0
    for block in range(len(memory.predictive_masks)):
        predictive = memory.predictive_masks[block]
        active, candidates = pooler.active_masks[block], pooler.candidate_masks[block]
        n_bursts += count_bits(active & ~predictive)
        n_case_1 += _count_predictive_cells(memory, block, predictive & active)
        n_case_2 += _count_predictive_cells(memory, block, predictive & ~candidates)
        n_case_3 += _count_predictive_cells(memory, block, predictive & candidates & ~active)
    return n_case_1, n_case_2, n_case_3, n_bursts


@inline_kernel
def _count_predictive_cells(memory: Memory, block: int, columns: int) -> int:
    n_cells = 0
    for offset in iterate_bits(columns):
        n_cells += count_bits(memory.predictive_cells[block * BLOCK + offset])
    return n_cells


@kernel
def learn_transition(memory: Memory, pooler: Pooler, stream: int, step: int) -> None:
    """Learns the transition from the active cells to the active columns, then activates cells."""
    has_bursts = False
    for block in range(len(memory.predictive_masks)):
        has_bursts |= pooler.active_masks[block] & ~memory.predictive_masks[block] != 0
    if has_bursts or memory.punishment:
        _process_matching_segments(memory, pooler)
    growth_stream = derive_stream(stream, _GROWTH_STREAM)
    _update_predicting_segments(memory, pooler, growth_stream, step)
    if has_bursts:
        _learn_in_bursting_columns(
            memory, pooler, growth_stream, derive_stream(stream, _WINNER_STREAM), step
        )
    _activate_cells(memory, pooler)


@inline_kernel
def _process_matching_segments(memory: Memory, pooler: Pooler) -> None:
    """Finds each active column's best matching segment, and punishes those of other columns.

    The best segment has the most synapses to active cells, and the lowest number on ties.
    """
    for position in range(pooler.n_active):
        memory.matches[pooler.active[position]] = 0
    synapses, n_punished = memory.segments.synapses, 0
    n_matching = list_segments_above(synapses.index, memory.matching_threshold - 1, memory.batch)
    for segment in memory.batch[:n_matching]:
        column = memory.segments.columns[segment]
        tie_breaker = _MAX_SEGMENT_NUMBER - memory.segments.numbers[segment]
        match = (signed(synapses.index.counts[segment]) << 32) + tie_breaker
        memory.matches[column] = max(memory.matches[column], match)
        memory.batch[unsigned(n_punished)] = segment
        n_punished += not has_column(pooler.active_masks, column)
    if memory.punishment:
        find_active_slots(memory, memory.active, memory.batch[:n_punished])
        _adapt_batch(memory, n_punished, -memory.punishment, signed(0))


@inline_kernel
def _update_predicting_segments(memory: Memory, pooler: Pooler, stream: int, step: int) -> None:
    """Updates each predicting segment according to its case (I, II or III)."""
    predicting, columns = memory.predicting[: memory.n_predicting], memory.segments.columns
    if memory.hit_rates.is_enabled:
        for segment in predicting:
            is_hit = has_column(pooler.active_masks, columns[segment])
            record_outcome(memory.hit_rates, segment, is_hit)
    n_hits, all_cells_learn = 0, memory.fed_back_cells_learn
    for segment in predicting:
        # Section 1 of the double-layer paper: a cell that the layer above predicted is not
        # reinforced.
        is_learning = all_cells_learn | (memory.is_fed_back[memory.segments.cells[segment]] == 0)
        memory.batch[unsigned(n_hits)] = segment
        n_hits += is_learning & has_column(pooler.active_masks, columns[segment])
    _reinforce_batch(memory, n_hits, stream, step, have_predicted=True)
    # Case II, a false prediction: Eq. 3 of the synapse-update paper, under methods A and C.
    _adapt_misses(memory, pooler, memory.case_2_changes, are_candidates=False)
    # Case III, a near miss: Eq. 4 of the same paper, under methods B and C.
    _adapt_misses(memory, pooler, memory.case_3_changes, are_candidates=True)
    if memory.hit_rates.is_enabled:
        for segment in predicting:
            if not has_column(pooler.active_masks, columns[segment]):
                prune_weakest_synapses(memory.hit_rates, memory.segments.synapses, segment)


@inline_kernel
def _adapt_misses(
    memory: Memory, pooler: Pooler, changes: np.ndarray, are_candidates: bool
) -> None:
    """Adapts the predicting segments of inactive columns whose candidacy is `are_candidates`."""
    if changes[0] | changes[1]:
        n_misses = 0
        for segment in memory.predicting[: memory.n_predicting]:
            column = memory.segments.columns[segment]
            is_case = has_column(pooler.candidate_masks, column) == are_candidates
            memory.batch[unsigned(n_misses)] = segment
            n_misses += is_case & (not has_column(pooler.active_masks, column))
        find_active_slots(memory, memory.active, memory.batch[:n_misses])
        _adapt_batch(memory, n_misses, changes[0], changes[1])


@inline_kernel
def _learn_in_bursting_columns(
    memory: Memory, pooler: Pooler, growth_stream: int, winner_stream: int, step: int
) -> None:
    """Reinforces or creates a segment in each bursting column, whose cell becomes the winner."""
    segments, n_matches = memory.segments, 0
    for position in range(pooler.n_active):
        column = pooler.active[position]
        if not memory.predictive_cells[column]:
            match, memory.matches[column] = memory.matches[column], _NO_CELL
            if match:
                segment = segments.storage_indices[
                    _MAX_SEGMENT_NUMBER - (match & _MAX_SEGMENT_NUMBER)
                ]
                memory.matches[column], memory.batch[n_matches] = segments.cells[segment], segment
                n_matches += 1
    find_active_slots(memory, memory.active, memory.batch[:n_matches])
    _reinforce_batch(memory, n_matches, growth_stream, step, have_predicted=False)
    # Segments are created last: at a cap, one could replace a segment that has yet to learn.
    for position in range(pooler.n_active):
        column = pooler.active[position]
        if not memory.predictive_cells[column] and memory.matches[column] == _NO_CELL:
            cell = memory.matches[column] = _select_least_used_cell(memory, column, winner_stream)
            if memory.n_winners:
                segment = create_segment(segments, cell, column, memory.winners[0], step)
                if memory.hit_rates.is_enabled:
                    reset_hit_rate(memory.hit_rates, segment)
                _grow_synapses(
                    memory, segment, signed(0), memory.n_new_synapses, growth_stream, step
                )


@inline_kernel
def _select_least_used_cell(memory: Memory, column: int, stream: int) -> int:
    """Returns a random cell among those of `column` with the fewest segments."""
    first = column * memory.cells_per_column
    n_on_cell = memory.segments.n_on_cell
    min_count = n_on_cell[first]
    for cell in range(first, first + memory.cells_per_column):
        min_count = min(min_count, n_on_cell[cell])
    n_tied = 0
    for cell in range(first, first + memory.cells_per_column):
        memory.pool[n_tied] = cell
        n_tied += n_on_cell[cell] == min_count
    return signed(memory.pool[draw_integer(stream, column, n_tied)])


@inline_kernel
def _reinforce_batch(
    memory: Memory, size: int, stream: int, step: int, have_predicted: bool
) -> None:
    """Applies Eq. 2 of the synapse-update paper to `memory.batch[:size]`, then grows synapses."""
    _adapt_batch(memory, size, memory.increment, -memory.decrement)
    for position in range(size):
        segment = signed(memory.batch[position])
        active = signed(memory.active_slots[segment])
        mark_used(memory.segments, segment, step)
        n_to_grow = memory.n_new_synapses - count_bits(active)
        if n_to_grow > 0 and have_predicted and memory.hit_rates.is_enabled:
            n_filled = count_bits(mask_filled_slots(memory.segments.synapses, segment))
            fill_ratio = n_filled / memory.n_new_synapses
            n_to_grow = limit_growth(memory.hit_rates, segment, fill_ratio, n_to_grow)
        if n_to_grow > 0:
            _grow_synapses(memory, segment, active, n_to_grow, stream, step)


@kernel
def _adapt_batch(memory: Memory, size: int, active_change: int, inactive_change: int) -> None:
    """Updates the permanences of `memory.batch[:size]`, and removes synapses that reach 0."""
    synapses = memory.segments.synapses
    # The first loop has no data-dependent branch, so the CPU overlaps several segments.
    for position in range(size):
        segment = memory.batch[position]
        active = memory.active_slots[segment]
        memory.crossed_slots[position] = adapt_permanences(
            synapses, segment, active, active_change, inactive_change
        )
    for position in range(size):
        if memory.crossed_slots[position]:
            segment = signed(memory.batch[position])
            toggle_in_index(synapses, segment, signed(memory.crossed_slots[position]))
            zero_slots = (load_permanences(synapses, segment) == 0) & mask_filled_slots(
                synapses, segment
            )
            remove_synapses(synapses, segment, zero_slots)


@kernel
def _grow_synapses(
    memory: Memory, segment: int, active: int, n_to_grow: int, stream: int, step: int
) -> None:
    """Adds up to `n_to_grow` synapses from random winners. `active` is the mask of active slots."""
    synapses = memory.segments.synapses
    n_winners = memory.n_winners
    for position in range(0, n_winners, POOL_PADDING):
        store(memory.pool, position, load(memory.winners, position, POOL_PADDING))
    segment_stream = derive_stream(stream, memory.segments.numbers[segment])
    # Only inactive synapses are removed and no winner is drawn twice, so this copy stays valid.
    old_inputs = load_inputs(synapses, segment)
    filled, added = mask_filled_slots(synapses, segment), 0
    for n_drawn in range(n_winners):
        cell = draw_without_replacement(memory.pool, n_drawn, n_winners, segment_stream)
        if old_inputs == cell:
            continue
        slot = find_lowest_bit(~filled)
        if count_bits(filled) == memory.segments.max_synapses:
            slot = _find_weakest_slot(memory, segment, filled & ~(active | added))
            remove_synapses(synapses, segment, 1 << slot)
        add_synapse(synapses, segment, slot, cell, memory.initial_permanence)
        filled |= 1 << slot
        added |= 1 << slot
        if memory.hit_rates.is_enabled:
            memory.hit_rates.creation_steps[segment * SLOTS + slot] = step
        n_to_grow -= 1
        if not n_to_grow:
            break
    toggle_if_indexed(synapses, segment, added)


@inline_kernel
def _find_weakest_slot(memory: Memory, segment: int, slots: int) -> int:
    """Returns the slot in mask `slots` with the lowest permanence, and the lowest cell on ties."""
    synapses = memory.segments.synapses
    permanences = where(slots, load_permanences(synapses, segment), FULL_PERMANENCE + 1)
    cells = where(
        permanences == reduce_min(permanences), load_inputs(synapses, segment), synapses.no_input
    )
    return find_lowest_bit(cells == reduce_min(cells))


@inline_kernel
def _activate_cells(memory: Memory, pooler: Pooler) -> None:
    """Activates each active column's predictive cells, or all its cells if it has none."""
    clear_members(memory.active)
    cells, depth, n_cells, n_winners = memory.active.members, memory.cells_per_column, 0, 0
    for column in pooler.active[: pooler.n_active]:
        predictive = memory.predictive_cells[column]
        for offset in iterate_bits(predictive if predictive else (2 << (depth - 1)) - 1):
            cells[unsigned(n_cells)] = memory.winners[unsigned(n_winners)] = column * depth + offset
            n_cells += 1
            n_winners += predictive != 0
        if not predictive:
            memory.winners[unsigned(n_winners)] = memory.matches[column]
            n_winners += 1
    memory.active.size, memory.n_winners = n_cells, n_winners
    for cell in cells[:n_cells]:
        memory.active.is_member[cell] = 1
