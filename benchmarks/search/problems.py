"""Search problems whose true losses are known, and whose evaluations take microseconds.

This module imports only NumPy and scikit-learn, so that it also runs in SMAC3's environment.
"""

import abc
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks.search.surrogate import Surrogate, encode_params, hash_values, read_table

DESIGN_PROBLEMS = ("papers", "co2", "hartmann", "slow_henon")
"""The problems on which the search policy was chosen."""
REPORT_PROBLEMS = ("benchmark", "temperature", "rosenbrock", "slow_ikeda")
"""The problems that had no part in that choice."""

type Params = Mapping[str, Any]


class Outcome(NamedTuple):
    """An evaluation's result. `loss` is additive, such as a log score, and lower is better."""

    loss: float
    cpu_seconds: float


class Problem(abc.ABC):
    """A search space with a deterministic outcome for each config, case and seed.

    Attributes:
        search: The space, in a spec's syntax.
        seed_count: The spec's `seeds`.
        has_partial_runs: Whether `evaluate` accepts `fraction=0.25`.
    """

    search: dict[str, Any]
    cases: tuple[str, ...] = ("only",)
    seed_count = 1
    has_partial_runs = False

    @abc.abstractmethod
    def evaluate(
        self, params: Params, case_index: int, seed: int, fraction: float = 1.0
    ) -> Outcome:
        """Returns the outcome of a run on the first `fraction` of a case's rows."""

    @abc.abstractmethod
    def compute_true_loss(self, params: Params) -> float:
        """Returns the mean loss over all cases and all seeds."""


class RecordedProblem(Problem):
    """The surrogate of a table of real CLA evaluations."""

    def __init__(self, name: str) -> None:
        table = read_table(name)
        self.search = table.search
        self.cases = tuple(run for run in table.runs if "@" not in run)
        self.has_partial_runs = len(self.cases) < len(table.runs)
        self._surrogate = surrogate = Surrogate(table)
        self._predict = functools.lru_cache(4096)(
            lambda items: surrogate.predict_means(dict(items))
        )

    def evaluate(
        self, params: Params, case_index: int, seed: int, fraction: float = 1.0
    ) -> Outcome:
        prediction = self._predict(tuple(params.items()))
        run_index = case_index if fraction == 1 else len(self.cases)
        loss = self._surrogate.sample_losses(prediction, seed)[run_index]
        return Outcome(float(loss), float(prediction.seconds[run_index]))

    def compute_true_loss(self, params: Params) -> float:
        return float(self._predict(tuple(params.items())).losses[: len(self.cases)].mean())


class FunctionProblem(Problem):
    """A function on the unit cube, with normal noise. It takes 0.5 to 2 s, by its first input."""

    def __init__(
        self, function: Callable[[np.ndarray], float], size: int, noise: float, seed_count: int
    ) -> None:
        self.search = {f"x{index}": {"low": 0.0, "high": 1.0} for index in range(size)}
        self.seed_count = seed_count
        self._function, self._noise = function, noise

    def evaluate(
        self, params: Params, case_index: int, seed: int, fraction: float = 1.0
    ) -> Outcome:
        point = encode_params(self.search, params)
        noise = np.random.default_rng([hash_values(point), seed]).normal(scale=self._noise)
        return Outcome(self.compute_true_loss(params) + noise, 0.5 * 4 ** point[0])

    def compute_true_loss(self, params: Params) -> float:
        return self._function(np.array(encode_params(self.search, params)))


_HARTMANN_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def compute_hartmann(point: np.ndarray) -> float:
    """Returns the six-dimensional Hartmann function, whose minimum is -3.3224."""
    distances = (_HARTMANN_WIDTHS * (point - _HARTMANN_CENTRES) ** 2).sum(axis=1)
    return -float(_HARTMANN_DEPTHS @ np.exp(-distances))


def compute_log_rosenbrock(point: np.ndarray) -> float:
    """Returns log(1 + f) of the Rosenbrock function on [-5, 10], whose minimum is 0."""
    x = 15 * point - 5
    return math.log1p((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


class SlowLearnerProblem(Problem):
    """A lookup table that forecasts a chaotic series, computed exactly. A whole run takes 1 s.

    Its best configs have many cells, which are still mostly empty after a quarter of the rows.
    """

    has_partial_runs = True

    def __init__(self, values: np.ndarray) -> None:
        self.search = {
            "bins": {"low": 4, "high": 400, "step": 1, "log": True},
            "lags": {"low": 1, "high": 4, "step": 1},
            "rate": {"low": 0.02, "high": 1.0, "log": True},
        }
        self._values = (values - values.min()) / np.ptp(values)
        self._compute_losses = functools.lru_cache(4096)(self._run_table)

    def evaluate(
        self, params: Params, case_index: int, seed: int, fraction: float = 1.0
    ) -> Outcome:
        losses = self._compute_losses(params["bins"], params["lags"], params["rate"])
        return Outcome(losses[fraction], fraction)

    def compute_true_loss(self, params: Params) -> float:
        return self.evaluate(params, 0, 0).loss

    def _run_table(self, bins: int, lags: int, rate: float) -> dict[float, float]:
        """Returns by fraction the log score on the last half of that fraction's rows."""
        levels = np.round(self._values * (bins - 1)).astype(np.int64)
        cells = sum(np.roll(levels, lag) * int(bins) ** lag for lag in range(int(lags)))
        table: dict[int, float] = {}
        errors = []
        for cell, target in zip(cells[:-1].tolist(), self._values[1:].tolist(), strict=True):
            forecast = table.get(cell, 0.5)
            table[cell] = forecast + rate * (target - forecast)
            errors.append(abs(target - forecast))
        baseline = np.abs(np.diff(self._values)).mean()
        stops = {fraction: int(fraction * len(errors)) for fraction in (0.25, 1.0)}
        return {
            fraction: math.log(sum(errors[stop // 2 : stop]) / (stop - stop // 2) / baseline)
            for fraction, stop in stops.items()
        }


def iterate_map(step: Callable[[float, float], tuple[float, float]]) -> np.ndarray:
    """Returns the first coordinate of 4,000 iterations of a map of the plane."""
    points = [(0.1, 0.1)]
    for _ in range(4100):
        points.append(step(*points[-1]))
    return np.array(points)[-4000:, 0]


def step_henon(x: float, y: float) -> tuple[float, float]:
    """Returns the next point of the Hénon map."""
    return 1 - 1.4 * x * x + y, 0.3 * x


def step_ikeda(x: float, y: float) -> tuple[float, float]:
    """Returns the next point of the Ikeda map."""
    angle = 0.4 - 6 / (1 + x * x + y * y)
    cosine, sine = math.cos(angle), math.sin(angle)
    return 1 + 0.9 * (x * cosine - y * sine), 0.9 * (x * sine + y * cosine)


@functools.cache
def load_problem(name: str) -> Problem:
    """Returns one of `DESIGN_PROBLEMS` or `REPORT_PROBLEMS`."""
    match name:
        case "hartmann":
            return FunctionProblem(compute_hartmann, size=6, noise=0.2, seed_count=3)
        case "rosenbrock":
            return FunctionProblem(compute_log_rosenbrock, size=4, noise=0.0, seed_count=1)
        case "slow_henon":
            return SlowLearnerProblem(iterate_map(step_henon))
        case "slow_ikeda":
            return SlowLearnerProblem(iterate_map(step_ikeda))
        case _:
            return RecordedProblem(name)
