"""Parameters of the decoders."""

from typing import Any, Literal, Self

from pydantic import model_validator

from cla.params.base import ModelParams, parameter
from cla.params.linear import LinearParams


class DecoderParams(ModelParams):
    """Parameters that control how cells are converted to a forecast."""

    decoder: Literal["classifier", "vote", "regression", "local"] = parameter(
        "classifier",
        "A softmax over buckets, the predictive columns' vote, one regression on the cells, "
        "or a line for each cell.",
        origin="paper",
        search=["classifier", "vote", "regression", "local"],
    )
    decode_from: Literal["active", "predictive"] = parameter(
        "predictive",
        "Which cells a decoder other than the vote reads.",
        origin="paper",
        search=["active", "predictive"],
    )
    empty_forecast: Literal["last_value", "middle"] = parameter(
        "last_value",
        "The forecast when there is nothing to decode: the last value, or the range's middle.",
        search=["last_value", "middle"],
        formerly="last_value",
    )
    classifier_rate: float = parameter(
        0.1,
        "The classifier's learning rate.",
        search={"low": 0.01, "high": 1, "log": True},
        ge=0.001,
        le=10,
    )
    classifier_tolerance: float = parameter(
        0.01, "Errors in a bucket's probability up to this size are not learned.", ge=0, le=0.4
    )
    bucket_value_rate: float = parameter(
        0.3,
        "How fast the value that a bucket forecasts follows the values that fall in it.",
        search={"low": 0.01, "high": 1, "log": True},
        gt=0,
        le=1,
    )
    regression_rate: float = parameter(
        0.3,
        "How fast the cells of the regression and local decoders learn.",
        search={"low": 0.01, "high": 1, "log": True},
        ge=0,
        le=1,
    )
    linear_part: bool = parameter(
        False,
        "Whether the cells correct a linear forecast from lags, seasons and input columns, "
        "and not the last value.",
        search=[False, True],
    )

    @model_validator(mode="after")
    def _check_vote(self) -> Self:
        if self.decoder == "vote" and "value" not in self.used_fields:
            raise ValueError("shares.value is 0 but must be above 0 for the vote decoder")
        return self

    @property
    def has_linear_part(self) -> bool:
        """Whether the linear part is enabled."""
        return self.decoder == "regression" and self.linear_part

    @classmethod
    def get_conditions(cls) -> dict[str, dict[str, list[Any]]]:
        classifier = ["classifier_rate", "bucket_value_rate", "classifier_tolerance"]
        linear = sorted(LinearParams.model_fields.keys() - ModelParams.model_fields)
        return super().get_conditions() | {
            **{name: {"decoder": ["classifier"]} for name in classifier},
            "decode_from": {"decoder": ["classifier", "regression", "local"]},
            "regression_rate": {"decoder": ["regression", "local"]},
            "linear_part": {"decoder": ["regression"]},
            **{name: {"linear_part": [True]} for name in linear},
        }

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        reasons = super().get_inactive_parameters(n_steps)
        if self.has_linear_part:
            reasons["empty_forecast"] = "the linear part forecasts without cells too"
        return reasons
