"""Means of consecutive rows (piecewise aggregate approximation)."""

import math

from cla.jit.decorators import inline_kernel
from cla.jit.state import State


class Blocks(State):
    """The current block. Block b starts at position b * size; missing rows occupy positions too.

    Attributes:
        number: The index of the current block.
        total: The sum of its values so far, and `count` their number.
    """

    _saved_fields = ("number", "total", "count")

    size: int
    number: int
    total: float
    count: int

    def __init__(self, size: int) -> None:
        self.size = size


@inline_kernel
def add_to_block(blocks: Blocks, position: int, value: float) -> float:
    """Returns the block's mean if this row ends it and at most 25% is missing, or else NaN."""
    if position // blocks.size != blocks.number:
        blocks.number, blocks.total, blocks.count = position // blocks.size, 0.0, 0
    blocks.total += value
    blocks.count += 1
    is_complete = (position + 1) % blocks.size == 0 and 4 * blocks.count >= 3 * blocks.size
    return blocks.total / blocks.count if is_complete else math.nan
