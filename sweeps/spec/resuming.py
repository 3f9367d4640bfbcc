"""Lets a resumed sweep keep its stored value for every key that its user has not changed.

A later change of a default, or of a built-in spec, therefore has no effect on a stored sweep. A key
that the user has changed is resolved again, and `sweeps.record.changes` compares the outcome.
"""

from collections.abc import Iterable
from typing import Any

from sweeps.spec.model import MODEL_KEYS, ModelSpec, Spec

TIMED = "until the time budget ends"
"""The requested `trials` of a command with a time budget."""
_NOT_INHERITED = {*MODEL_KEYS, "name", "compare", "code", "requested"}


def inherit_keys[SpecT: Spec](spec: SpecT, stored: Spec) -> SpecT:
    """Returns `spec` with the stored values of its unchanged keys, other than the models."""
    keys = {
        key
        for key, field in type(spec).model_fields.items()
        if key not in _NOT_INHERITED and not field.exclude and _is_unchanged(spec, stored, [key])
    }
    # The same command without an earlier `--set trials` or `--for` extends a sweep to the default.
    if stored.requested is None or stored.requested.get("trials") == TIMED:
        keys.discard("trials")
    return spec.model_copy(update={key: getattr(stored, key) for key in keys})


def find_stored_model(spec: Spec, stored: Spec, name: str) -> ModelSpec | None:
    """Returns the stored main search or rival of that name, unless the user has changed it."""
    if name == spec.name:
        main = stored.main.model_copy(update={"name": name})
        return main if _is_unchanged(spec, stored, MODEL_KEYS) else None
    rival = next((rival for rival in stored.compare if rival.name == name), None)
    if rival is None:
        return None
    requested = _get_requested_rival(spec, name)
    if stored.requested is None:
        return rival if _is_consistent(requested, rival.model_dump(mode="json")) else None
    return rival if requested == _get_requested_rival(stored, name) else None


def list_stored_rivals(spec: Spec, stored: Spec, listed_names: set[str]) -> list[ModelSpec] | None:
    """Returns the stored rivals if the user's `compare` is unchanged, and otherwise None.

    Args:
        spec: The new spec, with the default rivals.
        stored: The stored spec.
        listed_names: The rivals that the new spec listed before the default ones were added.
    """
    if stored.requested is not None or "compare" not in (spec.requested or {}):
        is_unchanged = _is_unchanged(spec, stored, ["compare"])
    else:
        names = {rival.name for rival in stored.compare}
        is_unchanged = listed_names <= names <= {rival.name for rival in spec.compare} and all(
            find_stored_model(spec, stored, name) for name in listed_names
        )
    return stored.compare if is_unchanged else None


def _is_unchanged(spec: Spec, stored: Spec, keys: Iterable[str]) -> bool:
    requested = spec.requested or {}
    if spec.task != stored.task:
        return False
    if stored.requested is None:
        values = stored.model_dump(mode="json", include=set(keys))
        return _is_consistent({key: requested[key] for key in keys if key in requested}, values)
    return all(requested.get(key) == stored.requested.get(key) for key in ["built_in", *keys])


def _get_requested_rival(spec: Spec, name: str) -> dict[str, Any]:
    rivals = (spec.requested or {}).get("compare", [])
    return next((rival for rival in rivals if rival["name"] == name), {})


def _is_consistent(requested: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Returns whether `requested` can have resolved to `stored`.

    Formats 1 and 2 did not store what the user had set, so this takes the place of that.
    """
    return all(
        value.items() <= stored[key].items()
        if key == "fixed"
        else value in (stored.get(key), "default") or (key != "search" and value in (None, []))
        for key, value in requested.items()
    )
