"""The spec entry of a synthetic dataset."""

from typing import Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, field_validator, model_validator

from cla.params.base import CaselessChoices

SeriesName = Literal[
    "sine",
    "noisy_sine",
    "combined_sine_2",
    "combined_sine_3",
    "combined_sine_4",
    "combined_sine_5",
    "combined_sine",
    "saw",
    "triangle",
    "logistic",
    "mackey_glass",
    "switching",
]
GENERATED_SERIES: tuple[str, ...] = get_args(SeriesName)

_SHAPES: dict[str, dict[str, Any]] = {
    "combined_sine": {"period": 100, "terms": 2},
    "logistic": {"r": 3.6},
    "mackey_glass": {"delay": 17},
    "switching": {"between": (), "every": 1000, "order": "in_turn"},
}
"""Shape parameters and their defaults, by series. The other series have only `period`."""
_SHAPE_KEYS = tuple(dict.fromkeys(key for shape in _SHAPES.values() for key in shape))


class SyntheticDatasetSpec(CaselessChoices):
    """A synthetic benchmark series. The field names are spec keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    series: SeriesName = Field(description="Which series to generate.")
    name: str | None = Field(None, min_length=1, description="Its name in results.")
    low: float | None = Field(
        None, description="Lower bound of the signal's range: 0, or -1 for `noisy_sine`."
    )
    high: float = Field(1.0, description="Upper bound of the signal's range.")
    noise: float | None = Field(
        None,
        ge=0,
        description="The half-width of uniform noise on the input: 0, or 0.01 for `noisy_sine`. "
        "Forecasts are scored against the clean signal.",
    )
    noise_seed: int = Field(
        0, ge=0, description="Fixes the noise and a random `order`, whatever a model's seed is."
    )
    period: int | None = Field(None, ge=3, le=10_000, description="A wave's length in steps: 100.")
    terms: int | None = Field(
        None, ge=1, le=25, description="The odd harmonics in a `combined_sine`: 2."
    )
    r: float | None = Field(None, gt=3, le=4, description="The `logistic` map's rate: 3.6.")
    delay: int | None = Field(None, ge=5, le=1000, description="The `mackey_glass` delay: 17.")
    between: tuple[SyntheticDatasetSpec, ...] | None = Field(
        None,
        min_length=2,
        max_length=16,
        description="The series that `switching` takes its stretches from.",
    )
    every: int | None = Field(None, ge=1, le=10**7, description="Steps in each stretch: 1,000.")
    order: Literal["in_turn", "random"] | None = Field(
        None, description="Which series comes next: `in_turn`, or a `random` other one."
    )

    @property
    def shape(self) -> dict[str, Any]:
        """The shape parameters of this series, with defaults filled in."""
        defaults = _SHAPES.get(self.series, {"period": 100})
        return {key: getattr(self, key) or default for key, default in defaults.items()}

    @property
    def label(self) -> str:
        """The dataset's name in results."""
        components = [f"{key}_{getattr(self, key)}" for key in self.shape if getattr(self, key)]
        if self.between:
            components[0] = "_".join(part.label for part in self.between)
        return self.name or "_".join([self.series, *components])

    @property
    def value_range(self) -> tuple[float, float]:
        """The signal's range, by default that of the paper which defines the series."""
        default_low = -1.0 if self.series == "noisy_sine" else 0.0
        return (default_low if self.low is None else self.low), self.high

    @property
    def noise_width(self) -> float:
        """The largest distance between the input and the clean signal."""
        default_noise = 0.01 if self.series == "noisy_sine" else 0.0
        return default_noise if self.noise is None else self.noise

    @field_validator("between", mode="before")
    @classmethod
    def _expand_names(cls, parts: Any) -> Any:
        if not isinstance(parts, list | tuple):
            return parts
        return [{"series": part} if isinstance(part, str) else part for part in parts]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        for key in _SHAPE_KEYS:
            if getattr(self, key) and key not in self.shape:
                raise ValueError(f"{self.series} has no {key}; it has {', '.join(self.shape)}")
        if self.series == "switching" and not self.between:
            raise ValueError("switching needs `between`, as in `between: [sine, logistic]`")
        if any(part.between or part.noise_width or part.noise_seed for part in self.between or ()):
            raise ValueError("the series under `between` cannot switch, or have noise of their own")
        if any(part.value_range[0] < 0 or part.high > 1 for part in self.between or ()):
            raise ValueError("under `between`, low and high are shares of the whole range, 0 to 1")
        return self

    @model_validator(mode="after")
    def _check_value_range(self) -> Self:
        low, high = self.value_range
        if max(-low, high, self.noise_width) > 1e100:
            raise ValueError("low, high and noise must lie within ±1e100")
        if low >= high:
            raise ValueError(f"low is {low:g} but must be below high ({high:g})")
        return self
