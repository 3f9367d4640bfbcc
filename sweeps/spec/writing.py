"""Formats a spec as text."""

from typing import Any

from sweeps.spec.model import Spec
from sweeps.spec.yaml_text import write_yaml


def write_spec(spec: Spec) -> str:
    """Returns YAML that runs the same sweep."""
    keys = spec.dump_keys()
    for model_keys in [keys, *keys["compare"]]:
        _merge_conditions(model_keys)
    task_keys = [key for key in keys if key not in Spec.model_fields]
    return write_yaml({key: keys[key] for key in ["name", "task", *task_keys]} | keys)


def describe_search(spec: Spec) -> str:
    """Returns one line on which model a resolved spec sweeps."""
    parts = [f"Model: {spec.model}"]
    if spec.preset:
        parts.append(f"preset {spec.preset}")
    if spec.fixed:
        parts.append("with " + ", ".join(f"{name}={value}" for name, value in spec.fixed.items()))
    return f"{', '.join(parts)}; searching {', '.join(spec.main.dimensions) or 'nothing'}"


def _merge_conditions(keys: dict[str, Any]) -> None:
    """Moves `conditions` into the entries of `search`, where users write them as `when`."""
    for name, parents in keys.pop("conditions", {}).items():
        entry = keys["search"][name]
        entry = entry if isinstance(entry, dict) else {"values": entry}
        keys["search"][name] = entry | {"when": parents}
