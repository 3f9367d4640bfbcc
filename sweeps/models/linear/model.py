"""The linear forecaster as a kind of model."""

from collections.abc import Mapping
from typing import Any

from cla.calibration.ranges import BUILT_IN_FIELDS
from cla.params.base import Scalar
from cla.params.linear import LinearParams
from sweeps.models.base import Defaults, FileSweep, SeriesModel
from sweeps.models.fields import are_counts, build_field_switches, get_field_space, get_known_shares


class LinearAloneParams(LinearParams):
    """It always reads the value and the seasons. A share above 0 adds a numeric input column."""

    @property
    def columns(self) -> list[str]:
        """The input columns that are on."""
        return [name for name in self.used_fields if name not in BUILT_IN_FIELDS]

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        reason = "the linear model always reads the value, its changes and the seasons"
        return {f"shares.{name}": reason for name in self.shares if name in BUILT_IN_FIELDS}

    def get_canonical_params(self, n_steps: int) -> dict[str, Scalar]:
        return super().get_canonical_params(n_steps) | {
            f"shares.{name}": 1.0 for name in self.columns
        }

    def estimate_memory_bytes(self, n_steps: int) -> int:
        return self.estimate_linear_bytes(n_steps, len(self.used_fields))


class Linear(SeriesModel):
    """As a rival without a search, it is the winner's own linear part if that has one."""

    has_all_steps = has_fields = needs_compilation = True
    description = "Online ridge regressions on lags, seasons and inputs, with no cells"
    default_search = ("linear_cycles", "linear_lags", "linear_memory", "linear_ridge")

    def __init__(self) -> None:
        super().__init__("linear", LinearAloneParams, "sweeps.models.linear.forecaster:Linear")

    def get_defaults(self, files: FileSweep | None = None) -> Defaults:
        search = dict(super().get_defaults().search)
        if files is None:
            return Defaults(search)
        search |= self.get_declared_ranges(["linear_roots"] if are_counts(files.series) else [])
        search |= build_field_switches(self.select_fields(get_field_space(files.series)))
        fixed = get_objective_params(files.objective) | get_known_shares(files.series)
        return Defaults(search, fixed)

    def select_fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        fields = {
            name: name.removeprefix("shares.") for name in params if name.startswith("shares.")
        }
        return {
            name: params[name] for name, field in fields.items() if field not in BUILT_IN_FIELDS
        }

    def inherit_params(self, winner: Mapping[str, Any]) -> dict[str, Any]:
        linear_params = {
            name: value for name, value in winner.items() if name in LinearParams.model_fields
        }
        return (linear_params if winner.get("linear_part") else {}) | self.select_fields(winner)


def get_objective_params(objective: str) -> dict[str, Any]:
    """Returns what makes the linear part suit an objective. Roots would bias a mean."""
    return {"linear_loss": "squared", "linear_roots": 0} if objective == "rmse" else {}
