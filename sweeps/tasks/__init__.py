"""The kinds of work that a sweep can tune. The core reaches them only through this registry."""

import functools
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from sweeps.errors import create_unknown_name_error
from sweeps.tasks.base import Task

# In the order in which they are inferred. Each is imported on first use.
_TASK_CLASSES = {
    "function": "sweeps.tasks.function:FunctionTask",
    "detect": "sweeps.tasks.detection.task:DetectionTask",
    "forecast": "sweeps.tasks.forecasting.task:ForecastTask",
}
DEFAULT_TASK = "forecast"


@functools.cache
def get_task(name: str) -> Task:
    """Returns the task of that name, or raises a UserError."""
    if name not in _TASK_CLASSES:
        raise create_unknown_name_error("task", name, _TASK_CLASSES)
    return pkgutil.resolve_name(_TASK_CLASSES[name])(name)


def iterate_tasks() -> Iterator[Task]:
    """Yields every task, the default one last."""
    return map(get_task, _TASK_CLASSES)


def infer_task(keys: Mapping[str, Any]) -> Task:
    """Returns the task that the keys of a spec or an export name, or else imply."""
    if keys.get("task") is not None:
        return get_task(str(keys["task"]).lower())
    return next((task for task in iterate_tasks() if task.matches_keys(keys)), None) or get_task(
        DEFAULT_TASK
    )
