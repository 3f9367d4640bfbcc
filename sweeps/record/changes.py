"""Whether a spec is the one that a sweep was started from."""

from collections.abc import Iterator
from typing import Any

from sweeps.errors import UserError
from sweeps.record.contents import Manifest
from sweeps.record.reader import Record
from sweeps.spec import Spec

# These change no finished trial, or are compared separately.
_MAY_CHANGE: dict[str, Any] = {
    "name": True,
    "trials": True,
    "timeout": True,
    "lookahead": True,
    "compare": True,
    "confirm": True,
    "code": True,
    "requested": True,
}


def validate_unchanged(record: Record, requested: Manifest) -> None:
    """Raises a UserError that names what would make the stored results another sweep's."""
    stored = record.manifest
    if stored.spec.task != requested.spec.task:
        raise UserError(
            f"sweep {requested.spec.name!r} exists and differs: task was {stored.spec.task} and is "
            f"now {requested.spec.task}. Run this one under another --name"
        )
    changes = stored.describe_case_changes(requested)
    old_spec, new_spec = (
        manifest.spec.model_dump(mode="json", exclude=_MAY_CHANGE | requested.spec.movable_keys)
        for manifest in (stored, requested)
    )
    changes[:0] = _list_differences(old_spec, new_spec, "")
    old_rivals = {rival.name: rival.model_dump(mode="json") for rival in stored.spec.compare}
    for rival in requested.spec.compare:
        new = rival.model_dump(mode="json")
        changes += _list_differences(old_rivals.get(rival.name, new), new, f"compare.{rival.name}")
    changes += [
        f"the code of {name} has changed"
        for name, code in requested.spec.code.items()
        if stored.spec.code.get(name, code).digest != code.digest
    ]
    n_done = max(record.count_trials(search.name) for search in requested.spec.searches)
    if requested.spec.trials < n_done:
        changes.append(f"{n_done} trials are done, so trials cannot be {requested.spec.trials}")
    if changes:
        raise UserError(
            f"sweep {requested.spec.name!r} exists and differs: {'; '.join(changes)}. "
            "Run this one under another --name"
        )


def changes_verdict(old: Spec, new: Spec) -> bool:
    """Returns whether a sweep that may go on has other rivals, or another confirmation."""
    return (old.compare, old.confirm) != (new.compare, new.confirm)


def _list_differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _list_differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield f"{path} was {_format_value(old)} and is now {_format_value(new)}"


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        name = value.get("name") or value.get("series")
        return name or str({key: item for key, item in value.items() if item is not None})
    return "unset" if value is None else str(value)
