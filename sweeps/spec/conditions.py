"""Validates the `when` conditions of a search, and adds the model's own."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cla.params.base import match_case
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.spec.dimensions import Conditions, Dimension, Range, get_value
from sweeps.spec.model import ModelSpec, Spec


def validate_conditions(spec: Spec, model_spec: ModelSpec) -> ModelSpec:
    """Returns `model_spec` with each value in a condition spelt as its parent spells it.

    Raises:
        UserError: A parent or one of its values is unknown, or the conditions have a cycle.
    """
    try:
        graphlib.TopologicalSorter(model_spec.conditions).prepare()
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise UserError(f"the `when` conditions under search have a cycle: {cycle}") from None
    domains = _get_domains(spec, model_spec)
    conditions: Conditions = {}
    for name, parents in model_spec.conditions.items():
        for parent, values in parents.items():
            if parent not in domains:
                raise create_unknown_name_error(
                    f"parameter under search.{name}.when", parent, domains
                )
            if isinstance(domain := domains[parent], list) and isinstance(values, list):
                values = [x if x in domain else match_case(x, domain) for x in values]
                # Beside valid values, a misspelt one would silently leave `name` inactive.
                unknown = [value for value in values if value not in domain]
                if parent in model_spec.dimensions and 0 < len(unknown) < len(values):
                    kind = f"value of {parent} under search.{name}.when"
                    raise create_unknown_name_error(kind, unknown[0], map(str, domain))
            conditions.setdefault(name, {})[parent] = values
    return model_spec.model_copy(update={"conditions": conditions})


def resolve_conditions(spec: Spec, model_spec: ModelSpec) -> Conditions:
    """Returns the user's conditions and the model's, with only searched parameters as parents.

    Raises:
        UserError: A condition can never hold.
    """
    dimensions, domains = model_spec.dimensions, _get_domains(spec, model_spec)
    model = spec.get_model_definition(model_spec.model)
    sources: list[Mapping[str, Mapping[str, Dimension]]] = [
        model.get_conditions([*model_spec.fixed, *dimensions]),
        model_spec.conditions,
    ]

    def list_terms(name: str, ancestry: Sequence[str]) -> Iterator[tuple[str, Dimension]]:
        """Yields the conditions of `name` and of its ancestors."""
        if name in ancestry:
            raise UserError(f"search.{ancestry[0]}.when has a cycle with {model.key}'s conditions")
        for source in sources:
            for parent, values in source.get(name, {}).items():
                yield parent, values
                yield from list_terms(parent, [*ancestry, name])

    conditions: Conditions = {}
    for name in dimensions:
        allowed: dict[str, Dimension] = {}
        for parent, values in list_terms(name, []):
            domain = allowed.get(parent, domains[parent])
            if not (common := _intersect_values(domain, values)):
                raise UserError(
                    f"search.{name} can never be active: it needs {parent} in "
                    f"{_format_values(values)}, but {parent} can only be in "
                    f"{_format_values(domain)}"
                )
            allowed[parent] = common
        # A parent that has no other value is no condition.
        if parents := {key: values for key, values in allowed.items() if values != domains[key]}:
            conditions[name] = parents
    return conditions


def _get_domains(spec: Spec, model_spec: ModelSpec) -> dict[str, Dimension]:
    """Returns the values that each parameter can have in the search."""
    parameters = spec.get_model_definition(model_spec.model).parameters
    fixed = {name: schema["default"] for name, schema in parameters.items() if "default" in schema}
    fixed |= spec.get_fixed_params(model_spec)
    domains: dict[str, Dimension] = {name: [value] for name, value in fixed.items()}
    return domains | model_spec.dimensions


def _intersect_values(domain: Dimension, values: Dimension) -> Dimension:
    """Returns the part of `domain` that a trial can have and that is in `values`."""
    if isinstance(domain, list):
        return [value for value in domain if value in values]
    if isinstance(values, list):
        # A sampler never draws one exact value from a continuous range.
        is_discrete = domain.step or domain.low == domain.high
        return [value for value in values if is_discrete and value in domain]
    low, high = max(domain.low, values.low), min(domain.high, values.high)
    if domain.step:
        low = get_value(domain, -int((domain.low - low + 1e-9 * domain.step) // domain.step))
    elif low == high and domain.low < domain.high:
        return []
    return domain.model_copy(update={"low": low, "high": high}) if low <= high else []


def _format_values(dimension: Range | Sequence[Any] | Mapping[str, Any]) -> str:
    if not isinstance(dimension, Range):
        return repr(dimension)
    kind = "range" if dimension.step else "continuous range"
    return f"the {kind} from {dimension.low:g} to {dimension.high:g}"
