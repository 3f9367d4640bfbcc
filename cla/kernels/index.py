"""An inverted index from inputs to the segments that have a synapse from them.

Each input (an on-bit or a cell) has a list of entries, each a mask over a block of 64 segments. The
segments of a block tend to share inputs, so one masked addition counts many synapses. Edits to one
block are buffered, and applied to each input's list together.
"""

import numpy as np

from cla.jit.bits import count_bits, find_lowest_bit, iterate_bits
from cla.jit.decorators import inline_kernel, kernel, signed, unsigned
from cla.jit.simd import broadcast, load, store, where
from cla.jit.state import Int64s, State, UInt8s, UInt32s, grow_array, zeros

BLOCK = 64
# A list's capacity doubles when it is relocated, so all its allocations total at most four times
# its length.
MAX_SLACK = 4
LIST_PADDING = 8

_SEARCH_WIDTH = 16
_FIRST_CAPACITY = 4
_MAX_EDITED = 1024
_STRIDE, _MAX_JOINED = 8, 256


def count_blocks(n_segments: int) -> int:
    """Returns the number of blocks needed for `n_segments` segments."""
    return -(-n_segments // BLOCK)


class Index(State):
    """Each input's list of entries, and the latest synapse counts.

    Attributes:
        starts: [input], the index of its first entry.
        lengths: [input], the number of entries in its list.
        capacities: [input], the number of entries that fit before its list is relocated.
        blocks: [entry], a block in which the input has synapses.
        masks: [entry], that block's segments with a synapse from the input.
        n_entries: The number of entries allocated so far.
        longest: The largest capacity of any list.
        edits: [input], the bits to flip in its mask for `edited_block`.
        edited_inputs: The first `n_edited` entries are the inputs that may have pending edits.
        counts: [segment], the result of the last `count_active_synapses`.
        counted_blocks: The first `n_counted` entries are the blocks whose counts may be nonzero,
            ascending.
        is_touched: [block], scratch space.
        joined_blocks: With `joined_masks`, a buffer of the entries that are about to be counted.
    """

    starts: UInt32s
    lengths: UInt32s
    capacities: UInt32s
    blocks: UInt32s
    masks: Int64s
    n_entries: int
    longest: int
    edits: Int64s
    edited_block: int
    edited_inputs: UInt32s
    n_edited: int
    counts: UInt8s
    counted_blocks: UInt32s
    n_counted: int
    is_touched: UInt8s
    joined_blocks: UInt32s
    joined_masks: Int64s

    def __init__(self, n_inputs: int) -> None:
        self.starts, self.lengths, self.capacities = (zeros(n_inputs, np.uint32) for _ in range(3))
        self.blocks, self.masks = zeros(0, np.uint32), zeros(0, np.int64)
        self.edits, self.edited_inputs = zeros(n_inputs, np.int64), zeros(_MAX_EDITED, np.uint32)
        self.counts, self.counted_blocks = zeros(0, np.uint8), zeros(0, np.uint32)
        self.joined_blocks = zeros(_MAX_JOINED, np.uint32)
        self.joined_masks = zeros(_MAX_JOINED, np.int64)
        self.reserve_entries(0)

    def reserve_segments(self, n_segments: int) -> None:
        """Grows the arrays to hold at least `n_segments` segments."""
        n_blocks = count_blocks(n_segments)
        self.counts = grow_array(self.counts, n_blocks * BLOCK, len(self.counts))
        self.counted_blocks = grow_array(self.counted_blocks, n_blocks, self.n_counted)
        self.is_touched = zeros(count_blocks(n_blocks) * BLOCK, np.uint8)

    def reserve_entries(self, n_entries: int) -> None:
        """Grows the arrays to hold at least `n_entries` index entries."""
        length = max(n_entries + _SEARCH_WIDTH, len(self.blocks))
        for name in ("blocks", "masks"):
            setattr(self, name, grow_array(getattr(self, name), length, self.n_entries))


@inline_kernel
def count_entries_needed(index: Index, n_inputs: int, n_segments: int) -> int:
    """Returns the entry capacity required, or 0 if the current capacity suffices.

    It is an upper bound for the case that `n_inputs` inputs each gain `n_segments` segments.
    """
    longest = min(index.longest + n_segments, len(index.counted_blocks))
    n_required = index.n_entries + n_inputs * MAX_SLACK * longest
    return n_required if n_required + _SEARCH_WIDTH > len(index.blocks) else 0


@inline_kernel
def _find_entry(index: Index, source: int, block: int) -> int:
    """Returns the index of the entry for `block` in the list of `source`, or the list's end."""
    position = signed(index.starts[source])
    stop = position + index.lengths[source]
    while True:
        matches = load(index.blocks, position, _SEARCH_WIDTH) == block
        if matches or position + _SEARCH_WIDTH >= stop:
            return unsigned(min(position + find_lowest_bit(matches), stop))
        position += _SEARCH_WIDTH


@inline_kernel
def _copy_entry(index: Index, origin: int, destination: int) -> None:
    index.blocks[destination] = index.blocks[origin]
    index.masks[destination] = index.masks[origin]


@kernel
def _move_list(index: Index, source: int) -> None:
    """Relocates the list of `source` to the end of the entries, with twice the capacity."""
    length = signed(index.lengths[source])
    capacity = max(2 * length, _FIRST_CAPACITY)
    for offset in range(length):
        _copy_entry(index, index.starts[source] + offset, index.n_entries + offset)
    index.starts[source] = index.n_entries
    index.capacities[source] = capacity
    index.n_entries += capacity
    index.longest = max(index.longest, capacity)


@kernel
def update_index(index: Index) -> None:
    """Applies the buffered edits."""
    block = index.edited_block
    for source in index.edited_inputs[: index.n_edited]:
        edit, index.edits[source] = index.edits[source], 0
        if not edit:
            continue
        offset = signed(_find_entry(index, source, block)) - index.starts[source]
        if offset == index.capacities[source]:
            _move_list(index, source)
        # Branch-free: tests for a new entry or an emptied entry would be mispredicted.
        start, length = signed(index.starts[source]), signed(index.lengths[source])
        entry, is_existing = unsigned(start + offset), offset < length
        mask = index.masks[entry] * is_existing ^ edit
        index.blocks[entry], index.masks[entry] = block, mask
        index.lengths[source] = length + (not is_existing) - (mask == 0)
        _copy_entry(index, entry if mask else unsigned(start + length - 1), entry)
    index.n_edited = 0


@inline_kernel
def gather_edits(index: Index, segment: int, sources: np.ndarray, slots: int) -> None:
    """Buffers toggling `segment` in the lists of the `sources` that the mask `slots` selects."""
    if index.edited_block != segment >> 6 or index.n_edited > _MAX_EDITED - count_bits(slots):
        update_index(index)
    n_edited = index.n_edited
    for slot in iterate_bits(slots):
        source = sources[unsigned(slot)]
        index.edited_inputs[unsigned(n_edited)] = source
        n_edited += index.edits[source] == 0
        index.edits[source] ^= 1 << (segment & 63)
    index.edited_block, index.n_edited = segment >> 6, n_edited


@inline_kernel
def _count_joined(index: Index, n_joined: int) -> None:
    for entry in range(n_joined):
        block = index.joined_blocks[entry]
        counts = load(index.counts, block * BLOCK, BLOCK)
        store(index.counts, block * BLOCK, where(index.joined_masks[entry], counts + 1, counts))
        index.is_touched[block] = 1


@kernel
def count_active_synapses(index: Index, sources: np.ndarray) -> None:
    """Sets `index.counts` to each segment's number of indexed synapses from `sources`."""
    update_index(index)
    for position in range(index.n_counted):
        store(index.counts, index.counted_blocks[position] * BLOCK, broadcast(np.uint8(0), BLOCK))
    # The lists are first concatenated in fixed-length strides, since a loop over each list would
    # end with a mispredicted branch.
    n_joined = 0
    for source in sources:
        entry, n_remaining = signed(index.starts[source]), signed(index.lengths[source])
        while True:
            store(index.joined_blocks, n_joined, load(index.blocks, entry, _STRIDE))
            store(index.joined_masks, n_joined, load(index.masks, entry, _STRIDE))
            n_joined += min(n_remaining, _STRIDE)
            if n_joined > _MAX_JOINED - _STRIDE:
                _count_joined(index, n_joined)
                n_joined = 0
            entry, n_remaining = entry + _STRIDE, n_remaining - _STRIDE
            if n_remaining <= 0:
                break
    _count_joined(index, n_joined)
    n_counted = 0
    for first_block in range(0, len(index.is_touched), BLOCK):
        for offset in iterate_bits(load(index.is_touched, first_block, BLOCK) != 0):
            index.counted_blocks[n_counted] = first_block + offset
            n_counted += 1
        store(index.is_touched, first_block, broadcast(np.uint8(0), BLOCK))
    index.n_counted = n_counted


@inline_kernel
def mask_segments_above(index: Index, block: int, threshold: int) -> int:
    """Returns the mask of the segments in `block` whose latest count exceeds `threshold`."""
    return load(index.counts, block * BLOCK, BLOCK) > threshold


@kernel
def list_segments_above(index: Index, threshold: int, segments: np.ndarray) -> int:
    """Writes the segments whose latest count exceeds `threshold`, and returns their number.

    It writes up to `LIST_PADDING` further entries of `segments`, which avoids a branch per segment.
    """
    n_listed = 0
    for position in range(index.n_counted):
        block = index.counted_blocks[position]
        mask, end = mask_segments_above(index, block, threshold), n_listed
        n_listed += count_bits(mask)
        while True:
            for offset in range(LIST_PADDING):
                segments[unsigned(end) + offset] = block * BLOCK + find_lowest_bit(mask)
                mask &= mask - 1
            end += LIST_PADDING
            if not mask:
                break
    return n_listed
