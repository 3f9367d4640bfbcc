"""The losses by which forecasts are scored."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from sweeps.errors import create_unknown_name_error
from sweeps.evaluation.objective import Objective
from sweeps.tasks.series.losses import apply_loss
from sweeps.usercode import Code, get_attribute_name

Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _compute_absolute_error(truth: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    return np.abs(truth - forecast)


@dataclasses.dataclass(frozen=True)
class LossObjective(Objective):
    """A model's mean loss over that of repeating the last value.

    Attributes:
        loss: Maps the truths and their forecasts to each row's loss.
        power: Brings a ratio of mean losses back to the data's scale.
    """

    reference: str | None = "repeating the last value"
    loss: Loss = _compute_absolute_error
    power: float = 1.0


OBJECTIVES = {
    "mae": LossObjective("mae", "error"),
    "rmse": LossObjective(
        "rmse", "RMSE", loss=lambda truth, forecast: (truth - forecast) ** 2, power=0.5
    ),
}
DEFAULT_OBJECTIVE = "mae"


def find_objective(name: str | None, code: Mapping[str, Code]) -> LossObjective:
    """Returns a built-in objective, or a user's among `code`, without running that."""
    name = name or DEFAULT_OBJECTIVE
    if name in code:
        label = f"{get_attribute_name(name)} loss"
        return LossObjective(
            code[name].digest, label, loss=functools.partial(apply_loss, code[name])
        )
    if name not in OBJECTIVES:
        raise create_unknown_name_error("objective", name, OBJECTIVES)
    return OBJECTIVES[name]


def compute_geometric_mean(scores: Iterable[float]) -> float:
    """Returns the geometric mean, which does not depend on the order of the scores."""
    logs = [math.log(score) for score in scores]
    # Twelve digits hide the last bit of log and exp, which differs between C libraries.
    return float(f"{math.exp(math.fsum(logs) / len(logs)):.12g}")
