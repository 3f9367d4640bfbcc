"""The definition of a user's model. Only building or loading a forecaster executes its code."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, BinaryIO

from pydantic import ConfigDict, TypeAdapter, ValidationError

import cla
from cla.params.base import Scalar
from cla.validation_errors import format_validation_error
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.models.base import Defaults, FileSweep, SeriesModel
from sweeps.models.user.declaration import Declaration
from sweeps.models.user.forecaster import UserForecaster
from sweeps.usercode import Code, reload_code

_PYTHON_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str}
_MODELS: dict[str, UserModel] = {}


class UserParams(cla.ModelParams):
    """`horizon`, and the class's own keywords as extras."""

    model_config = ConfigDict(extra="allow")

    def to_flat_dict(self) -> dict[str, Scalar]:
        return {"horizon": self.horizon, **(self.model_extra or {})}


class UserModel(SeriesModel):
    """A user-defined model class. Its `key` is the digest of its code."""

    task = None
    is_user_code = True
    sizes = ("bytes",)

    def __init__(self, code: Code) -> None:
        super().__init__(code.digest, UserParams, "")
        self._code, self._declared = code, Declaration.model_validate(code.declared)
        self.parameters = self._declared.keywords
        self.can_save = self._declared.can_save
        self.is_seeded = "seed" in self._declared.given
        self.is_tuned_as_rival = bool(self._declared.search)
        self.is_calibrated = "calibration" in self._declared.given
        self.reads_all_inputs = self._declared.can_trace

    def get_defaults(self, files: FileSweep | None = None) -> Defaults:
        return Defaults(self._declared.search)

    def parse(self, params: Mapping[str, Any]) -> cla.ModelParams:
        name, keywords = self._code.attribute, {}
        for key in params.keys() - self.parameters.keys() - {"horizon"}:
            raise create_unknown_name_error(f"{name} parameter", key, self.parameters)
        for key, schema in self.parameters.items():
            if key in params or "default" in schema:
                keywords[key] = _validate_keyword(
                    key, params.get(key, schema.get("default")), schema
                )
            elif schema.get("required"):
                raise UserError(f"{name} needs {key}: set it under `fixed` or `search`")
        horizon = params.get("horizon", 1)
        if horizon != 1 and "horizon" not in self._declared.given:
            raise UserError(f"horizon is {horizon}, but {name} takes no keyword `horizon`")
        return super().parse({"horizon": horizon, **keywords})

    def _build(
        self, params: cla.ModelParams, seed: int, calibration: cla.Calibration
    ) -> UserForecaster:
        keywords: dict[str, Any] = params.to_flat_dict()
        supplied = {"horizon": keywords.pop("horizon"), "seed": seed, "calibration": calibration}
        # Evaluations share the calibration, whose dicts are mutable.
        keywords |= {key: copy.deepcopy(supplied[key]) for key in self._declared.given}
        return UserForecaster(functools.partial(self._code.load(), **keywords))

    def _load(self, file: BinaryIO) -> UserForecaster:
        return UserForecaster(functools.partial(self._code.load().load, file))

    def warm_up(self, params: Mapping[str, Any]) -> None:
        self._code.load()

    def reload_code(self) -> None:
        reload_code([self._code])


def get_user_model(code: Code) -> UserModel:
    """Returns the model of a class that `capture_model` has captured."""
    if code.digest not in _MODELS or _MODELS[code.digest]._code != code:
        _MODELS[code.digest] = UserModel(code)
    return _MODELS[code.digest]


def _validate_keyword(key: str, value: Any, schema: Mapping[str, Any]) -> Scalar:
    if not isinstance(value, Scalar):
        raise UserError(f"{key} is {value!r} but must be a number, a boolean or text")
    if value is None or "type" not in schema:
        return value
    try:
        return _get_type_adapter(schema["type"]).validate_python(value)
    except ValidationError as error:
        rule = format_validation_error(error)
        raise UserError(f"{key} is {value!r} but, by its annotation or default, {rule}") from None


@functools.cache
def _get_type_adapter(json_type: str) -> TypeAdapter[Any]:
    return TypeAdapter(_PYTHON_TYPES[json_type], config=ConfigDict(allow_inf_nan=False))
