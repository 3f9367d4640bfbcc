"""Simulated losses of two equal models, in the cases that strain a confidence interval."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.simulation import build_estimate, draw_correlated_factors
from sweeps.tasks.detection.analysis import estimate_ratio
from sweeps.tasks.detection.nab import PROFILES
from sweeps.verdicts import Comparison

_PROFILE = PROFILES["nab"]


class Case(NamedTuple):
    """A distribution of two models' losses.

    Attributes:
        draw_losses: Returns (2, n_seeds, n_bins) losses, whose two halves are exchangeable.
        gain: The ratio of scores at which power is measured.
        power: The objective's exponent: 0.5 if the losses are squared errors.
        is_detection: Whether the bins are a detector's windows or files.
    """

    draw_losses: Callable[[np.random.Generator], np.ndarray]
    gain: float
    power: float = 1.0
    is_detection: bool = False

    def compare_models(self, random: np.random.Generator, true_ratio: float = 1.0) -> Comparison:
        """Draws losses, scales the first model's score by `true_ratio`, and compares the two."""
        losses = self.draw_losses(random)
        losses[0] *= true_ratio ** (1 / self.power)
        is_seeded = losses.shape[1] > 1
        if self.is_detection:
            null_costs = np.full(losses.shape[1:], 1 + _PROFILE.miss)
            first, second = (
                estimate_ratio(costs, null_costs, is_seeded=is_seeded) for costs in losses
            )
        else:
            first, second = (build_estimate(errors, is_seeded, self.power) for errors in losses)
        return first.compare_with(second)


def draw_correlated(random: np.random.Generator, n_bins: int, correlation: float) -> np.ndarray:
    """Returns log-normal losses that follow an AR(1) process."""
    return draw_correlated_factors(random, (2, 1, n_bins), correlation)


def draw_noisy_correlated(random: np.random.Generator) -> np.ndarray:
    """Returns losses whose slow variation is hidden under larger independent noise."""
    return draw_correlated_factors(random, (2, 1, 500), 0.97, 0.3) * random.exponential(
        size=(2, 1, 500)
    )


def draw_student(
    random: np.random.Generator, degrees_of_freedom: float, exponent: int, n_seeds: int = 1
) -> np.ndarray:
    """Returns losses of Student-distributed errors, whose outliers differ between the models."""
    errors = np.abs(random.standard_t(degrees_of_freedom, (2, 1, 200)))
    return (errors * draw_correlated_factors(random, (2, n_seeds, 200), 0, 0.1)) ** exponent


def draw_shared_outliers(random: np.random.Generator, exponent: int) -> np.ndarray:
    """Returns losses with outliers in the same rows, which the models miss by unequal amounts."""
    return (
        np.abs(random.standard_t(2, 200) * draw_correlated_factors(random, (2, 1, 200), 0, 0.3))
        ** exponent
    )


def draw_volatile(random: np.random.Generator) -> np.ndarray:
    """Returns squared errors whose common scale has bursts of many rows."""
    return (draw_correlated_factors(random, 300, 0.9, 1) * random.normal(size=(2, 1, 300))) ** 2


def draw_constant_stretch(
    random: np.random.Generator, n_varying_bins: int, residual_loss: float = 0.0
) -> np.ndarray:
    """Returns losses that are about `residual_loss` outside one run of `n_varying_bins` bins."""
    scales, start = np.full(500, residual_loss), random.integers(500 - n_varying_bins)
    scales[start : start + n_varying_bins] = 1
    return scales * np.abs(random.normal(size=(2, 1, 500)))


def draw_costs(
    random: np.random.Generator, n_units: int, miss_rate: float, max_windows: int = 1
) -> np.ndarray:
    """Returns detectors' costs for windows, or for files of 1 to `max_windows` windows."""
    shape, n_windows = (2, 1, n_units), random.integers(1, max_windows + 1, n_units)
    n_detected = random.binomial(n_windows, 1 - miss_rate, shape)
    tally = {
        "n_windows": n_windows,
        "n_detected": n_detected,
        "lateness": n_detected * random.choice([0.01, 0.05, 0.2], shape),
        "false_weight": random.poisson(0.5 * n_windows, shape),
    }
    return _PROFILE.compute_cost(tally)


