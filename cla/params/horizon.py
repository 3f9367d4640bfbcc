"""Parses a forecast horizon: one number of rows ahead, or several, as in `1..24`."""

import functools
import itertools
import numbers
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

MAX_HORIZON, MAX_HORIZONS = 10**7, 1000
_RULE = "it must be numbers of rows ahead, each at least 1, as in 6, 1..24 or [1, 6, 24]"


def normalise_horizon(horizon: Any) -> int | str:
    """Returns the canonical form of `horizon`: an integer, or a string such as `1..6,24`."""
    steps = _parse_steps(horizon)
    if len(steps) == 1:
        return steps[0]
    runs = (
        [step for _, step in run] for _, run in itertools.groupby(enumerate(steps), _get_run_key)
    )
    return ",".join(f"{run[0]}..{run[-1]}" if run[1:] else str(run[0]) for run in runs)


Horizon = Annotated[int | str, BeforeValidator(normalise_horizon)]


@functools.lru_cache(256)
def list_horizons(horizon: int | str) -> tuple[int, ...]:
    """Returns the steps of `horizon`, ascending."""
    return tuple(_parse_steps(horizon))


def _get_run_key(numbered: tuple[int, int]) -> int:
    return numbered[1] - numbered[0]


def _parse_steps(horizon: Any) -> list[int]:
    if isinstance(horizon, str):
        horizon = horizon.split(",")
    steps: set[int] = set()
    for part in horizon if isinstance(horizon, list | tuple | range) else [horizon]:
        first, last = _parse_bounds(part)
        if not 1 <= first <= last:
            raise ValueError(_RULE)
        if last > MAX_HORIZON:
            raise ValueError(f"it must not exceed {MAX_HORIZON:,}")
        steps.update(range(first, last + 1)[: MAX_HORIZONS + 1])
        if len(steps) > MAX_HORIZONS:
            raise ValueError(f"it may have at most {MAX_HORIZONS:,} steps")
    if not steps:
        raise ValueError(_RULE)
    return sorted(steps)


def _parse_bounds(part: Any) -> tuple[int, int]:
    if isinstance(part, numbers.Real) and part % 1 == 0:
        return int(part), int(part)  # type: ignore[call-overload]
    if isinstance(part, str) and (
        match := re.fullmatch(r" *(\d{1,9}) *(?:\.\. *(\d{1,9}) *)?", part)
    ):
        return int(match[1]), int(match[2] or match[1])
    raise ValueError(_RULE)
