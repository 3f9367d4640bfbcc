"""The spatial pooler: selects the active columns for an input, and updates their synapses."""

from typing import Any

import numpy as np

from cla.io.state_dict import StateDictReader, narrow_dtype
from cla.jit.bits import count_bits, iterate_bits
from cla.jit.decorators import inline_kernel, kernel, signed
from cla.jit.state import Float64s, Int64s, State, UInt32s, zeros
from cla.kernels.activity import Activity
from cla.kernels.arithmetic import approximate_exp
from cla.kernels.index import (
    BLOCK,
    Index,
    count_active_synapses,
    count_blocks,
    mask_segments_above,
    update_index,
)
from cla.kernels.synapses import (
    SLOTS,
    Synapses,
    adapt_permanences,
    mask_active_slots,
    to_fixed_point,
    toggle_in_index,
)
from cla.params.stack import StackParams

_MAX_RANK = np.iinfo(np.int64).max
# Keeps an inactive column's duty cycle out of the subnormal range, where arithmetic is slow.
_MIN_DUTY_CYCLE = 1e-30


class Pooler(State):
    """A layer's columns. Column c is segment c of `synapses`.

    Attributes:
        candidate_masks: [block], the mask of the columns with nonzero overlap.
        active_masks: [block], the mask of the active columns.
        active: The first `n_active` entries are the active columns, ascending.
        n_wins: [column], padded to whole blocks; the number of steps in which it was active.
        duty_cycles: [column], the recent fraction of such steps; maintained only with boosting.
        ranked_columns: Scratch space: the columns that overlap alone does not decide, ascending.
        ranks: Scratch space: the rank of each of those columns. Lower is better.
    """

    synapses: Synapses
    n_columns: int
    max_active: int
    n_synapses: int
    initial_permanence: int
    increment: int
    decrement: int
    boost_strength: float
    boost_period: int
    n_boosted_steps: int
    candidate_masks: Int64s
    active_masks: Int64s
    active: UInt32s
    n_active: int
    n_wins: Int64s
    duty_cycles: Float64s
    ranked_columns: UInt32s
    ranks: Int64s

    def __init__(self, params: StackParams, n_inputs: int, n_columns: int) -> None:
        connected = params.column_connected_permanence
        self.synapses = Synapses(n_inputs, n_columns, connected, connected)
        self.synapses.inputs[:] = n_inputs
        self.n_columns = n_columns
        self.max_active = params.n_active_columns
        self.n_synapses = params.n_column_synapses
        self.initial_permanence = to_fixed_point(params.column_initial_permanence)
        self.increment = to_fixed_point(params.column_increment)
        self.decrement = to_fixed_point(params.column_decrement)
        self.boost_strength = params.boost_strength
        self.boost_period = params.boost_period
        self.candidate_masks = zeros(count_blocks(n_columns), np.int64)
        self.active_masks = zeros(count_blocks(n_columns), np.int64)
        self.active = zeros(params.n_active_columns, np.uint32)
        self.n_wins = zeros(count_blocks(n_columns) * BLOCK, np.int64)
        self.duty_cycles = zeros(n_columns, np.float64)
        self.ranked_columns = zeros(n_columns, np.uint32)
        self.ranks = zeros(n_columns, np.int64)

    def get_state_dict(self) -> dict[str, Any]:
        state_dict = {
            "synapses": self.synapses.get_state_dict_for(np.arange(self.n_columns)),
            "n_wins": narrow_dtype(self.n_wins[: self.n_columns]),
        }
        if self.boost_strength:
            state_dict |= {"duty_cycles": self.duty_cycles, "n_boosted_steps": self.n_boosted_steps}
        return state_dict

    def load_state_dict(self, saved: StateDictReader) -> None:
        n_columns = self.n_columns
        synapses = self.synapses.read_saved(saved["synapses"], n_columns, self.n_synapses)
        self.synapses.add_saved(np.arange(n_columns), synapses)
        self.n_wins[:n_columns] = saved.read_integers("n_wins", (n_columns,))
        if self.boost_strength:
            self.n_boosted_steps = saved.read_integers("n_boosted_steps", ())
            self.duty_cycles[:] = duty = saved.read_floats("duty_cycles", (n_columns,))
            saved.check_rule(
                ((duty >= 0) & (duty < 1.001)).all(), "duty_cycles", "lie between 0 and 1"
            )


@inline_kernel
def has_column(masks: np.ndarray, column: int) -> bool:
    """Returns whether `column` is in the set that `masks` represents, with one mask per block."""
    return masks[column >> 6] >> (column & 63) & 1 != 0


@inline_kernel
def deactivate_columns(pooler: Pooler) -> None:
    """Clears the active and candidate columns, at the start of a step."""
    for block in range(len(pooler.active_masks)):
        pooler.active_masks[block] = pooler.candidate_masks[block] = 0
    pooler.n_active = 0


