"""Numerical functions whose results are bit-identical on every machine."""

from typing import Any

import numpy as np

from cla.jit.decorators import inline_kernel, signed, unsigned

_N_SQUARINGS = 10


@inline_kernel
def derive_stream(stream: int, number: int) -> int:
    """Returns output `number` of the SplitMix64 generator seeded with `stream`.

    Outputs seed further streams, so a random choice depends on its key (seed, step, segment) and
    not on the order in which choices are made.
    """
    mixed = np.uint64(stream) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return signed(mixed ^ (mixed >> np.uint64(31)))


@inline_kernel
def draw_integer(stream: int, number: int, n_options: int) -> int:
    """Returns draw `number` of `stream`, uniform in [0, n_options) for `n_options` <= 2**31."""
    return ((derive_stream(stream, number) >> 32) & 0xFFFFFFFF) * n_options >> 32


@inline_kernel
def draw_without_replacement(pool: np.ndarray, n_drawn: int, size: int, stream: int) -> int:
    """Performs step `n_drawn` of a Fisher-Yates shuffle of `pool[:size]`; returns the element."""
    position = unsigned(n_drawn + draw_integer(stream, n_drawn, size - n_drawn))
    element = pool[position]
    pool[position] = pool[n_drawn]
    return element


@inline_kernel
def approximate_exp(exponent: Any) -> Any:
    """Returns (1 + x / 1024) ** 1024 of a float or vector. The C library's exp is not portable."""
    power = exponent * (1 / 2**_N_SQUARINGS) + 1
    for _ in range(_N_SQUARINGS):
        power = power * power
    return power


@inline_kernel
def median_of_three(first: float, second: float, third: float) -> float:
    """Returns the median of three numbers."""
    return max(min(first, second), min(max(first, second), third))
