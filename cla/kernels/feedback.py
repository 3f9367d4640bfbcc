"""Feedback from a layer's predictions to the layer below, and its hit counts."""

from typing import ClassVar

import numpy as np

from cla.io.state_dict import StateDictReader
from cla.jit.bits import count_bits, iterate_bits
from cla.jit.decorators import inline_kernel, kernel, signed, unsigned
from cla.jit.simd import load, store, where
from cla.jit.state import Float64s, State, UInt8s, UInt32s, zeros
from cla.kernels.index import BLOCK, list_segments_above
from cla.kernels.memory import Memory, make_predictive
from cla.kernels.pooler import Pooler, has_column
from cla.kernels.synapses import SLOTS, load_inputs, mask_connected_slots
from cla.params.stack import StackParams

DISABLED = SLOTS
"""A threshold that no segment can exceed. With it, no cell is marked as fed back."""


class Feedback(State):
    """The feedback that a layer receives. Hit counts are maintained only if `is_adaptive`.

    A feedback-only column is one that only feedback would predict. Its support is the largest
    number of synapses to active cells on any segment of its fed-back cells.

    Attributes:
        threshold: A fed-back cell needs a segment with more synapses to active cells than this.
        support: [column], 0 unless the column is feedback-only.
        feedback_only_columns: The first `n_feedback_only` entries are valid.
        n_predictions: [support], the exponentially decayed count of feedback-only columns.
        n_hits: [support], the same for those that then became active.
        cells: Scratch space for one column's interlayer synapses.
    """

    _saved_fields = ("threshold", "n_predictions", "n_hits")
    _stored_names: ClassVar = {"n_predictions": "n_offered", "n_hits": "n_right"}

    threshold: int
    is_adaptive: bool
    n_fed_back: int
    support: UInt8s
    feedback_only_columns: UInt32s
    n_feedback_only: int
    n_predictions: Float64s
    n_hits: Float64s
    cells: UInt32s

    def __init__(self, params: StackParams) -> None:
        threshold = params.relaxed_threshold
        self.is_adaptive = threshold is None
        self.threshold = DISABLED if threshold is None else threshold
        self.support = zeros(params.n_columns, np.uint8)
        self.feedback_only_columns = zeros(params.n_columns, np.uint32)
        self.n_predictions, self.n_hits = (zeros(SLOTS + 1, np.float64) for _ in range(2))
        self.cells = zeros(SLOTS, np.uint32)

    def load_state_dict(self, saved: StateDictReader) -> None:
        super().load_state_dict(saved)
        saved.check_rule(self.threshold <= DISABLED, "threshold", f"be at most {DISABLED}")


@kernel
def apply_feedback(feedback: Feedback, below: Memory, pooler: Pooler, above: Memory) -> None:
    """Makes cells of the layer below predictive by the relaxed rule (double-layer paper, 3.3).

    A segment that exceeds only the relaxed threshold is not added to `below.predicting`, so it does
    not learn from the prediction.
    """
    _mark_fed_back_cells(feedback, below, pooler, above)
    if feedback.is_adaptive:
        _list_feedback_only_columns(feedback, below)
    if feedback.threshold == DISABLED:
        _unmark_cells(feedback, below)
        return
    n_supported = list_segments_above(
        below.segments.synapses.index, feedback.threshold, below.batch
    )
    n_fed_back = 0
    for segment in below.batch[:n_supported]:
        below.batch[unsigned(n_fed_back)] = segment
        n_fed_back += below.is_fed_back[below.segments.cells[segment]]
    for segment in below.batch[:n_fed_back]:
        make_predictive(below, segment)


@inline_kernel
def _unmark_cells(feedback: Feedback, below: Memory) -> None:
    feedback.n_fed_back = 0
    for cell in range(len(below.is_fed_back)):
        below.is_fed_back[cell] = 0


@inline_kernel
def _mark_fed_back_cells(feedback: Feedback, below: Memory, pooler: Pooler, above: Memory) -> None:
    """Marks the cells that have a connected interlayer synapse to a predictive column above."""
    _unmark_cells(feedback, below)
    interlayer = pooler.synapses
    for block in range(len(above.predictive_masks)):
        for offset in iterate_bits(above.predictive_masks[block]):
            column = block * BLOCK + offset
            connected = mask_connected_slots(interlayer, column)
            cells = where(connected, load_inputs(interlayer, column), interlayer.no_input)
            store(feedback.cells, 0, cells)
            for slot in range(pooler.n_synapses):
                below.is_fed_back[feedback.cells[slot]] = 1
    below.is_fed_back[interlayer.no_input] = 0
    n_fed_back = 0
    for cell in range(0, interlayer.no_input, BLOCK):
        n_fed_back += count_bits(load(below.is_fed_back, cell, BLOCK) != 0)
    feedback.n_fed_back = n_fed_back


@inline_kernel
def _list_feedback_only_columns(feedback: Feedback, below: Memory) -> None:
    """Lists the columns that only feedback would predict, and sets their `support`."""
    for position in range(feedback.n_feedback_only):
        feedback.support[feedback.feedback_only_columns[position]] = 0
    n_feedback_only, synapses = 0, below.segments.synapses
    for segment in below.batch[: list_segments_above(synapses.index, signed(0), below.batch)]:
        column = below.segments.columns[segment]
        if below.is_fed_back[below.segments.cells[segment]] and not below.predictive_cells[column]:
            if not feedback.support[column]:
                feedback.feedback_only_columns[n_feedback_only] = column
                n_feedback_only += 1
            feedback.support[column] = max(feedback.support[column], synapses.index.counts[segment])
    feedback.n_feedback_only = n_feedback_only


@kernel
def update_feedback_hit_counts(feedback: Feedback, pooler: Pooler) -> None:
    """Counts the previous step's feedback-only columns, and those that are now active."""
    for position in range(feedback.n_feedback_only):
        column = feedback.feedback_only_columns[position]
        feedback.n_predictions[feedback.support[column]] += 1
        feedback.n_hits[feedback.support[column]] += has_column(pooler.active_masks, column)
