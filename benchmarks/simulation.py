"""Evaluations whose true scores are known, to hold the statistics to their stated levels."""

import io
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from sweeps.api import run_inline
from sweeps.data.series import Series
from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record import Record
from sweeps.tasks.forecasting.evaluation import TRANSITIONS
from sweeps.verdicts.ratios import LossRatio, RatioEstimate

Truth = Callable[[EvaluationRequest], float | str]


def draw_correlated_factors(
    random: np.random.Generator, shape: Any, correlation: float = 0.9, size: float = 0.5
) -> np.ndarray:
    """Positive, autocorrelated factors with a mean of 1."""
    noise = random.normal(size=shape) * math.sqrt(1 - correlation**2)
    noise[..., 0] = random.normal(size=noise.shape[:-1])
    return np.exp(size * signal.lfilter([1], [1, -correlation], noise) - size**2 / 2)


def draw_seed_factors(random: np.random.Generator, n_seeds: int, size: float = 0.5) -> np.ndarray:
    """Seeds' factors, skewed even on the log scale, with a geometric mean of 1."""
    return np.exp(size * (random.gamma(4, size=n_seeds) - 4) / 2)


def build_estimate(errors: np.ndarray, is_seeded: bool = True, power: float = 1.0) -> RatioEstimate:
    """Returns the estimate for (n_seeds, n_bins) losses, over a baseline loss of 1 in each bin."""
    logs = power * np.log(errors.mean(axis=1))
    return RatioEstimate((LossRatio(logs, errors, np.ones(errors.shape), power),), is_seeded)


@dataclass
class SimulatedExecutor:
    """Scores a request as `truth(request)` times a factor for its seed; a string is a failure."""

    series: Sequence[Series]
    truth: Truth
    seed_spread: float
    capacity = 1

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        truth = 1.0 if request.model == "last_value" else self.truth(request)
        if isinstance(truth, str):
            return Failure(request.key, truth)
        series = self.series[request.case]
        n_steps = len(series.rows) if request.is_final else series.test_from
        # Not seeded by the task's key, which changes whenever a model gains a parameter.
        chosen = request.model_definition.parse(request.params).model_dump_json(
            exclude_defaults=True
        )
        random = np.random.default_rng([zlib.crc32(chosen.encode()), request.case, request.seed])
        last_errors = 0.02 * draw_correlated_factors(np.random.default_rng(request.case), 500)
        errors = truth * last_errors
        if request.model in ("cla", "lstm") and self.seed_spread:
            errors = (
                errors
                * draw_seed_factors(random, 1, self.seed_spread)
                * draw_correlated_factors(random, 500, size=0.1)
            )
        steps = np.minimum(np.arange(100, n_steps + 100, 100), n_steps)
        learning = draw_correlated_factors(random, len(steps)) * (
            1 + 20 * np.exp(-20 * steps / n_steps)
        )
        counts = dict.fromkeys(TRANSITIONS, np.round(1000 * truth * learning))
        packed = io.BytesIO()
        np.savez_compressed(
            packed,
            steps=steps,
            error=100 * errors.mean() * learning,
            scored_errors=errors,
            scored_last_errors=last_errors,
            forecasts=series.truth[:n_steps][1:][-300:] + errors.mean(),
            **(counts if request.model == "cla" else {}),
        )
        return Result(
            request.key,
            score=max(errors.mean() / last_errors.mean(), SCORE_FLOOR),
            metrics={
                "mae": errors.mean(),
                "wape": errors.mean() / 0.5,
                "fallback_share": float(request.model == "last_value"),
                "n_clips": 0,
            },
            curves=packed.getvalue(),
        )


def run_simulated_sweep(
    directory: Path, truth: Truth, seed_spread: float = 0.3, **spec: Any
) -> Record:
    """Runs the real search, confirmation and verdict on simulated evaluations."""
    spec = {"datasets": ["sine"], "steps": 12_000, "compare": ["last_value"], **spec}
    return run_inline(
        spec, directory, pool=lambda data: SimulatedExecutor(data, truth, seed_spread)
    )
