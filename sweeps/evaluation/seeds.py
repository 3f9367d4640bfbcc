"""Every random choice of a sweep, derived from its one seed."""

import hashlib
from typing import Literal

Stage = Literal["search", "selection", "measurement"]


def derive_seed(seed: int, *purpose: str | int) -> int:
    """Returns a 31-bit seed that is independent of those for other purposes."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:4]) >> 1


def derive_stage_seeds(seed: int, stage: Stage, count: int) -> list[int]:
    """Returns a stage's evaluation seeds. All configs share them, so comparisons are paired."""
    return [derive_seed(seed, stage, index) for index in range(count)]
