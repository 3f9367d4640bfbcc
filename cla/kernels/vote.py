"""The vote decoder: predictive cells vote for the bits that their columns are connected to.

Unlike the other decoders, it reads the current synapses, so it runs inside the step loop.
"""

import math

import numpy as np

from cla.calibration import Calibration
from cla.jit.bits import iterate_bits
from cla.jit.decorators import inline_kernel, kernel, unsigned
from cla.jit.state import Int64s, State, zeros
from cla.kernels.activity import Activity, add_member, clear_members
from cla.kernels.memory import Memory, list_active_segments
from cla.kernels.pooler import Pooler
from cla.kernels.synapses import (
    SLOTS,
    mask_connected_slots,
)
from cla.params import Params


class Vote(State):
    """The position of the value's bits, and their vote counts.

    Attributes:
        low: The value of the first bucket.
        span: The distance from `low` to the value of the last bucket.
        n_steps_ahead: [column], the number of steps from the previous horizon to this one. In each,
            predictive cells are treated as active.
        votes: [bit], scratch space.
        best_buckets: [bucket], scratch space for the buckets that tie for the most votes.
    """

    low: float
    span: float
    n_steps_ahead: Int64s
    first_bit: int
    chunk_length: int
    cells_per_column: int
    votes: Int64s
    best_buckets: Int64s

    def __init__(self, params: Params, calibration: Calibration, first_bits: np.ndarray) -> None:
        self.low, self.span = calibration.low, calibration.high - calibration.low
        self.n_steps_ahead = np.diff(params.horizons, prepend=1) * params.temporal_memory
        fields = params.used_fields
        self.first_bit = first_bits[fields.index("value")] if "value" in fields else 0
        self.chunk_length = params.chunk_length
        self.cells_per_column = params.n_decoded_cells // params.n_columns
        self.votes = zeros(int(first_bits[-1]), np.int64)
        self.best_buckets = zeros(params.resolutions["value"], np.int64)


@kernel
def forecast_by_vote(
    vote: Vote, column: int, pooler: Pooler, memory: Memory, cells: Activity
) -> float:
    """Returns the value of the bucket with most votes, or NaN with no votes. Overwrites `cells`."""
    for _ in range(vote.n_steps_ahead[column]):
        _predict_next_cells(memory, cells)
    if vote.n_steps_ahead[column]:
        # Predicting ahead overwrote the segment list and counts that the next step learns from.
        list_active_segments(memory, memory.active, memory.predicting)
    return (
        vote.low + _find_top_bucket(vote, pooler, cells) / (len(vote.best_buckets) - 1) * vote.span
    )


@inline_kernel
def _predict_next_cells(memory: Memory, cells: Activity) -> None:
    """Replaces `cells` with the cells that they would make predictive, without learning."""
    n_segments = list_active_segments(memory, cells, memory.predicting)
    clear_members(cells)
    for segment in memory.predicting[:n_segments]:
        if not cells.is_member[memory.segments.cells[segment]]:
            add_member(cells, memory.segments.cells[segment])


@inline_kernel
def _find_top_bucket(vote: Vote, pooler: Pooler, cells: Activity) -> float:
    """Returns the bucket whose chunk gets most votes (the median on ties), or NaN with no votes."""
    _count_votes(vote, pooler, cells)
    votes = vote.votes[vote.first_bit :]
    window_votes = max_votes = n_best = 0
    for bit in range(vote.chunk_length - 1):
        window_votes += votes[bit]
    for bucket in range(len(vote.best_buckets)):
        window_votes += votes[unsigned(bucket + vote.chunk_length - 1)]
        if window_votes > max_votes:
            max_votes, n_best = window_votes, 0
        vote.best_buckets[n_best] = bucket
        n_best += window_votes == max_votes
        window_votes -= votes[bucket]
    if not max_votes:
        return math.nan
    return (vote.best_buckets[(n_best - 1) // 2] + vote.best_buckets[n_best // 2]) / 2


@inline_kernel
def _count_votes(vote: Vote, pooler: Pooler, cells: Activity) -> None:
    for bit in range(len(vote.votes)):
        vote.votes[bit] = 0
    for position in range(cells.size):
        column = cells.members[position] // vote.cells_per_column
        for slot in iterate_bits(mask_connected_slots(pooler.synapses, column)):
            vote.votes[pooler.synapses.inputs[column * SLOTS + slot]] += 1
