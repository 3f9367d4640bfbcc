"""Parameters of the spatial pooler."""

from typing import Any, Literal, Self

from pydantic import model_validator

from cla.params.base import MAX_STEPS, ModelParams, parameter


class PoolerParams(ModelParams):
    """Parameters that control how on-bits determine the active columns."""

    pooler: Literal["simple", "conventional"] = parameter(
        "simple",
        "Whether a column's synapses start on adjacent bits at one permanence, or at random.",
        origin="paper",
        search=["simple", "conventional"],
    )
    n_columns: int = parameter(2048, "Columns in a layer.", origin="paper", ge=1, le=2**24)
    n_active_columns: int = parameter(
        40, "Columns that become active in a step.", origin="paper", ge=1, le=4096
    )
    n_column_synapses: int = parameter(22, "Synapses of a column.", origin="paper", ge=1, le=32)
    potential_radius: int = parameter(
        16,
        "How far from a column's centre the conventional pooler creates its synapses, in bits.",
        origin="paper",
        ge=0,
        le=31,
    )
    column_initial_permanence: float = parameter(
        0.2, "Permanence of a new synapse in the simple pooler or between layers.", ge=0, le=1
    )
    column_connected_permanence: float = parameter(
        0.1, "Permanence from which a column's synapse is connected.", origin="paper", gt=0, le=1
    )
    column_increment: float = parameter(
        0.05,
        "The permanence increase of an active column's synapses from on-bits.",
        origin="paper",
        ge=0,
        le=1,
    )
    column_decrement: float = parameter(
        0.025225,
        "The permanence decrease of an active column's other synapses.",
        origin="paper",
        ge=0,
        le=1,
    )
    boost_strength: float = parameter(
        0.0, "How strongly rarely active columns are favoured, as in NuPIC.", ge=0, le=100
    )
    boost_period: int = parameter(
        1000, "Steps over which boosting averages activity.", ge=1, le=MAX_STEPS
    )

    @model_validator(mode="after")
    def _check_pooler(self) -> Self:
        self._require_at_most("n_active_columns", "n_columns")
        if len(self.used_fields) > self.n_active_columns:
            raise ValueError(
                f"n_active_columns is {self.n_active_columns} but must be at least the number "
                f"of input fields ({len(self.used_fields)})"
            )
        window = 2 * self.potential_radius + 1
        if self.pooler == "conventional" and self.n_column_synapses > window:
            raise ValueError(
                f"n_column_synapses is {self.n_column_synapses} but must not exceed the {window} "
                f"bits within potential_radius ({self.potential_radius})"
            )
        return self

    @classmethod
    def get_conditions(cls) -> dict[str, dict[str, list[Any]]]:
        return super().get_conditions() | {"potential_radius": {"pooler": ["conventional"]}}

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        reasons = super().get_inactive_parameters(n_steps)
        if not self.boost_strength:
            reasons["boost_period"] = "boost_strength is 0"
        return reasons
