"""How often the verdicts are right, by simulation: `python -m benchmarks.intervals`."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.equal_models import CASES, measure_level, measure_power
from benchmarks.simulation import (
    build_estimate,
    draw_correlated_factors,
    draw_seed_factors,
    run_simulated_sweep,
)
from benchmarks.table import print_table
from sweeps.record.verdict import ParameterCurve, ValueRange
from sweeps.verdicts import Interval
from sweeps.verdicts.curve_points import Level, compare_levels

ALPHA_DIP = [2, 1, 0.6, 0.42, 0.4, 0.45, 0.6, 0.8, *[1] * 8]
"""True scores at 16 alphas, with one layer last."""


def measure_winner_coverage(n_sweeps: int) -> tuple[float, float]:
    """Over sweeps of equal configs: the winner's coverage, and how often the search flatters."""
    covered, flattered = [], []
    for seed in range(n_sweeps):
        with tempfile.TemporaryDirectory() as directory:
            record = run_simulated_sweep(
                Path(directory),
                lambda task: 0.2,
                steps=200,
                search={"permanence_increment": {"low": 0.01, "high": 0.3}},
                sampler="random",
                trials=8,
                seeds=1,
                seed=seed,
                confirm={"finalists": 2, "selection_seeds": 2, "seeds": 5},
            )
            covered.append(_contains_value(record.verdict.winner.score, 0.2))
            flattered.append(min(trial.score for trial in record.list_trials()) < 0.2)
    return np.mean(covered), np.mean(flattered)


def measure_coverage(n_runs: int, n_seeds: int, seed_spread: float, row_spread: float) -> float:
    """How often one model's interval holds its true score."""
    random = np.random.default_rng(0)

    def run() -> Interval:
        rows = draw_correlated_factors(random, 500, size=row_spread) * draw_correlated_factors(
            random, (n_seeds, 500), size=0.2
        )
        return build_estimate(
            draw_seed_factors(random, n_seeds, seed_spread)[:, None] * rows
        ).compute_interval()

    return np.mean([_contains_value(run(), 1) for _ in range(n_runs)])


def measure_gain_power(n_runs: int, ratio: float) -> float:
    """How often a gain is found on 10 seeds, under much larger noise that both models share."""
    random = np.random.default_rng(0)

    def run() -> str:
        shared = draw_seed_factors(random, 10)[:, None] * draw_correlated_factors(
            random, 500, size=1
        )
        noise = draw_correlated_factors(random, (2, 10, 500), size=0.3)
        return (
            build_estimate(ratio * shared * noise[0])
            .compare_with(build_estimate(shared * noise[1]))
            .outcome
        )

    return np.mean([run() == "better" for _ in range(n_runs)])


def alpha_curves(n_runs: int, truths: list[float], n_seeds: int) -> list[ParameterCurve]:
    """Judges alphas whose true scores are given."""
    random, n_ar = np.random.default_rng(0), len(truths) - 1

    def run() -> ParameterCurve:
        rows = draw_correlated_factors(random, 100)
        return compare_levels(
            [
                Level(
                    level / n_ar,
                    ValueRange(low=level / n_ar, high=min((level + 1) / n_ar, 1)),
                    build_estimate(truth * draw_seed_factors(random, n_seeds, 0.3)[:, None] * rows),
                )
                for level, truth in enumerate(truths)
            ]
        )

    return [run() for _ in range(n_runs)]


def _contains_value(interval: Interval, truth: float) -> bool:
    return interval.low <= truth <= interval.high


def main() -> None:
    """Prints the tables of docs/statistics.md."""
    rates = {"the winner's interval covers, 300 sweeps": measure_winner_coverage(300)[0]}
    for n_seeds in (2, 5, 10):
        rates[f"covers, {n_seeds} seeds, seeds lead"] = measure_coverage(2000, n_seeds, 0.5, 0)
        rates[f"covers, {n_seeds} seeds, rows lead"] = measure_coverage(2000, n_seeds, 0.01, 0.5)
    rates["a 15% gain is found"] = measure_gain_power(1000, 0.85)
    flat, dip = alpha_curves(1000, [1] * 16, 10), alpha_curves(1000, ALPHA_DIP, 10)
    rates["no effect: an alpha beats one layer"] = np.mean([c.beats_one_layer for c in flat])
    rates["no effect: an alpha is ruled out"] = np.mean(
        [not all(point.is_like_best for point in curve.points) for curve in flat]
    )
    rates["a dip to 0.4: an alpha beats one layer"] = np.mean([c.beats_one_layer for c in dip])
    rates["a dip to 0.4: the true best is kept"] = np.mean([c.points[4].is_like_best for c in dip])
    print_table(["case", "rate"], [[case, f"{rate:.1%}"] for case, rate in rates.items()])
    print_table(
        ["case", "equal models differ", "not tested", "true ratio", "it is found"],
        (
            [
                name,
                *(f"{rate:.1%}" for rate in measure_level(case, 4000, seed=2027)),
                f"{case.gain:g}",
                f"{measure_power(case, 1000, seed=2028):.0%}",
            ]
            for name, case in CASES.items()
        ),
    )


if __name__ == "__main__":
    main()
