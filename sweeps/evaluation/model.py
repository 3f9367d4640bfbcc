"""What the sweep core needs to know about the thing that it tunes."""

import abc
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, ClassVar


@dataclasses.dataclass(frozen=True)
class CurveParameter:
    """A numeric parameter, against which the winner's score is drawn.

    Attributes:
        name: Its name in the spec, and `symbol` its name in sentences.
        off: Its greatest value, if that disables a part of the model. The other values are
            compared with this one, or else with the winner's.
        off_name: The name of that reference.
    """

    name: str
    symbol: str
    off: float | None = None
    off_name: str = "the winner"

    def get_equivalent_range(self, params: Mapping[str, Any]) -> tuple[float, float]:
        """Returns the interval `[low, high)` of values that give the same model as `params`."""
        return params[self.name], params[self.name]

    def explain_equivalence(self, params: Mapping[str, Any]) -> str:
        """Returns a sentence on why several values give one model, if they do."""
        return ""


class ModelDefinition(abc.ABC):
    """The parameters and properties of a model or a function. Holding one runs no user code.

    Attributes:
        key: Identifies it in evaluation keys.
        parameters: The JSON schema of each parameter, by name.
        description: What it is, for a reader of the report.
        is_seeded: Whether the seed can change its results. If not, all seeds share one evaluation.
        is_baseline: Whether it is a naive rival.
        is_tuned_as_rival: Whether it gets its default search when `compare` only names it.
        needs_compilation: Whether `Task.compile_kernels` must run on a node before it does.
        presets: Named sets of parameters that a spec may start from.
        sizes: The measures of its size, the main one first.
        tolerance: The relative amount by which a replayed score may differ from the recorded one.
        curve_parameter: The parameter that gets a curve by default.
    """

    key: str
    parameters: Mapping[str, Any]
    description: str
    is_seeded = False
    is_baseline = False
    is_tuned_as_rival = False
    needs_compilation = False
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    sizes: tuple[str, ...] = ()
    tolerance = 1e-11  # Ratio scores are rounded to twelve digits.
    curve_parameter: CurveParameter | None = None

    @abc.abstractmethod
    def complete_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `params` with types and defaults applied, or raises a UserError."""

    @abc.abstractmethod
    def is_integer(self, name: str, low: float, step: float | None) -> bool:
        """Returns whether a range with this `low` and `step` gives the parameter integers."""

    @abc.abstractmethod
    def warm_up(self, params: Mapping[str, Any]) -> None:
        """Imports and compiles what `params` need, before the timeout starts."""

    def get_schema(self, name: str) -> Mapping[str, Any] | None:
        """Returns the JSON schema of a parameter or of a dotted name's table; None if unknown."""
        return self.parameters.get(name.partition(".")[0])

    def get_conditions(self, names: Collection[str]) -> dict[str, dict[str, list[Any]]]:
        """Returns its own conditional parameters, for a config that sets `names`."""
        return {}

    def get_canonical_params(self, params: Mapping[str, Any], step_count: int) -> dict[str, Any]:
        """Returns a dict that is equal for configs that behave identically over `step_count`."""
        return self.complete_params(params)

    def estimate_memory_bytes(self, params: Mapping[str, Any], step_count: int) -> int:
        """Estimates the memory of an evaluation; 0 if it is unknown."""
        return 0

    def inherit_params(self, winner: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of the winner's parameters that it takes as a rival without a search."""
        return {}
