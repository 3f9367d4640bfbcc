"""The first layer's columns: their division among the input fields, and their initial synapses."""

import numpy as np

from cla.jit.decorators import kernel
from cla.jit.state import Int64s, State, UInt32s, zeros
from cla.kernels.activity import prepare_lookups
from cla.kernels.arithmetic import derive_stream, draw_integer, draw_without_replacement
from cla.kernels.encoder import Encoder
from cla.kernels.pooler import Pooler, activate_top_columns, deactivate_columns, reinforce_columns
from cla.kernels.synapses import FULL_PERMANENCE, add_synapse, mask_filled_slots, toggle_if_indexed
from cla.params import Params


class Wiring(State):
    """Each input field's columns, which compete only with each other.

    Attributes:
        first_columns: [field + 1], the index of each field's first column.
        n_active: [field], the number of its columns that become active in a step.
        window: The number of adjacent bits that a column may connect to.
        pool: [window], scratch space.
    """

    first_columns: Int64s
    n_active: Int64s
    is_random: bool
    window: int
    pool: UInt32s

    def __init__(self, params: Params) -> None:
        shares = np.array([params.shares[name] for name in params.used_fields])
        self.n_active = 1 + _split_proportionally(params.n_active_columns - len(shares), shares)
        n_inactive = _split_proportionally(params.n_columns - params.n_active_columns, shares)
        self.first_columns = np.cumsum([0, *(self.n_active + n_inactive)])
        self.is_random = params.pooler == "conventional"
        self.window = (
            2 * params.potential_radius + 1 if self.is_random else params.n_column_synapses
        )
        self.pool = zeros(self.window, np.uint32)


def _split_proportionally(total: int, shares: np.ndarray) -> np.ndarray:
    """Splits the integer `total` in proportion to `shares`, by rounding their cumulative sum."""
    cumulative = np.cumsum(shares / shares.max())
    return np.diff(np.floor(cumulative / cumulative[-1] * total + 0.5).astype(np.int64), prepend=0)


@kernel
def wire_columns(wiring: Wiring, pooler: Pooler, encoder: Encoder, stream: int) -> None:
    """Creates each column's synapses, in windows that are evenly spaced over its field's bits.

    The simple pooler connects the whole window at one permanence. The conventional pooler connects
    a random sample of it, at permanences that are uniform up to twice the connection threshold.
    """
    synapses = pooler.synapses
    for field in range(len(wiring.n_active)):
        first_bit, first_column = encoder.first_bits[field], wiring.first_columns[field]
        n_bits = encoder.first_bits[field + 1] - first_bit
        n_columns = wiring.first_columns[field + 1] - first_column
        window = min(wiring.window, n_bits)
        n_starts = n_bits if encoder.is_periodic[field] else n_bits - window + 1
        for column in range(first_column, first_column + n_columns):
            start = (column - first_column) * n_starts // n_columns
            for offset in range(window):
                wiring.pool[offset] = first_bit + (start + offset) % n_bits
            column_stream = derive_stream(stream, column)
            for slot in range(min(pooler.n_synapses, window)):
                bit, permanence = wiring.pool[slot], pooler.initial_permanence
                if wiring.is_random:
                    bit = draw_without_replacement(wiring.pool, slot, window, column_stream)
                    permanence = draw_integer(
                        column_stream, window + slot, 2 * synapses.connected_permanence
                    )
                add_synapse(synapses, column, slot, bit, min(permanence, FULL_PERMANENCE))
            toggle_if_indexed(synapses, column, mask_filled_slots(synapses, column))


@kernel
def pool_fields(wiring: Wiring, pooler: Pooler, encoder: Encoder) -> None:
    """Runs the first layer's pooler on the encoder's on-bits."""
    deactivate_columns(pooler)
    for field in range(len(wiring.n_active)):
        first, stop = encoder.first_on_bits[field], encoder.first_on_bits[field + 1]
        activate_top_columns(pooler, encoder.on_bits.members[first:stop], wiring.n_active[field])
    prepare_lookups(encoder.on_bits)
    reinforce_columns(pooler, encoder.on_bits)
