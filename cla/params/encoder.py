"""Parameters of the encoder."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cla.params.base import ModelParams, parameter


class EncoderParams(ModelParams):
    """Parameters that control how each input field is encoded as a chunk of adjacent on-bits."""

    resolutions: dict[str, Annotated[int, Field(ge=2, le=100_000)]] = parameter(
        {"value": 401},
        "Each input field's number of buckets. The papers' 421 bits hold 401 chunks of 21.",
        origin="paper",
    )
    chunk_length: int = parameter(21, "On-bits in a chunk (w).", origin="paper", ge=1, le=63)
    drift_rate: float = parameter(
        0.0,
        "How fast the value's range moves to stay centred on a series that trends; 0 holds it.",
        search=[0.0, 0.01, 0.1],
        ge=0,
        le=1,
    )
    input_min: float = parameter(
        -0.01, "The first bucket's value, when there is no calibration.", origin="paper"
    )
    input_max: float = parameter(
        1.01, "The last bucket's value, when there is no calibration.", origin="paper"
    )

    @model_validator(mode="after")
    def _check_input_range(self) -> Self:
        if self.input_min >= self.input_max:
            raise ValueError(
                f"input_min is {self.input_min} but must be below input_max ({self.input_max})"
            )
        return self

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        # The classifier and vote decoders use the value's buckets even if its share is 0.
        unused = set(self.resolutions) - {"value", *self.used_fields}
        return super().get_inactive_parameters(n_steps) | {
            f"resolutions.{name}": f"shares.{name} is 0" for name in sorted(unused)
        }
