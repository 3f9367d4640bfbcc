"""The values of searched parameters, and the cells of a conditional grid."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from cla.params.base import CaselessChoices
from cla.params.conditions import find_inactive

MAX_TRIALS = 1_000_000


class SpecModel(CaselessChoices):
    """The base class of a spec and its parts."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Range(SpecModel):
    """The values of a numeric parameter to search."""

    low: float = Field(description="The lowest value.")
    high: float = Field(description="The highest value.")
    step: float | None = Field(None, gt=0, description="The spacing; 1 for whole numbers.")
    log: bool = Field(False, description="Sample evenly in the logarithm.")

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low is {self.low:g} but must not exceed high ({self.high:g})")
        if self.log and self.low <= 0:
            raise ValueError(f"low is {self.low:g} but must be above 0 on a log scale")
        if self.step and not (self.step >= 1e-12 and (self.high - self.low) / self.step <= 1e15):
            raise ValueError(f"step is {self.step:g}, too fine to count; leave it out")
        if self.log and self.step not in (None, 1):
            raise ValueError("a range has a step or a log scale, not both")
        return self

    @property
    def size(self) -> float:
        """How many values it holds."""
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, int | float) or not self.low <= value <= self.high + 1e-12:
            return False
        step_count = (value - self.low) / (self.step or 1)
        return not self.step or abs(step_count - round(step_count)) < 1e-9


Dimension = Range | list[Any]
Conditions = dict[str, dict[str, Dimension]]
"""Maps each conditional parameter to its parents, and each parent to the values that it needs."""


def count_values(dimension: Dimension) -> float:
    """Returns the number of values in `dimension`, which is infinite for a continuous range."""
    return dimension.size if isinstance(dimension, Range) else len(dimension)


def get_value(dimension: Dimension, index: int) -> Any:
    """Returns the value at `index` of a list or of a range with a step."""
    if isinstance(dimension, Range):
        return round(dimension.low + index * dimension.step, 12) if index else dimension.low  # type: ignore[operator]
    return dimension[index]


def list_branches(
    dimensions: Mapping[str, Dimension], conditions: Conditions
) -> list[dict[str, Dimension]]:
    """Splits a grid into grids without conditions, one for each combination of active parents."""
    parents = sorted({parent for needs in conditions.values() for parent in needs})
    indices = [range(int(count_values(dimensions[name]))) for name in parents]
    branches = {}
    for combination in itertools.product(*indices):
        values = {
            name: get_value(dimensions[name], index)
            for name, index in zip(parents, combination, strict=True)
        }
        inactive = find_inactive(conditions, values)
        key = repr([(name, value) for name, value in values.items() if name not in inactive])
        branches[key] = {
            name: [values[name]] if name in values else dimension
            for name, dimension in dimensions.items()
            if name not in inactive
        }
    return list(branches.values())


def count_cells(dimensions: Mapping[str, Dimension], conditions: Conditions | None = None) -> float:
    """Returns the number of distinct configs; an upper bound if the parents have too many."""
    parents = {parent for needs in (conditions or {}).values() for parent in needs}
    if conditions and _multiply_sizes([dimensions[name] for name in parents]) <= MAX_TRIALS:
        return sum(map(count_cells, list_branches(dimensions, conditions)))
    return _multiply_sizes(list(dimensions.values()))


def _multiply_sizes(dimensions: Sequence[Dimension]) -> float:
    return math.prod(float(count_values(dimension)) for dimension in dimensions)
