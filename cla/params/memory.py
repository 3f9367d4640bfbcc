"""Parameters of a layer's temporal memory."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import model_validator

from cla.params.base import ModelParams, parameter

_RATE_SEARCH = {"low": 0.01, "high": 0.3, "log": True}
_DELTA_SEARCH = {"low": 0.001, "high": 0.3, "log": True}

Changes = tuple[float, float]
"""A predicting segment's permanence changes: for synapses from active cells, and for others."""
_NO_CHANGE: Changes = (0, 0)
UPDATE_RULES: dict[str, Callable[[float, float], tuple[Changes, Changes]]] = {
    "conventional": lambda a, b: (_NO_CHANGE, _NO_CHANGE),
    "A": lambda a, b: ((-a, a), _NO_CHANGE),
    "B": lambda a, b: (_NO_CHANGE, (b, -b)),
    "C": lambda a, b: ((-a, a), (b, -b)),
}
"""Each update method's changes in cases II and III, from `delta_a` and `delta_b`."""


class MemoryParams(ModelParams):
    """Parameters that control how active columns determine the active and predictive cells."""

    temporal_memory: bool = parameter(
        True, "Whether to run the memory; without it the decoder reads columns.", origin="paper"
    )
    cells_per_column: int = parameter(
        4, "Cells in a column.", origin="paper", search=[2, 4, 8, 16, 32], ge=1, le=64
    )
    n_ar: int = parameter(
        15,
        "A segment with more than this many connected synapses to active cells predicts.",
        origin="paper",
        search={"low": 8, "high": 19},
        ge=1,
        le=31,
    )
    matching_threshold: int = parameter(
        10,
        "Synapses to active cells that make a segment match, to be reused or punished.",
        ge=1,
        le=32,
    )
    n_new_synapses: int = parameter(
        20, "A learning segment grows until this many reach active cells.", origin="paper", ge=1
    )
    initial_permanence: float = parameter(
        0.21, "Permanence of a cell's new synapse.", origin="paper", ge=1e-6, le=1
    )
    connected_permanence: float = parameter(
        0.5, "Permanence from which a cell's synapse is connected.", origin="paper", ge=1e-6, le=1
    )
    permanence_increment: float = parameter(
        0.1,
        "The permanence increase of a learning segment's synapses from active cells.",
        origin="paper",
        search=_RATE_SEARCH,
        ge=0,
        le=1,
    )
    permanence_decrement: float = parameter(
        0.1,
        "The permanence decrease of a learning segment's other synapses.",
        origin="paper",
        search=_RATE_SEARCH,
        ge=0,
        le=1,
    )
    punishment: float = parameter(
        0.005,
        "The permanence decrease of a matching segment's active synapses in an inactive column.",
        search={"low": 0.001, "high": 0.05, "log": True},
        formerly=0.0,
        ge=0,
        le=1,
    )
    update_method: Literal[*UPDATE_RULES] = parameter(  # type: ignore[valid-type]
        "conventional",
        "What a failed prediction learns: A weakens in case II, B strengthens in case III, C both.",
        origin="paper",
        search=["conventional", "A", "B", "C"],
    )
    delta_a: float = parameter(
        0.1, "Method A's change of permanence.", origin="paper", search=_DELTA_SEARCH, ge=0, le=1
    )
    delta_b: float = parameter(
        0.1, "Method B's change of permanence.", origin="paper", search=_DELTA_SEARCH, ge=0, le=1
    )
    max_synapses_per_segment: int = parameter(
        32, "Maximum synapses per segment; beyond it the weakest is removed.", ge=1, le=32
    )
    max_segments_per_cell: int = parameter(
        128,
        "Maximum segments per cell; beyond it the least recently used is evicted.",
        ge=1,
        le=4096,
    )
    max_segments: int = parameter(
        65_536,
        "Maximum segments per layer; beyond it one not recently used is evicted.",
        ge=1,
        le=2**24,
    )
    adaptive_synapses: bool = parameter(
        False,
        "Whether a segment grows fewer synapses the higher its hit rate, and is pruned after a "
        "false prediction.",
        search=[False, True],
        formerly=False,
    )

    @model_validator(mode="after")
    def _check_memory(self) -> Self:
        self._require_at_most("n_new_synapses", "max_synapses_per_segment")
        if self.n_ar >= self.max_synapses_per_segment:
            raise ValueError(
                f"n_ar is {self.n_ar} but must be below max_synapses_per_segment "
                f"({self.max_synapses_per_segment})"
            )
        return self

    @property
    def update_rule(self) -> tuple[Changes, Changes]:
        """The update method's changes in cases II and III."""
        return UPDATE_RULES[self.update_method](self.delta_a, self.delta_b)

    @classmethod
    def get_conditions(cls) -> dict[str, dict[str, list[Any]]]:
        rules = UPDATE_RULES.items()
        return super().get_conditions() | {
            "delta_a": {"update_method": [name for name, f in rules if f(0, 1) != f(1, 1)]},
            "delta_b": {"update_method": [name for name, f in rules if f(1, 0) != f(1, 1)]},
        }

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        reasons = super().get_inactive_parameters(n_steps)
        if not self.temporal_memory:
            names = (
                MemoryParams.model_fields.keys() - ModelParams.model_fields - {"temporal_memory"}
            )
            reasons |= dict.fromkeys(sorted(names), "temporal_memory is off")
        return reasons
