"""The LSTM as a kind of model."""

from collections.abc import Mapping
from typing import Any

from sweeps.models.base import Defaults, FileSweep, SeriesModel
from sweeps.models.fields import build_field_switches, get_field_space, get_known_shares
from sweeps.models.lstm.params import LSTMParams


class LSTM(SeriesModel):
    """As a rival it is offered the input fields of the model that it is compared with."""

    is_seeded = is_tuned_as_rival = has_fields = True
    default_search = (
        "units",
        "window",
        "optimizer",
        "learning_rate",
        "learning_rate_half_life",
        "target",
        "batch_size",
    )
    # The second is what a practitioner might try first: small replayed batches.
    default_starts: tuple[Mapping[str, Any], ...] = (
        {},
        {"units": 16, "batch_size": 4},
    )
    tolerance = 1e-3  # XLA rounds differently on other CPUs and in other versions.
    description = "A Keras LSTM that learns online"
    libraries = ("jax", "keras")

    def __init__(self) -> None:
        super().__init__("lstm", LSTMParams, "sweeps.models.lstm.forecaster:LSTM")

    def get_defaults(self, files: FileSweep | None = None) -> Defaults:
        search = dict(super().get_defaults().search)
        if files is None:
            return Defaults(search)
        search |= build_field_switches(get_field_space(files.series))
        return Defaults(search, get_known_shares(files.series))

    def select_fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in params.items() if name.startswith("shares.")}
