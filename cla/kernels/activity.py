"""A set of on-bits or cells that supports both iteration and vectorised membership tests."""

import numpy as np

from cla.jit.decorators import inline_kernel, inline_view_kernel, kernel, signed, unsigned
from cla.jit.simd import Vector, broadcast, load, shuffle_lanes, to_uint8, where
from cla.jit.state import State, UInt8s, UInt32s, zeros

_WINDOW = 255  # Offsets fit in a byte, with one value reserved for indices outside the window.
_MAX_WINDOWS = 4
_WIDTH = 32
_DESCENDING_BITS = 128 >> np.arange(16, dtype=np.uint8) % 8
_NONE = unsigned(0xFFFFFFFF)


class Activity(State):
    """A set of indices.

    Attributes:
        members: [n_possible]; the first `size` entries are the members, in insertion order.
        is_member: [n_possible], padded with zeros. Empty synapse slots point to the first padding
            entry.
        window_starts: The first `n_windows` entries start index ranges that cover all members.
            Neighbouring columns are active together, so few windows are needed. `n_windows` is 0 if
            more than `_MAX_WINDOWS` would be.
        windows: [window * 32 + byte], `is_member` over each window, as a bitmap.
    """

    members: UInt32s
    is_member: UInt8s
    size: int
    window_starts: UInt32s
    n_windows: int
    windows: UInt8s

    def __init__(self, n_possible: int) -> None:
        self.members = zeros(n_possible, np.uint32)
        self.is_member = zeros(n_possible + _WINDOW + 1, np.uint8)
        self.window_starts = zeros(_MAX_WINDOWS, np.uint32)
        self.windows = zeros(_MAX_WINDOWS * _WIDTH, np.uint8)


@inline_view_kernel
def get_members(activity: Activity) -> np.ndarray:
    """Returns the members in insertion order."""
    return activity.members[: activity.size]


@inline_kernel
def clear_members(activity: Activity) -> None:
    """Empties the set."""
    for member in get_members(activity):
        activity.is_member[member] = 0
    activity.size = 0


@inline_kernel
def add_member(activity: Activity, index: int) -> None:
    """Adds an index that is not yet in the set."""
    size = activity.size
    activity.members[unsigned(size)] = index
    activity.is_member[unsigned(index)] = 1
    activity.size = size + 1


@kernel
def prepare_lookups(activity: Activity) -> None:
    """Rebuilds the window bitmaps. Call it after the set changes, before `find_members`."""
    activity.n_windows, n_windows, covered = 0, 0, unsigned(0)
    while True:
        start = _NONE
        for member in get_members(activity):
            start = min(start, member if member >= covered else _NONE)
        if start == _NONE:
            activity.n_windows = n_windows
            return
        if n_windows == _MAX_WINDOWS:
            return
        for byte in range(_WIDTH):
            bits = load(activity.is_member, start + 8 * byte, 8) != 0
            activity.windows[n_windows * _WIDTH + byte] = bits
        activity.windows[n_windows * _WIDTH + _WIDTH - 1] &= 0x7F  # The reserved offset.
        activity.window_starts[n_windows], covered = start, unsigned(start + _WINDOW)
        n_windows += 1


@inline_kernel
def find_members(activity: Activity, indices: np.ndarray, first: int) -> int:
    """Returns a mask with bit i set if `indices[first + i]` is a member, for i below 32."""
    mask = 0
    for window in range(activity.n_windows):
        # Unsigned, so an index below the window wraps around to a large offset.
        offsets = load(indices, first, _WIDTH) - activity.window_starts[window]
        mask |= _test_bits(activity, window, to_uint8(min(offsets, _WINDOW)))
    if not activity.n_windows:
        for offset in range(_WIDTH):
            mask |= signed(activity.is_member[indices[unsigned(first + offset)]]) << offset
    return mask


@inline_kernel
def _test_bits(activity: Activity, window: int, offsets: Vector) -> int:
    """Returns the mask of the lanes of `offsets` that are members of `window`."""
    positions = (offsets >> 3) & 15
    lower = shuffle_lanes(load(activity.windows, window * _WIDTH, 16), positions)
    upper = shuffle_lanes(load(activity.windows, window * _WIDTH + 16, 16), positions)
    # With the table in ascending order, ARM would look up one lane at a time.
    bits = shuffle_lanes(
        load(_DESCENDING_BITS, 0, 16), broadcast(np.uint8(7), _WIDTH) - (offsets & 7)
    )
    return (where(offsets < 128, lower, upper) & bits) != 0
