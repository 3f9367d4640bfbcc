"""A search's ranges and lists as Optuna distributions, and points in them."""

import bisect
import functools
import itertools
import math
from typing import Any, cast

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from sweeps.spec.dimensions import (
    Dimension,
    Range,
    count_cells,
    count_values,
    get_value,
    list_branches,
)
from sweeps.spec.model import ModelSpec, Spec


class Space:
    """The searched parameters of one model, in alphabetical order.

    A sampler proposes a value for each of them. `ModelSpec.select_active` then drops those whose
    conditions do not hold.
    """

    def __init__(self, spec: Spec, model_spec: ModelSpec) -> None:
        self._dimensions, self._conditions = model_spec.dimensions, model_spec.conditions
        model = spec.get_model_definition(model_spec.model)
        self.distributions: dict[str, BaseDistribution] = {
            name: _build_distribution(
                dimension, model.is_integer(name, dimension.low, dimension.step)
            )
            if isinstance(dimension, Range)
            else CategoricalDistribution(dimension)
            for name, dimension in self._dimensions.items()
        }

    def map_point(self, point: list[float]) -> dict[str, Any]:
        """Returns the config at a point of the unit cube. Uniform points give uniform configs."""
        config = {}
        for (name, dimension), fraction in zip(self._dimensions.items(), point, strict=True):
            if isinstance(dimension, Range) and dimension.log:
                margin = (dimension.step or 0) / 2
                low, high = dimension.low - margin, dimension.high + margin
                config[name] = low * (high / low) ** fraction
            elif isinstance(dimension, Range) and not dimension.step:
                config[name] = dimension.low + fraction * (dimension.high - dimension.low)
            else:
                config[name] = get_value(dimension, int(fraction * count_values(dimension)))
        return self.round_params(config)

    @property
    def numeric_names(self) -> list[str]:
        """The parameters that are ranges of more than one value."""
        return [
            name
            for name, dimension in self._dimensions.items()
            if isinstance(dimension, Range) and dimension.size > 1
        ]

    def get_coordinate(self, name: str, value: float) -> float:
        """Returns the coordinate at which `map_point` gives `value`, for one of `numeric_names`."""
        dimension = cast("Range", self._dimensions[name])
        margin = (dimension.step or 0) / 2
        low, high = dimension.low - margin, dimension.high + margin
        if dimension.log:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (dimension.size * dimension.step if dimension.step else high - low)

    def get_cell(self, number: int) -> dict[str, Any]:
        """Returns a grid's cell. The last parameter changes fastest."""
        branches, starts = self._branches
        branch_index = bisect.bisect_right(starts, number % starts[-1]) - 1
        number -= starts[branch_index]
        config = {name: get_value(dimension, 0) for name, dimension in self._dimensions.items()}
        for name, dimension in reversed(branches[branch_index].items()):
            number, index = divmod(number, int(count_values(dimension)))
            config[name] = get_value(dimension, index)
        return self.round_params(config)

    @functools.cached_property
    def _branches(self) -> tuple[list[dict[str, Dimension]], list[int]]:
        """The grid's branches, and the number of each one's first cell, followed by the total."""
        branches = list_branches(self._dimensions, self._conditions)
        sizes = (int(count_cells(branch)) for branch in branches)
        return branches, [*itertools.accumulate(sizes, initial=0)]

    def round_params(self, config: dict[str, Any]) -> dict[str, Any]:
        """Rounds away the last bits of sampled numbers, which can differ between CPUs."""
        rounded = {}
        for name, distribution in self.distributions.items():
            value = config[name]
            if isinstance(distribution, IntDistribution):
                value = min(max(round(value), distribution.low), distribution.high)
            elif isinstance(distribution, FloatDistribution):
                value = round(value, 12) if distribution.step else float(f"{value:.5g}")
                value = min(max(float(value), distribution.low), distribution.high)
            rounded[name] = value
        return rounded


def _build_distribution(dimension: Range, is_integer: bool) -> BaseDistribution:
    low, high, step = dimension.low, dimension.high, dimension.step
    if step:
        high = round(low + (dimension.size - 1) * step, 12)
    if is_integer:
        return IntDistribution(int(low), int(high), log=dimension.log, step=int(step or 1))
    return FloatDistribution(low, high, log=dimension.log, step=step)
