"""What every series model does, and what the series tasks may ask about it."""

import dataclasses
import functools
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
from pydantic import ValidationError

import cla
from cla.params.detector import MIN_WARM_UP
from cla.params.horizon import list_horizons
from cla.validation_errors import format_validation_error
from sweeps.data.series import Series
from sweeps.errors import UserError
from sweeps.evaluation.model import ModelDefinition
from sweeps.models.multi_horizon import MultiHorizonForecaster

CHUNK_ROWS = 100_000
"""The most forecasts that one call of `trace` is asked for."""
ALARM_THRESHOLD = 0.5
"""A detector's output above this value is an alarm."""


class Forecaster(Protocol):
    """An online model, as `SeriesModel.build` and `load` give it."""

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Forecasts from each row, then learns it.

        `forecasts[t]` is for row `t + horizon` or has each of several horizons. It depends on
        no row after t, but for `rows.known`. Splitting the rows over calls changes nothing.
        """

    def size(self) -> dict[str, int]:
        """Returns how large it has grown, in each of its definition's `sizes`."""

    def save(self, file: BinaryIO) -> None:
        """Writes the whole state, with a format version and no pickle."""


class FileSweep(NamedTuple):
    """What a model's defaults depend on in a sweep of users' files.

    Attributes:
        named: The parameters that the spec fixes or searches.
        is_search_given: Whether the spec has its own `search`.
    """

    series: Sequence[Series]
    objective: str
    horizon_count: int
    named: Collection[str]
    is_search_given: bool


