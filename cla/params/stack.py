"""Parameters of the layers above the first, and of their feedback."""

import functools
import json
import math
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from cla.params.base import MAX_STEPS, ModelParams, Scalar, parameter
from cla.params.memory import MemoryParams
from cla.params.pooler import PoolerParams
from cla.validation_errors import format_validation_error

_FEEDBACK_PARAMS = ("alpha", "fed_back_cells_learn")
_LAYER_PARAMS = tuple(
    name
    for name in PoolerParams.model_fields | MemoryParams.model_fields
    if name not in (*ModelParams.model_fields, "pooler", "potential_radius", "temporal_memory")
)


class StackParams(MemoryParams, PoolerParams):
    """The parameters of a layer and of the layers above it."""

    alpha: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = parameter(
        1.0,
        "The share of n_ar that a cell needs when the layer above predicts it; 1 is one layer, "
        "and `auto` sets itself.",
        origin="paper",
        search={"low": 0, "high": 1, "step": 0.05},
    )
    fed_back_cells_learn: bool = parameter(
        False,
        "Whether a cell that the layer above predicted reinforces its segments when it is right.",
        origin="paper",
        search=[False, True],
        formerly=True,
    )
    n_layers: int = parameter(
        2,
        "Layers in all, unless alpha is 1.",
        origin="paper",
        search=[1, 2, 3, 4],
        formerly=2,
        ge=1,
        le=16,
    )
    second_layer_start: int = parameter(
        10_000,
        "Steps before the second layer starts, and from each layer's start to the next one's.",
        origin="paper",
        ge=0,
        le=MAX_STEPS,
    )
    second_layer_cells_per_column: int = parameter(
        5, "Cells in a column of the layers above the first.", origin="paper", ge=1, le=64
    )
    upper: dict[str, Scalar] = parameter(
        {}, "Pooler and memory parameters that differ above the first layer, as `upper.n_ar`."
    )

    @model_validator(mode="after")
    def _check_upper(self) -> Self:
        for name in self.upper.keys() - {*_LAYER_PARAMS, *_FEEDBACK_PARAMS}:
            valid_names = ", ".join([*_LAYER_PARAMS, *_FEEDBACK_PARAMS])
            raise ValueError(
                f"upper.{name} is no parameter of the upper layers; they have {valid_names}"
            )
        if self.upper:
            try:
                validated = self._build_upper_params()
            except ValidationError as error:
                raise ValueError(f"in the upper layers, {format_validation_error(error)}") from None
            self.upper.update(validated.model_dump(include=set(self.upper)))
        return self

    def _build_upper_params(self) -> StackParams:
        inherited = {name: getattr(self, name) for name in (*_LAYER_PARAMS, *_FEEDBACK_PARAMS)}
        inherited["cells_per_column"] = self.second_layer_cells_per_column
        return _parse_layer(json.dumps(inherited | self.upper))

    @property
    def has_second_layer(self) -> bool:
        """Whether a second layer will start."""
        return self.temporal_memory and self.alpha != 1 and self.n_layers > 1

    def layers(self, n_steps: float = math.inf) -> list[tuple[StackParams, int]]:
        """Returns the parameters and the first step of each layer that starts, bottom up."""
        if not self.has_second_layer:
            return [(self, 0)]
        above = self._build_upper_params()
        levels = range(1, 2 if above.alpha == 1 else self.n_layers)
        starts = (level * self.second_layer_start for level in levels)
        return [(self, 0), *((above, start) for start in starts if start < n_steps)]

    @property
    def relaxed_threshold(self) -> int | None:
        """floor(alpha * n_ar): a fed-back cell needs more synapses than this. None for `auto`."""
        # Rounded first, since 0.58 * 50 is just under 29 in binary.
        return None if self.alpha == "auto" else math.floor(round(self.alpha * self.n_ar, 9))

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        reasons, layers = super().get_inactive_parameters(n_steps), self.layers(n_steps)
        if len(layers) == 1:
            return reasons | self._get_inactive_with_one_layer(n_steps)
        if not self.upper:
            return reasons
        inactive_above = super(StackParams, layers[1][0]).get_inactive_parameters(n_steps)
        if len(layers) == 2 and (self.n_layers == 2 or layers[1][0].alpha != 1):
            inactive_above |= dict.fromkeys(_FEEDBACK_PARAMS, "no third layer starts")
        # The upper layers may inherit and use a parameter that the first layer does not use.
        for name in _LAYER_PARAMS - inactive_above.keys() - self.upper.keys():
            reasons.pop(name, None)
        if "cells_per_column" in self.upper:
            reasons["second_layer_cells_per_column"] = "upper.cells_per_column replaces it"
        return reasons | {
            f"upper.{n}": reason for n, reason in inactive_above.items() if n in self.upper
        }

    def _get_inactive_with_one_layer(self, n_steps: int) -> dict[str, str]:
        names = {
            *_FEEDBACK_PARAMS,
            "n_layers",
            "second_layer_start",
            "second_layer_cells_per_column",
        }
        names |= {f"upper.{name}" for name in self.upper}
        if not self.temporal_memory:
            return dict.fromkeys(sorted(names), "temporal_memory is off")
        causes = {
            "second_layer_start": n_steps <= self.second_layer_start
            and f"the series ends after {n_steps} steps, before the second layer starts "
            f"(second_layer_start is {self.second_layer_start})",
            "alpha": self.alpha == 1 and "alpha is 1, so there is no second layer",
            "n_layers": self.n_layers == 1 and "n_layers is 1",
        }
        # A parameter that is the only reason why no second layer starts does have an effect.
        return {
            name: reason
            for name in sorted(names)
            if (
                reason := next(
                    (cause for cause_name, cause in causes.items() if cause and cause_name != name),
                    None,
                )
            )
        }

    def get_canonical_params(self, n_steps: int) -> dict[str, Scalar]:
        canonical, layers = super().get_canonical_params(n_steps), self.layers(n_steps)
        for name in ("alpha", "upper.alpha", "n_layers"):
            canonical.pop(name, None)
        if len(layers) == 1:
            canonical.pop("second_layer_start", None)
            return canonical
        canonical["alpha"] = self.relaxed_threshold
        if len(layers) > 2:
            canonical |= {"n_layers": len(layers), "upper.alpha": layers[1][0].relaxed_threshold}
        return canonical


@functools.lru_cache(maxsize=64)
def _parse_layer(text: str) -> StackParams:
    """Validates a layer's parameters once, since a sweep's driver asks for each config's often."""
    return StackParams.model_validate(json.loads(text))
