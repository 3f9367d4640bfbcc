"""Decides by its key whether an unquoted YAML scalar is text, a number or a boolean."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}
"""The booleans of YAML 1.1 that are strings in YAML 1.2."""

# Patterns of dotted keys, without list indices.
TEXT_KEYS = re.compile(
    r"root|objective|(compare\.|datasets\.(between\.)*)?name|datasets\.(path|labels|time_format|encoding)"
)
"""Keys whose value is one string."""
CELL_KEYS = re.compile(r"datasets\.(missing|where\..*)", re.DOTALL)
"""Keys whose values are compared with the cells of a file."""
COLUMN_KEYS = re.compile(r"datasets\.(column|sheet|time_column|inputs|known|group_by)")
"""Keys whose values are names, or positions from 1."""
_PARAMETER_KEYS = re.compile(r"(compare\.)?(fixed|search|start_from)\..*", re.DOTALL)


class BooleanWord(str):
    """An unquoted key of `BOOLEAN_WORDS`, whose meaning depends on the parameter's type."""


@dataclass(frozen=True)
class Scalar:
    """An unquoted scalar's source text, and its value in YAML 1.2."""

    text: str
    value: Any


def is_plain_scalar(value: str, key: str) -> bool:
    """Returns whether a value of `--set` is text such as `[kW] avg` or `#N/A`, not YAML syntax."""
    if value.startswith(("'", '"')):
        return False
    if TEXT_KEYS.fullmatch(key) or key in ("datasets.column", "datasets.sheet"):
        return True
    if value.startswith(("[", "{")):
        return False
    return bool("#" in value or CELL_KEYS.fullmatch(key) or COLUMN_KEYS.fullmatch(key))


def convert_scalars(document: Any, key: str, *, is_nested: bool = False) -> Any:
    """Replaces each `Scalar` by its text or its value.

    Args:
        document: A `Scalar`, a string, or lists and dicts of those.
        key: The dotted key of `document` in the spec, without list indices.
        is_nested: Whether `document` is an element of a list or of `where`.
    """
    if isinstance(document, list):
        return [convert_scalars(item, key, is_nested=True) for item in document]
    if isinstance(document, dict):
        by_name = {
            name.text if isinstance(name, Scalar) else name: item for name, item in document.items()
        }
        return {
            name: convert_scalars(
                item, f"{key}.{name}" if key else name, is_nested=key == "datasets.where"
            )
            for name, item in by_name.items()
        }
    if not isinstance(document, Scalar):
        return document
    if document.value is None and not (is_nested and CELL_KEYS.fullmatch(key)):
        return None
    return _convert_scalar(document.text, document.value, key)


def _convert_scalar(text: str, value: Any, key: str) -> Any:
    boolean = BOOLEAN_WORDS[text.lower()] if isinstance(value, BooleanWord) else value
    if key == "confirm" or (key == "datasets.time_column" and boolean is False):
        return boolean
    if key.startswith("datasets.where.") and isinstance(value, bool):
        return value
    if TEXT_KEYS.fullmatch(key) or CELL_KEYS.fullmatch(key):
        return text
    if COLUMN_KEYS.fullmatch(key):
        return value if type(value) is int and str(value) == text else text
    if key == "datasets.test_from" and re.fullmatch(r"\d+[eE]\d", text):
        return int(value)
    if isinstance(value, datetime.date):
        return value if key == "datasets.test_from" else text
    return text if isinstance(value, BooleanWord) and not _PARAMETER_KEYS.fullmatch(key) else value