@dataclasses.dataclass(frozen=True)
class Defaults:
    """A model's defaults, in a spec's syntax. They yield to every parameter that a spec names."""

    search: Mapping[str, Any]
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class SeriesModel(ModelDefinition):
    """A forecaster or a detector. A subclass overrides what is particular to it.

    Attributes:
        params: Its parameters' class.
        task: The task that can run it; None for both.
        has_all_steps: Whether one forecaster gives several horizons. If not, each gets its own.
        can_save: Whether its forecasters can be saved and loaded.
        is_calibrated: Whether it is given the series' calibration.
        has_fields: Whether it reads the input fields that `shares` turns on.
        is_user_code: Whether it is a user's class, which a sweep checks and does not trust.
        reads_all_inputs: Whether it is a user's class that is given whole arrays of every column.
        default_search: The parameters that a spec without `search` searches.
        default_starts: The first trials of that search, each by where it differs from the defaults.
        libraries: What its MLflow model needs beyond those of every model.
    """

    task: str | None = "forecast"
    has_all_steps = False
    can_save = True
    is_calibrated = True
    has_fields = False
    is_user_code = False
    reads_all_inputs = False
    default_search: tuple[str, ...] = ()
    default_starts: tuple[Mapping[str, Any], ...] = ()
    sizes: tuple[str, ...] = ("weights",)
    libraries: tuple[str, ...] = ()
    description = "The user's own model"

    def __init__(self, key: str, params: type[cla.ModelParams], forecaster: str) -> None:
        """`forecaster` is `module:Class`, which is imported only where the model runs."""
        self.key, self.params, self._forecaster = key, params, forecaster

    @functools.cached_property
    def parameters(self) -> dict[str, Any]:  # type: ignore[override]
        return self.params.model_json_schema()["properties"]

    def parse(self, params: Mapping[str, Any]) -> cla.ModelParams:
        """Returns its parameters, or raises a UserError that names the invalid one."""
        try:
            return self.params.model_validate(dict(params))
        except ValidationError as error:
            raise UserError(format_validation_error(error)) from None

    def complete_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return self.parse(params).to_flat_dict()

    def is_integer(self, name: str, low: float, step: float | None) -> bool:
        schema = self.parameters[name.removeprefix("upper.").partition(".")[0]]
        schema = schema.get("additionalProperties", schema)
        return any(option.get("type") == "integer" for option in schema.get("anyOf", [schema]))

    def get_conditions(self, names: Collection[str]) -> dict[str, dict[str, list[Any]]]:
        # With `upper`, a higher layer may use a parameter that the first one does not.
        has_upper = any(name.startswith("upper.") for name in names)
        return {} if has_upper else self.params.get_conditions()

    def get_canonical_params(self, params: Mapping[str, Any], step_count: int) -> dict[str, Any]:
        return self.parse(params).get_canonical_params(step_count)

    def estimate_memory_bytes(self, params: Mapping[str, Any], step_count: int) -> int:
        parsed = self.parse(params)
        further_count = len(parsed.horizons) - 1  # An evaluation keeps each horizon's forecasts.
        model_count = 1 if self.has_all_steps else 1 + further_count
        return (
            model_count * parsed.estimate_memory_bytes(step_count) + 16 * step_count * further_count
        )

    def warm_up(self, params: Mapping[str, Any]) -> None:
        # Only these parameters select compiled code.
        names = [name for name in ("decoder", "linear_part") if name in params]
        _run_briefly(self, tuple((name, params[name]) for name in names))

    def build(
        self, params: Mapping[str, Any], *, seed: int, calibration: cla.Calibration
    ) -> Forecaster:
        """Returns a forecaster that has seen nothing yet."""
        parsed = self.parse(params)
        if self.has_all_steps or len(parsed.horizons) == 1:
            return self._build(parsed, seed, calibration)
        steps = (parsed.model_copy(update={"horizon": step}) for step in parsed.horizons)
        return MultiHorizonForecaster([self._build(step, seed, calibration) for step in steps])

    def _build(
        self, params: cla.ModelParams, seed: int, calibration: cla.Calibration
    ) -> Forecaster:
        return pkgutil.resolve_name(self._forecaster)(params, seed=seed, calibration=calibration)

    def build_for(self, series: Series, params: Mapping[str, Any], *, seed: int) -> Forecaster:
        """Returns a forecaster that has only what may be known of `series` in advance."""
        return self.build(params, seed=seed, calibration=series.calibration)

    def load(self, file: BinaryIO, horizon: int | str = 1) -> Forecaster:
        """Returns the forecaster of that horizon which `save` wrote to the file."""
        step_count = 1 if self.has_all_steps else len(list_horizons(horizon))
        if step_count == 1:
            return self._load(file)
        return MultiHorizonForecaster.load(file, self._load, step_count)

    def _load(self, file: BinaryIO) -> Forecaster:
        return pkgutil.resolve_name(self._forecaster).load(file)

    def reload_code(self) -> None:
        """Discards the class attributes, globals and caches of a user's code."""

    def get_defaults(self, files: FileSweep | None = None) -> Defaults:
        """Returns its defaults for a sweep of users' `files`, or else of generated series."""
        return Defaults(self.get_declared_ranges(self.default_search))

    def get_declared_ranges(self, names: Sequence[str]) -> dict[str, Any]:
        """Returns the search ranges that these parameters declare."""
        return {name: self.parameters[name]["search"] for name in names}

    def select_fields(self, params: Mapping[str, Any]) -> dict[str, Any] | None:
        """Returns the `shares` of another model that it takes as a rival; None if it takes none."""
        return None

    def inherit_params(self, winner: Mapping[str, Any]) -> dict[str, Any]:
        return self.select_fields(winner) or {}


class Baseline(SeriesModel):
    """A naive model."""

    is_baseline = True

    def __init__(
        self, key: str, params: type[cla.ModelParams], forecaster: str, description: str
    ) -> None:
        super().__init__(key, params, f"sweeps.models.naive.{forecaster}")
        self.description = description


@functools.cache
def _run_briefly(model: SeriesModel, params: tuple[tuple[str, Any], ...]) -> None:
    calibration = cla.Calibration.from_range(0, 1, period=2)
    forecaster = model.build(dict(params), seed=0, calibration=calibration)
    forecaster.trace(cla.Rows(np.zeros(MIN_WARM_UP)))
