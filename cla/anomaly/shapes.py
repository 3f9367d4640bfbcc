"""The shape signal: the distance to the nearest earlier subsequence (a left matrix profile)."""

import math
from typing import ClassVar

import numpy as np

from cla.anomaly.blocks import Blocks, add_to_block
from cla.jit.decorators import kernel
from cla.jit.state import Float64s, State, UInt8s, zeros

_HISTORY_LENGTH = 1024


class Shapes(State):
    """The latest block means. A shape is a subsequence of `length` consecutive means.

    Attributes:
        means: [n % _HISTORY_LENGTH], stored twice so that every subsequence is one slice. A missing
            block repeats the previous mean.
        is_present: [n % length], whether the block was not missing.
        n_means: The number of means stored so far.
        next_block: The index of the block after the last stored one.
        distance: The distance of the latest shape, or NaN if there is too little data.
        sums: Scratch space, with one entry per earlier shape.
    """

    _saved_fields = ("blocks", "means", "is_present", "n_means", "next_block", "distance")
    _stored_names: ClassVar = {"is_present": "is_known"}

    blocks: Blocks
    means: Float64s
    is_present: UInt8s
    n_means: int
    next_block: int
    distance: float
    sums: Float64s

    def __init__(self, block_size: int, length: int) -> None:
        self.blocks = Blocks(block_size)
        self.means, self.sums = (
            zeros(2 * _HISTORY_LENGTH, np.float64),
            zeros(_HISTORY_LENGTH, np.float64),
        )
        self.is_present = zeros(length, np.uint8)
        self.distance = math.nan


@kernel
def measure_shape(shapes: Shapes, position: int, value: float) -> float:
    """Adds a row, and returns the mean absolute distance as of the last complete block."""
    mean = add_to_block(shapes.blocks, position, value)
    if not math.isnan(mean):
        previous = shapes.means[(shapes.n_means - 1) % _HISTORY_LENGTH] if shapes.n_means else mean
        for _ in range(min(shapes.blocks.number - shapes.next_block, len(shapes.is_present))):
            _append_mean(shapes, previous, 0)
        _append_mean(shapes, mean, 1)
        shapes.next_block = shapes.blocks.number + 1
        shapes.distance = _find_nearest(shapes)
    return shapes.distance


@kernel
def _append_mean(shapes: Shapes, mean: float, is_present: int) -> None:
    slot = shapes.n_means % _HISTORY_LENGTH
    shapes.means[slot] = shapes.means[slot + _HISTORY_LENGTH] = mean
    shapes.is_present[shapes.n_means % len(shapes.is_present)] = is_present
    shapes.n_means += 1


@kernel
def _find_nearest(shapes: Shapes) -> float:
    """Returns the latest shape's distance, on its present blocks, to the nearest disjoint one."""
    length, n_stored = len(shapes.is_present), min(shapes.n_means, _HISTORY_LENGTH)
    n_earlier = n_stored - 2 * length + 1
    if n_earlier < length // 2:
        return math.nan
    oldest, sums, n_present = (
        (shapes.n_means - n_stored) % _HISTORY_LENGTH,
        shapes.sums[:n_earlier],
        0,
    )
    for i in range(len(sums)):
        sums[i] = 0.0
    for offset in range(length):
        if shapes.is_present[(shapes.n_means + offset) % length]:
            n_present += 1
            mean, earlier = (
                shapes.means[oldest + n_stored - length + offset],
                shapes.means[oldest + offset :],
            )
            for i in range(len(sums)):
                sums[i] += abs(earlier[i] - mean)
    # Non-negative floats sort as their bit patterns do, and an integer minimum vectorises.
    nearest = np.float64(math.inf).view(np.int64)
    for i in range(len(sums)):
        nearest = min(nearest, np.float64(sums[i]).view(np.int64))
    return np.int64(nearest).view(np.float64) / n_present if 2 * n_present >= length else math.nan
