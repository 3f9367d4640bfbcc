"""The base class and declaration helper for the parameters of every forecaster."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from cla.params.conditions import find_inactive
from cla.params.horizon import Horizon, list_horizons

Scalar = bool | int | float | str | None

MAX_STEPS = 10**12
"""An upper bound on the number of rows that a model reads."""


def parameter(
    default: Any,
    description: str,
    *,
    origin: Literal["paper", "ours"] = "ours",
    search: dict[str, Any] | list[Any] | None = None,
    formerly: Scalar = None,
    **bounds: Any,
) -> Any:
    """Declares a parameter once, for validation, the default search spaces and the docs.

    Args:
        default: The default value.
        description: Its meaning, in a sentence.
        origin: Whether the default comes from a paper or from this project.
        search: Its default search range, in the syntax of a spec.
        formerly: For a parameter added after a release, the value that reproduces that release's
            results. At that value it is omitted from evaluation keys, so stored keys stay valid.
        **bounds: Pydantic's `ge`, `gt`, `le` and `lt`.
    """
    metadata = {"origin": origin, "search": search, "formerly": formerly}
    extra: dict[str, Any] = {key: value for key, value in metadata.items() if value is not None}
    return Field(default=default, description=description, json_schema_extra=extra, **bounds)


class CaselessChoices(BaseModel):
    """A pydantic model whose `Literal` fields are case-insensitive."""

    @field_validator("*", mode="before")
    @classmethod
    def _normalise_choice(cls, value: Any, info: Any) -> Any:
        if not isinstance(value, str):
            return value
        annotation = cls.model_fields[info.field_name].annotation
        options = [o for o in (annotation, *get_args(annotation)) if get_origin(o) is Literal]
        return match_case(value, (choice for option in options for choice in get_args(option)))

    @field_validator("*", mode="wrap")
    @classmethod
    def _reject_boolean_as_number(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        validated = validate(value)
        if isinstance(value, bool) and type(validated) in (int, float):
            raise ValueError("must be a number, not a boolean")
        return validated


def match_case(name: Any, choices: Iterable[Any]) -> Any:
    """Returns the element of `choices` that equals `name` ignoring case, or else `name`."""
    lowercase = isinstance(name, str) and name.lower()
    return next(
        (choice for choice in choices if isinstance(choice, str) and choice.lower() == lowercase),
        name,
    )


class ModelParams(CaselessChoices):
    """The base class of every forecaster's parameters.

    An entry of a dict parameter can also be set by a dotted key, such as `shares.time_of_day`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    horizon: Horizon = parameter(
        1, "How many rows ahead to forecast: a number, `1..24` or a list.", origin="paper"
    )
    shares: dict[str, Annotated[float, Field(ge=0)]] = parameter(
        {"value": 1.0},
        "Each input field's share of the columns, relative to the others; 0 turns a field off.",
    )

    @model_validator(mode="before")
    @classmethod
    def _nest_dotted_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        nested = dict(values)
        for key in values:
            name, dot, entry = str(key).partition(".")
            is_dict = name in cls.model_fields and isinstance(cls.model_fields[name].default, dict)
            if dot and is_dict and isinstance(nested.get(name, {}), dict):
                nested[name] = nested.get(name, {}) | {entry: nested.pop(key)}
        return nested

    @field_validator("*")
    @classmethod
    def _merge_over_default(cls, value: Any, info: Any) -> Any:
        if not isinstance(value, dict):
            return value
        # Sorted, so that results do not depend on the order of the entries.
        return dict(sorted((cls.model_fields[info.field_name].default | value).items()))

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if not self.used_fields:
            raise ValueError(f"shares is {self.shares} but at least one must be above 0")
        return self

    @property
    def horizons(self) -> tuple[int, ...]:
        """The forecast horizons, ascending."""
        return list_horizons(self.horizon)

    @property
    def max_horizon(self) -> int:
        """The largest horizon."""
        return self.horizons[-1]

    @property
    def used_fields(self) -> list[str]:
        """The names of the input fields with a positive share, sorted."""
        return [name for name, share in self.shares.items() if share > 0]

    @property
    def uses_only_value_range(self) -> bool:
        """Whether the model uses nothing of a calibration except the value's range."""
        return False

    def to_flat_dict(self) -> dict[str, Scalar]:
        """Returns all parameters, with dotted keys for dicts, as the constructor accepts them."""
        flat: dict[str, Scalar] = {}
        for name, value in self.model_dump(mode="json").items():
            if isinstance(value, dict):
                flat |= {f"{name}.{key}": entry for key, entry in value.items()}
            else:
                flat[name] = value
        return flat

    @classmethod
    def get_conditions(cls) -> dict[str, dict[str, list[Any]]]:
        """Returns the model's own conditional parameters, in the syntax of a spec's `when`."""
        return {}

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        """Maps each parameter that cannot affect a run of `n_steps` rows to the reason."""
        conditions = self.get_conditions()
        return {
            name: f"it applies only if {parent} is "
            + " or ".join(json.dumps(value).strip('"') for value in conditions[child][parent])
            for name, (child, parent) in find_inactive(conditions, vars(self)).items()
        }

    def get_canonical_params(self, n_steps: int) -> dict[str, Scalar]:
        """Returns a dict that is equal for configs that behave identically over `n_steps` rows."""
        omitted = {f"shares.{name}" for name in self.shares if name not in self.used_fields}
        omitted.update(self.get_inactive_parameters(n_steps))
        flat = self.omit_former_values(self.to_flat_dict())
        return {name: value for name, value in flat.items() if name not in omitted}

    @classmethod
    def omit_former_values(cls, flat: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `flat` without the parameters that are at their `formerly` value."""
        former = _get_former_values(cls)
        return {k: v for k, v in flat.items() if k not in former or v != former[k]}

    def estimate_memory_bytes(self, n_steps: int) -> int:
        """Estimates the model's memory use after `n_steps` rows."""
        return 0

    def _require_at_most(self, name: str, limit_name: str) -> None:
        value, limit = getattr(self, name), getattr(self, limit_name)
        if value > limit:
            raise ValueError(f"{name} is {value} but must not exceed {limit_name} ({limit})")


@functools.cache
def _get_former_values(params: type[ModelParams]) -> dict[str, Scalar]:
    extras: dict[str, Any] = {
        k: field.json_schema_extra for k, field in params.model_fields.items()
    }
    return {name: extra["formerly"] for name, extra in extras.items() if "formerly" in extra}
