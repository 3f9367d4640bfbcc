"""Inspects a user's model class, so that a stored sweep describes it without executing it."""

import inspect
import math
from annotationlib import Format, type_repr
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sweeps.errors import UserError
from sweeps.usercode import Code, capture_code

_JSON_TYPES = {"bool": "boolean", "int": "integer", "float": "number", "str": "string"}
_SUPPLIED_KEYWORDS = ("seed", "horizon", "calibration")
"""The keywords that a sweep passes to a class that takes them."""


class Declaration(BaseModel):
    """A class's constructor and methods.

    Attributes:
        keywords: Its parameters, each with its JSON `type`, `default` and `required`, if known.
        given: The `_SUPPLIED_KEYWORDS` that it takes. The name is a stored key.
        search: Its default search, in a spec's syntax.
    """

    keywords: dict[str, dict[str, Any]]
    given: list[str]
    search: dict[str, Any]
    can_trace: bool
    can_save: bool


def capture_model(target: Any, base: Path) -> tuple[str, Code]:
    """Returns the name and the code of a user's class, with its declaration."""
    name, code = capture_code(target, base)
    model_class = code.load()
    has_method = hasattr(model_class, "step") or hasattr(model_class, "trace")
    if not (isinstance(model_class, type) and has_method):
        raise UserError(f"{name} must be a class with a method `step(self, value)` or `trace`")
    # An annotation may name what is imported only for type checkers.
    signature = inspect.signature(model_class, annotation_format=Format.FORWARDREF)
    accepted = {
        key: _build_schema(parameter)
        for key, parameter in signature.parameters.items()
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    }
    if "shares" in accepted:
        raise UserError(f"{name} has a keyword `shares`, which means input fields; rename it")
    search = getattr(model_class, "search", {})
    declaration = Declaration(
        keywords={key: accepted[key] for key in accepted if key not in _SUPPLIED_KEYWORDS},
        given=[key for key in _SUPPLIED_KEYWORDS if key in accepted],
        search=search if isinstance(search, dict) else {},
        can_trace=callable(getattr(model_class, "trace", None)),
        can_save=hasattr(model_class, "save") and hasattr(model_class, "load"),
    )
    try:
        return name, code.model_copy(update={"declared": declaration.model_dump(mode="json")})
    except ValueError:
        raise UserError(f"the `search` of {name} must hold only numbers, text and lists") from None


def _build_schema(keyword: inspect.Parameter) -> dict[str, Any]:
    default, hint = keyword.default, keyword.annotation
    schema: dict[str, Any] = {"required": True} if default is keyword.empty else {}
    is_finite = not isinstance(default, float) or math.isfinite(default)
    if default is None or (type(default).__name__ in _JSON_TYPES and is_finite):
        schema["default"] = default
    hint = type(default) if hint is keyword.empty else hint
    name = hint if isinstance(hint, str) else type_repr(hint)
    if json_type := _JSON_TYPES.get(name.removesuffix(" | None")):
        schema["type"] = json_type
    return schema
