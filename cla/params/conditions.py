"""Conditional parameters, which apply only while other parameters have certain values."""

from collections.abc import Container, Mapping
from typing import Any

type Conditions[Values: Container[Any]] = Mapping[str, Mapping[str, Values]]
"""Maps each conditional parameter to its parents, and each parent to the values that it needs."""


def find_inactive(
    conditions: Conditions[Container[Any]], params: Mapping[str, Any]
) -> dict[str, tuple[str, str]]:
    """Maps each inactive parameter to the `(child, parent)` of the condition that is not met.

    A parameter is also inactive if one of its parents is. `conditions` must have no cycle.
    """
    causes: dict[str, tuple[str, str] | None] = {}

    def find_cause(name: str) -> tuple[str, str] | None:
        if name not in causes:
            causes[name] = None
            for parent, values in conditions.get(name, {}).items():
                is_met = parent in params and params[parent] in values
                causes[name] = causes[name] or find_cause(parent)
                if not (causes[name] or is_met):
                    causes[name] = name, parent
        return causes[name]

    return {name: cause for name in conditions if (cause := find_cause(name))}
