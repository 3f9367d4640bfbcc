"""How well whole sweeps choose and report α, by simulation: `python -m benchmarks.selection`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from benchmarks.simulation import run_simulated_sweep
from benchmarks.table import print_table
from sweeps.record.verdict import BestValue

SWEEP_COUNT = 200
# The seeds of `quickstart`, on a short series.
SPEC = {
    "steps": 200,
    "fixed": {"second_layer_start": 20, "cells_per_column": 5},
    "search": {"alpha": [0, 0.25, 0.5, 1]},
    "sampler": "grid",
    "seeds": 2,
    "confirm": {"finalists": 2, "selection_seeds": 3, "seeds": 8},
}
TRUE_SCORES: dict[str, dict[float, float]] = {
    "all equal": {0: 0.2, 0.25: 0.2, 0.5: 0.2, 1: 0.2},
    "one is a third lower": {0: 0.3, 0.25: 0.2, 0.5: 0.3, 1: 1},
}


def simulate_best_value(true_scores: Mapping[float, float], seed: int) -> BestValue:
    """Returns the best value of one sweep whose true score at each α is `true_scores`."""
    with tempfile.TemporaryDirectory() as directory:
        record = run_simulated_sweep(
            Path(directory), lambda task: true_scores[task.params["alpha"]], seed=seed, **SPEC
        )
        return record.verdict.best_value


def main() -> None:
    """Prints the table of docs/statistics.md."""
    rows = []
    for name, true_scores in TRUE_SCORES.items():
        results = [simulate_best_value(true_scores, seed) for seed in range(SWEEP_COUNT)]
        lowest = min(true_scores.values())
        rates = [
            fmean(true_scores[best.value] == lowest for best in results),
            fmean(bool(best.better) for best in results),
            fmean(any(true_scores[value] == lowest for value in best.worse) for best in results),
        ]
        rows.append([name, *(f"{rate:.1%}" for rate in rates)])
    header = ["true scores", "a true best wins", "contradicted", "a true best is called worse"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
