"""Finds a spec by what the user gave, and applies `--set` to it."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from cla.io.files import is_directory, is_regular_file
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.spec.model import Spec
from sweeps.spec.parsing import parse_spec
from sweeps.spec.scalars import is_plain_scalar
from sweeps.spec.yaml_text import MAX_BYTES, read_plain_scalar, read_yaml
from sweeps.tasks import infer_task, iterate_tasks

_BUILT_IN_DIRECTORY = resources.files(__package__) / "builtin"
BUILT_IN = sorted(file.name.removesuffix(".yaml") for file in _BUILT_IN_DIRECTORY.iterdir())


def load_spec(
    source: Any, *, name: str | None = None, overrides: Sequence[str] | Mapping[str, Any] = ()
) -> Any:
    """Returns the validated `Spec` of a task, without reading its data.

    Args:
        source: A YAML file, a built-in name, a mapping of spec keys, or what a task accepts in
            place of a spec, such as a data file or a function.
        name: Replaces the spec's name.
        overrides: `KEY=VALUE` texts with YAML values, or a mapping. Keys may be dotted.
    """
    try:
        keys, base, built_in = _read_source(source)
        if not isinstance(overrides, Mapping):
            overrides = dict(map(split_override, overrides))
        overridden = {_apply_override(keys, key, value, base) for key, value in overrides.items()}
        if name is not None:
            keys["name"] = name
        if (root := keys.pop("root", None)) is not None:
            # A root from the command line is relative to the working directory.
            base = (Path.cwd() if "root" in overrides else base) / Path(str(root)).expanduser()
        spec: Spec = parse_spec(keys, base)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}") from None
    # A built-in spec's keys are defaults, which a later version may change.
    user_keys = overridden if built_in else {key for key in keys if keys[key] is not None}
    if spec.model in spec.code:  # A task may name it under another key.
        user_keys.add("model")
    if "search" in user_keys:
        user_keys.add("conditions")
    requested = spec.model_dump(mode="json", include=user_keys - {"name", "task", "code"})
    return spec.model_copy(update={"requested": requested | {"built_in": built_in}})


def _read_source(source: Any) -> tuple[dict[str, Any], Path, str | None]:
    """Returns the spec's keys, the directory that its paths start from, and its built-in name."""
    if isinstance(source, Mapping):
        return _copy_containers(dict(source)), Path.cwd(), None
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and str(source) in BUILT_IN and not is_regular_file(path):
        keys = read_yaml((_BUILT_IN_DIRECTORY / f"{source}.yaml").read_bytes(), source)
        return {"name": str(source), **keys}, Path.cwd(), str(source)
    for task in iterate_tasks():
        if keys := task.wrap_source(source):
            return keys | {"name": _sanitise_name(keys.get("name", "sweep"))}, Path.cwd(), None
    if path is None:
        raise UserError(f"the spec is a {type(source).__name__} but must be a path or a mapping")
    if not is_regular_file(path):
        if path.suffix or is_directory(path) or len(path.parts) > 1:
            raise UserError(f"there is no file {path}")
        raise create_unknown_name_error("built-in spec", str(source), BUILT_IN)
    with path.open("rb") as file:
        keys = read_yaml(file.read(MAX_BYTES + 1), path)
    if not isinstance(keys, dict):
        raise UserError(f"{path} must hold spec keys, such as `datasets: [sine]`")
    return {"name": _sanitise_name(path.stem), **keys}, path.absolute().parent, None


def _sanitise_name(name: str) -> str:
    return re.sub(r'[<>:"\\|?*]|^[-. ]', "_", name)[:100]


def _copy_containers(value: Any) -> Any:
    """Copies the dicts and lists that an override may change, but no data or code in them."""
    if isinstance(value, dict):
        return {key: _copy_containers(item) for key, item in value.items()}
    return [*map(_copy_containers, value)] if isinstance(value, list) else value


def split_override(text: str) -> tuple[str, Any]:
    """Returns the key and the value of `--set KEY=VALUE`."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set takes KEY=VALUE, not {text!r}")
    key, value = key.strip(), value.strip()
    spec_key = re.sub(r"\.-?\d+(?=\.|$)", "", infer_task({}).expand_override({}, key, Path()))
    if is_plain_scalar(value, spec_key):
        return key, read_plain_scalar(value, spec_key)
    return key, read_yaml(os.fsencode(value), f"the value of --set {key}", spec_key)


def _apply_override(keys: dict[str, Any], key: str, value: Any, base: Path) -> str:
    """Sets a dotted `key`, or with None removes it. Returns the top-level key that it changes."""
    task = infer_task(keys)
    # `shares.value` is the name of one parameter, not a path.
    tables = "|".join(re.escape(f"{name}.") for name in task.table_parameters)
    parts = re.findall(rf"(?:{tables})?[^.]+", task.expand_override(keys, key, base)) or [key]
    *parents, last = parts
    target: Any = keys
    try:
        for part in parents:
            if isinstance(target, list):
                target = target[int(part)]
            else:
                if target.get(part) in (None, "default", True):
                    target[part] = {}
                target = target[part]
        if value is None and isinstance(target, dict):
            target.pop(last, None)
        else:
            target[int(last) if isinstance(target, list) else last] = _copy_containers(value)
    except AttributeError, IndexError, TypeError, ValueError:
        raise UserError(f"--set {key}: the spec has no such key; set all of {parts[0]}") from None
    return parts[0]
