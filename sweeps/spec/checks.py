"""Rejects parameters that are unknown, invalid or too large, before any work starts."""

import contextlib
import math
import random
from collections.abc import Iterator
from typing import Any

import psutil

from sweeps.errors import UserError, create_unknown_name_error
from sweeps.spec.conditions import validate_conditions
from sweeps.spec.dimensions import Dimension, Range
from sweeps.spec.model import ModelSpec, Spec
from sweeps.usercode import get_attribute_name

_RANDOM_CORNER_COUNT = 24
_MAX_PARAMETERS = 500


def validate_parameters(spec: Spec, model_spec: ModelSpec) -> ModelSpec:
    """Returns `model_spec` with each value in its parameter's type, or raises a UserError."""
    dimensions, model = model_spec.dimensions, spec.get_model_definition(model_spec.model)
    if len(model_spec.fixed) + len(dimensions) > _MAX_PARAMETERS:
        raise UserError(f"a model may have at most {_MAX_PARAMETERS} parameters set")
    for name in [*model_spec.fixed, *dimensions]:
        if model.get_schema(name) is None:
            kind = f"{get_attribute_name(model_spec.model)} parameter"
            raise create_unknown_name_error(kind, name, model.parameters)
        if name in model_spec.fixed and name in dimensions:
            raise UserError(f"{name} is both fixed and searched; remove one of the two")
        if name in model_spec.conditions and model.parameters.get(name, {}).get("required"):
            raise UserError(f"search.{name} has `when`, so {name} needs a default in the model")

    def build_first_valid(overrides: dict[str, Any]) -> dict[str, Any]:
        # Some rules involve two parameters, so a value is invalid only if it is so at every corner.
        errors = []
        for corner in _iterate_corners(dimensions):
            try:
                return spec.build_params(model_spec, corner | overrides)
            except UserError as error:
                errors.append(error)
        raise errors[0]

    example = build_first_valid({})
    typed: dict[str, Dimension] = {}
    for name, dimension in dimensions.items():
        values = [
            build_first_valid({name: value}).get(name, value) for value in list_ends(dimension)
        ]
        if not isinstance(dimension, Range):
            typed[name] = list(dict.fromkeys(values))
            continue
        if isinstance(values[0], bool) or not isinstance(values[0], int | float):
            raise UserError(f"search.{name} must be a list of values, since {name} is not a number")
        is_integer = model.is_integer(name, dimension.low, dimension.step)
        if is_integer and (dimension.step or 1) % 1:
            raise UserError(f"search.{name}.step is {dimension.step} but must be a whole number")
        if not is_integer and dimension.log and dimension.step:
            raise UserError(f"search.{name} has a step or a log scale, not both")
        if is_integer:
            dimension = dimension.model_copy(update={"step": dimension.step or 1.0})
        if spec.get_sampler_name(model_spec) == "grid" and dimension.size == math.inf:
            raise UserError(f"a grid needs a `step` or a list of values for search.{name}")
        typed[name] = dimension
    fixed = {name: example.get(name, value) for name, value in model_spec.fixed.items()}
    search = model_spec.search if model_spec.search == "default" else typed
    return validate_conditions(
        spec, model_spec.model_copy(update={"fixed": fixed, "search": search})
    )


def estimate_peak_memory(spec: Spec, model_spec: ModelSpec, step_count: int) -> int:
    """Returns the estimated bytes of the largest config of a search."""
    model = spec.get_model_definition(model_spec.model)
    corners = list_valid_corners(spec, model_spec)
    return max((model.estimate_memory_bytes(params, step_count) for params in corners), default=0)


def check_memory(spec: Spec, step_count: int) -> None:
    """Raises a UserError if the largest model would not fit in this machine's memory."""
    available = psutil.virtual_memory().total
    for model_spec in [spec.main, *spec.compare]:
        if (needed := estimate_peak_memory(spec, model_spec, step_count)) > available:
            raise UserError(
                f"the largest model of {model_spec.name!r} needs about {needed / 1e9:,.0f} GB of "
                f"memory, but this machine has {available / 1e9:.0f} GB; make it smaller"
            )


def list_ends(dimension: Dimension) -> list[Any]:
    """Returns a range's bounds, or all values of a list."""
    return [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension


def list_valid_corners(spec: Spec, model_spec: ModelSpec) -> list[dict[str, Any]]:
    """Returns a sample of a search's complete configs, with every bound and every choice."""
    configs = []
    for corner in _iterate_corners(model_spec.dimensions):
        with contextlib.suppress(UserError):
            configs.append(spec.build_params(model_spec, corner))
    return configs


def _iterate_corners(dimensions: dict[str, Dimension]) -> Iterator[dict[str, Any]]:
    """Yields the first and the last corner, then a fixed sample of distinct other ones."""
    ends = {name: list_ends(dimension) for name, dimension in dimensions.items()}
    generator, yielded = random.Random(0), set()
    for index in range(-1, _RANDOM_CORNER_COUNT):
        if index < 0:
            corners = [{name: values[end] for name, values in ends.items()} for end in (0, -1)]
        else:
            corners = [
                {name: generator.choice(values) for name, values in ends.items()},
                {name: values[index % len(values)] for name, values in ends.items()},
            ]
        for corner in corners:
            if repr(corner) not in yielded:
                yielded.add(repr(corner))
                yield corner
