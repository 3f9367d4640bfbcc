"""Parameters of the anomaly detector."""

from typing import Any, Self

from pydantic import model_validator

from cla.params.base import ModelParams, parameter

WARM_UP, MIN_WARM_UP = 400, 20
WEIGHTED_SIGNALS = ("range", "shape", "slow_shape", "season", "cla")
SIGNALS = (*WEIGHTED_SIGNALS, "flat")


def _declare_weight(default: float, description: str) -> Any:
    # The range excludes 0: each signal detects a type of incident that a sweep's labels may lack.
    search = {"low": 0.6, "high": 1.7, "log": True}
    return parameter(default, f"The weight of {description}.", search=search, ge=0, le=1000)


class DetectorParams(ModelParams):
    """The anomaly detector's parameters. The built-in spec `nab` found the defaults."""

    threshold: float = parameter(
        1.2864,
        "The weighted mean of the signals' evidence above which a row is anomalous.",
        search={"low": 1.05, "high": 1.35},
        gt=0,
    )
    quiet_rows: int = parameter(
        66,
        "The number of consecutive quiet rows that end an incident.",
        search={"low": 30, "high": 80},
        ge=0,
        le=10**9,
    )
    range_weight: float = _declare_weight(
        0.99363, "how far a value, or its step, goes past all earlier ones"
    )
    shape_weight: float = _declare_weight(
        0.66889, "the last 16 rows' distance from the nearest earlier ones"
    )
    slow_shape_weight: float = _declare_weight(0.88211, "the same for 16 means of `slow_rows` rows")
    season_weight: float = _declare_weight(
        1.5555, "the distance from the nearest of the last 14 cycles"
    )
    cla_weight: float = _declare_weight(0.93722, "the share of the CLA's columns that burst")
    slow_rows: int = parameter(
        6, "Rows in each mean of `slow_shape`.", search={"low": 4, "high": 12}, ge=1, le=10_000
    )
    cla_rows: int = parameter(
        4, "Rows in each mean that the CLA reads.", search={"low": 3, "high": 5}, ge=1, le=10_000
    )
    least_scale: float = parameter(
        0.010841,
        "A distance is usual up to this share of the values' standard deviation, however exactly "
        "the series has repeated itself.",
        search={"low": 0.01, "high": 0.04, "log": True},
        ge=1e-6,
        le=100,
    )

    @model_validator(mode="after")
    def _check_detector(self) -> Self:
        if not any(self.weights):
            raise ValueError("every weight is 0 but at least one must be above 0")
        if self.horizon != 1:
            raise ValueError(f"horizon is {self.horizon} but a detector forecasts nothing")
        return self

    @property
    def weights(self) -> list[float]:
        """The signal weights, in the order of `WEIGHTED_SIGNALS`."""
        return [getattr(self, f"{signal}_weight") for signal in WEIGHTED_SIGNALS]

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        weights = {"slow_rows": "slow_shape_weight", "cla_rows": "cla_weight"}
        return {
            name: f"{weight_name} is 0"
            for name, weight_name in weights.items()
            if not getattr(self, weight_name)
        }