@kernel
def activate_top_columns(pooler: Pooler, inputs: np.ndarray, n_to_select: int) -> None:
    """Activates the `n_to_select` columns with the largest overlap with `inputs`.

    Ties go to the column that has been active least often, then to the lower index.
    """
    index = pooler.synapses.index
    count_active_synapses(index, inputs)
    # Boosting can reorder any two candidates, so with boosting all of them are ranked.
    floor, ceiling = 0, SLOTS
    if not pooler.boost_strength:
        floor = _find_cutoff_overlap(index, n_to_select)
        ceiling = floor + 1
    n_ranked = 0
    for position in range(index.n_counted):
        block = index.counted_blocks[position]
        above_ceiling = mask_segments_above(index, block, ceiling)
        pooler.candidate_masks[block] |= mask_segments_above(index, block, 0)
        pooler.active_masks[block] |= above_ceiling
        n_to_select -= count_bits(above_ceiling)
        for offset in iterate_bits(mask_segments_above(index, block, floor) & ~above_ceiling):
            column = block * BLOCK + offset
            pooler.ranked_columns[n_ranked] = column
            pooler.ranks[n_ranked] = _rank_candidate(pooler, column)
            n_ranked += 1
    for position in range(select_top_ranked(pooler, n_ranked, n_to_select)):
        column = pooler.ranked_columns[position]
        pooler.active_masks[column >> 6] |= 1 << (column & 63)


@inline_kernel
def _find_cutoff_overlap(index: Index, n_to_select: int) -> int:
    """Returns the largest overlap that at least `n_to_select` columns exceed, or 0."""
    overlap = 0
    for increment in (16, 8, 4, 2, 1):
        n_above = 0
        for position in range(index.n_counted):
            n_above += count_bits(
                mask_segments_above(index, index.counted_blocks[position], overlap + increment)
            )
        overlap += increment * (n_above >= n_to_select)
    return overlap


@inline_kernel
def _rank_candidate(pooler: Pooler, column: int) -> int:
    if not pooler.boost_strength:
        return pooler.n_wins[column]
    shortfall = pooler.max_active / pooler.n_columns - pooler.duty_cycles[column]
    score = pooler.synapses.index.counts[column] * approximate_exp(
        pooler.boost_strength * shortfall
    )
    # The bit patterns of positive floats sort in the same order as their values.
    order = signed(np.float32(score).view(np.int32))
    return ((0x7FFFFFFF - order) << 31) + min(pooler.n_wins[column], 0x7FFFFFFF)


@kernel
def select_top_ranked(pooler: Pooler, n_ranked: int, n_to_select: int) -> int:
    """Moves the best of `ranked_columns` to the front, the earlier on ties; returns the count."""
    if n_ranked <= n_to_select:
        return n_ranked
    ranks = pooler.ranks
    low, high = _MAX_RANK, 0
    for position in range(n_ranked):
        low, high = min(low, ranks[position]), max(high, ranks[position])
    # Binary search for the last selected rank, with the bounds snapped to ranks that occur.
    n_better = 0
    while low < high:
        middle = low + ((high - low) >> 1)
        n_within, below, above = 0, 0, _MAX_RANK
        for position in range(n_ranked):
            rank = ranks[position]
            n_within += rank <= middle
            below = max(below, rank if rank <= middle else 0)
            above = min(above, _MAX_RANK if rank <= middle else rank)
        if n_within >= n_to_select:
            high = below
        else:
            low, n_better = above, n_within
    n_selected, n_ties_to_select = 0, n_to_select - n_better
    for position in range(n_ranked):
        is_tied = ranks[position] == low
        pooler.ranked_columns[n_selected] = pooler.ranked_columns[position]
        n_selected += (ranks[position] < low) | (is_tied & (n_ties_to_select > 0))
        n_ties_to_select -= is_tied
    return n_selected


@kernel
def reinforce_columns(pooler: Pooler, inputs: Activity) -> None:
    """Lists the active columns, and applies Eq. 1 of the synapse-update paper to them."""
    synapses = pooler.synapses
    n_active = 0
    for block in range(len(pooler.active_masks)):
        for offset in iterate_bits(pooler.active_masks[block]):
            column = block * BLOCK + offset
            pooler.active[n_active] = column
            n_active += 1
            pooler.n_wins[column] += 1
            active = mask_active_slots(synapses, column, inputs)
            crossed_slots = adapt_permanences(
                synapses, column, active, pooler.increment, -pooler.decrement
            )
            if crossed_slots:
                toggle_in_index(synapses, column, crossed_slots)
    pooler.n_active = n_active
    update_index(synapses.index)
    if pooler.boost_strength:
        _update_duty_cycles(pooler)


@inline_kernel
def _update_duty_cycles(pooler: Pooler) -> None:
    pooler.n_boosted_steps += 1
    rate = 1 / min(pooler.n_boosted_steps, pooler.boost_period)
    for column in range(len(pooler.duty_cycles)):
        pooler.duty_cycles[column] = max(pooler.duty_cycles[column] * (1 - rate), _MIN_DUTY_CYCLE)
    for position in range(pooler.n_active):
        pooler.duty_cycles[pooler.active[position]] += rate
