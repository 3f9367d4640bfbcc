"""Converts the documents of earlier formats as they are read."""

from typing import Any

from cla.rows import INTERVAL_LEVELS
from sweeps.record.contents import Manifest, Outcome
from sweeps.tasks import get_task, infer_task

_RESULT_FIELDS = ("score", "size", "cpu_seconds", "failure", "retry_above")


def parse_manifest(stored: dict[str, Any]) -> Manifest:
    """Returns a manifest as its task's class. Formats 1 and 2 did not name the task."""
    task = infer_task(stored["spec"])
    spec = stored["spec"] | {"task": task.name}
    # They lack `requested`, and stored the default `lookahead`, which would now be a bound.
    if spec.get("requested") is None and spec.get("lookahead") == 6:
        spec["lookahead"] = None
    return task.manifest_class.model_validate(stored | {"spec": spec})


def parse_outcome(stored: dict[str, Any], manifest: Manifest) -> Outcome:
    """Returns an outcome whose verdict has its task's class."""
    verdict_class = get_task(manifest.spec.task).verdict_class
    verdict = stored["verdict"] and verdict_class.model_validate(stored["verdict"])
    return Outcome.model_validate(stored | {"verdict": verdict})


def upgrade_result(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns a stored evaluation with `metrics`, for which formats 1 and 2 had fixed fields."""
    if "metrics" in stored or stored.get("failure") is not None:
        return stored
    fields = {name: stored.pop(name) for name in _RESULT_FIELDS if name in stored}
    has_score, error = stored.pop("has_baseline_error", True), stored.pop("error")
    coverage = zip(INTERVAL_LEVELS, stored.pop("coverage", []), strict=False)
    tally, null_cost = stored.pop("tally", {}), stored.pop("null_error", None)
    if null_cost is None:
        metrics = {name: value for name, value in stored.items() if value is not None}
        metrics |= {"mae": error} | {f"coverage_{level}": share for level, share in coverage}
    else:
        metrics = tally | {"cost": error, "null_cost": null_cost}
    return fields | {"metrics": metrics, "has_score": has_score}
