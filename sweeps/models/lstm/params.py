"""The LSTM's parameters. Reading a spec loads this, so it needs no Keras."""

from typing import Literal

from cla import ModelParams
from cla.params.base import MAX_STEPS, Scalar, parameter

_RUNTIME_BYTES = 500 * 2**20  # Keras, JAX and a few compiled programs.


class LSTMParams(ModelParams):
    """A dense layer, an LSTM and a dense layer, trained online on the squared error.

    An input field is on or off: the size of a share above 0 has no effect on this model.
    """

    units: int = parameter(
        32,
        "The width of the first dense layer and of the LSTM.",
        search=[4, 8, 16, 32],
        ge=1,
        le=100_000,
    )
    window: int = parameter(
        8,
        "How many of the latest rows a forecast reads.",
        search=[2, 4, 8, 16, 32],
        ge=1,
        le=100_000,
    )
    optimizer: Literal["adam", "rmsprop", "sgd"] = parameter(
        "adam",
        "The Keras optimizer, with Keras' defaults but for the learning rate.",
        origin="paper",
        search=["adam", "rmsprop", "sgd"],
    )
    learning_rate: float = parameter(
        0.01,
        "The optimizer's learning rate at the first row.",
        search={"low": 0.001, "high": 0.3, "log": True},
        gt=0,
    )
    learning_rate_half_life: int = parameter(
        1000,
        "The rate at row t is learning_rate / (1 + t / this); 0 keeps it constant.",
        search=[0, 30, 100, 300, 1000, 10000],
        ge=0,
        le=MAX_STEPS,
    )
    target: Literal["value", "change"] = parameter(
        "value",
        "What the network learns: the coming value, or its difference from the latest one.",
        origin="paper",
        search=["value", "change"],
    )
    batch_size: int = parameter(
        1,
        "Examples in a gradient step: the latest, and others replayed at random.",
        search=[1, 2, 4, 8, 16],
        formerly=1,
        ge=1,
        le=4096,
    )
    replay_budget: int = parameter(
        256,
        "A batch is learned every batch_size × window × units / this rows, rounded up, so that "
        "all sizes get about the same computing time.",
        formerly=256,
        ge=1,
        le=10**15,
    )
    replay_rows: int = parameter(
        10_000, "How far back examples are replayed from.", formerly=10_000, ge=1, le=10**7
    )

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        inactive_names = ["replay_budget", "replay_rows"] if self.batch_size == 1 else []
        return dict.fromkeys(inactive_names, "batch_size is 1")

    @property
    def train_every(self) -> int:
        """Rows from one gradient step to the next."""
        step_cost = self.batch_size * self.window * self.units
        return -(-step_cost // self.replay_budget) if self.batch_size > 1 else 1

    @property
    def n_replayed_rows(self) -> int:
        """How many examples before the latest one a gradient step may replay."""
        return self.replay_rows if self.batch_size > 1 else 0

    @property
    def uses_only_value_range(self) -> bool:
        return self.used_fields == ["value"]

    def get_canonical_params(self, n_steps: int) -> dict[str, Scalar]:
        """Returns a dict that configs share when they are the same model."""
        return super().get_canonical_params(n_steps) | {
            f"shares.{name}": 1.0 for name in self.used_fields
        }

    def estimate_memory_bytes(self, n_steps: int) -> int:
        """Estimates the memory of the libraries, the weights' copies and one block of windows."""
        weights = 8 * self.units**2
        per_row = 16 * self.units + 4096 * len(self.used_fields)
        n_floats = 10 * weights + self.window * self.batch_size * per_row
        return _RUNTIME_BYTES + 4 * n_floats + 64 * (self.max_horizon + self.n_replayed_rows)