def _define_correlated_case(n_bins: int, correlation: float, gain: float) -> tuple[str, Case]:
    draw = functools.partial(draw_correlated, n_bins=n_bins, correlation=correlation)
    return f"{n_bins} bins, correlation {correlation}", Case(draw, gain)


def _define_detection_case(
    n_units: int, miss_rate: float, max_windows: int = 1
) -> tuple[str, Case]:
    draw = functools.partial(
        draw_costs, n_units=n_units, miss_rate=miss_rate, max_windows=max_windows
    )
    unit = "files" if max_windows > 1 else "windows"
    return f"detectors, {n_units} {unit}", Case(draw, 0.25, is_detection=True)


CASES: dict[str, Case] = dict(
    [
        _define_correlated_case(500, 0, 0.9),
        _define_correlated_case(500, 0.9, 0.65),
        _define_correlated_case(500, 0.97, 0.45),
        _define_correlated_case(100, 0.7, 0.6),
        _define_correlated_case(30, 0, 0.65),
        _define_correlated_case(30, 0.7, 0.4),
        _define_correlated_case(25, 0.9, 0.25),
        _define_correlated_case(12, 0, 0.5),
        _define_correlated_case(12, 0.7, 0.25),
        _define_correlated_case(5, 0, 0.25),
        _define_correlated_case(3, 0, 0.25),
        ("500 noisy bins, correlation 0.97", Case(draw_noisy_correlated, 0.6)),
        ("mae, t(2.5) errors", Case(lambda random: draw_student(random, 2.5, 1), 0.7)),
        ("mae, t(1.2) errors", Case(lambda random: draw_student(random, 1.2, 1), 0.3)),
        ("mae, shared outliers", Case(lambda random: draw_shared_outliers(random, 1), 0.85)),
        ("rmse, t(3) errors", Case(lambda random: draw_student(random, 3, 2), 0.6, 0.5)),
        ("rmse, t(1.5) errors", Case(lambda random: draw_student(random, 1.5, 2), 0.3, 0.5)),
        ("rmse, t(2), 5 seeds", Case(lambda random: draw_student(random, 2, 2, 5), 0.4, 0.5)),
        ("rmse, shared outliers", Case(lambda random: draw_shared_outliers(random, 2), 0.75, 0.5)),
        ("rmse, bursts of volatility", Case(draw_volatile, 0.55, 0.5)),
        ("constant but for 3 bins", Case(lambda random: draw_constant_stretch(random, 3), 0.2)),
        ("constant but for 10 bins", Case(lambda random: draw_constant_stretch(random, 10), 0.2)),
        ("constant but for 50 bins", Case(lambda random: draw_constant_stretch(random, 50), 0.6)),
        (
            "nearly constant but for 20 bins",
            Case(lambda random: draw_constant_stretch(random, 20, 0.01), 0.5),
        ),
        *(_define_detection_case(n_windows, 0.2) for n_windows in (2, 3, 4, 5, 6, 10, 20)),
        *(_define_detection_case(n_files, 0.2, 4) for n_files in (5, 8, 30)),
    ]
)


def measure_level(case: Case, n_runs: int, seed: int) -> tuple[float, float]:
    """Returns the fractions of runs in which equal models are called different, and not tested."""
    random = np.random.default_rng(seed)
    outcomes = np.array([case.compare_models(random).outcome for _ in range(n_runs)])
    return np.isin(outcomes, ["better", "worse"]).mean(), (outcomes == "not tested").mean()


def measure_power(case: Case, n_runs: int, seed: int) -> float:
    """Returns the fraction of runs in which a model with `case.gain` times the score wins."""
    random = np.random.default_rng(seed)
    outcomes = [case.compare_models(random, case.gain).outcome for _ in range(n_runs)]
    return outcomes.count("better") / n_runs
