"""The request and the outcome of one evaluation: a config on one case with one seed."""

import collections
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from cla.io.formats import FORMAT
from sweeps.evaluation.model import ModelDefinition
from sweeps.tasks import DEFAULT_TASK, get_task
from sweeps.usercode import Code


@dataclasses.dataclass(frozen=True)
class EvaluationRequest:
    """An evaluation to run.

    Attributes:
        key: Equal for requests that must give equal results.
        params: The complete config.
        case: The index of the case in the sweep.
        is_final: Whether to score the case's held-out part, which the search never sees.
        objective: The objective's name; by default the task's own.
        code: The user code that `model` and `objective` name.
        stop: The step at which to end early, if the case has steps.
        run_id: Identifies the driver run. A worker imports user code again for each new value.
        first_format: The format in which the sweep was started, whose rules its scores follow.
        task: The name of the task that runs it.
    """

    key: str
    model: str
    params: Mapping[str, Any]
    case: int
    seed: int
    is_final: bool = False
    memory_bytes: int = 0
    objective: str | None = None
    code: Mapping[str, Code] = dataclasses.field(default_factory=dict)
    stop: int | None = None
    run_id: str = ""
    first_format: int = FORMAT
    task: str = DEFAULT_TASK

    @property
    def model_definition(self) -> ModelDefinition:
        """The definition of `model`."""
        return get_task(self.task).get_model(self.model, self.code)


@dataclasses.dataclass(frozen=True)
class Result:
    """What an evaluation measured.

    Attributes:
        score: The objective's value.
        metrics: Further measurements, by names that the task chooses.
        size: The model's size at the end, in each of its definition's `sizes`.
        has_score: False if the objective is undefined on the case. `score` is then a placeholder.
        curves: An npz archive, which `Record.get_curves` unpacks.
    """

    key: str
    score: float
    metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)
    size: Mapping[str, int] = dataclasses.field(default_factory=dict)
    has_score: bool = True
    cpu_seconds: float = 0.0
    curves: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True)
class Failure:
    """An evaluation that did not finish.

    Attributes:
        reason: One line, followed by the traceback if user code raised.
        retry_above: Set if the machine may be the cause. A later run whose `timeout` exceeds this
            value repeats the evaluation.
    """

    key: str
    reason: str
    retry_above: float | None = None


def average_metrics(results: Sequence[Result]) -> dict[str, float]:
    """Returns each metric's mean over the results that have it."""
    values = collections.defaultdict(list)
    for result in results:
        for name, value in result.metrics.items():
            values[name].append(value)
    try:
        return {name: statistics.fmean(numbers) for name, numbers in values.items()}
    except OverflowError:  # A function may return the largest float as a penalty.
        return {name: statistics.mean(numbers) for name, numbers in values.items()}
