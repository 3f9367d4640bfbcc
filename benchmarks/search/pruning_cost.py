"""What pruning costs the winner: `python -m benchmarks.search.pruning_cost`.

Each pair of searches runs the same random configs in the real engine, with and without pruning.
"""

import statistics

import typer

from benchmarks.search.engine import run_engine
from benchmarks.search.problems import DESIGN_PROBLEMS, REPORT_PROBLEMS, Problem, load_problem
from benchmarks.table import print_table


def measure_pruning(
    problem: Problem, trial_count: int, search_count: int
) -> tuple[list[float], float]:
    """Returns each search's increase in the winner's true loss, and the share of the CPU time."""
    keys = {"sampler": "random", "trials": trial_count, "is_confirmed": False}
    pairs = [
        [run_engine(problem, 1, seed, prune=prune, **keys) for prune in (True, False)]
        for seed in range(search_count)
    ]
    return (
        [pruned.loss - whole.loss for pruned, whole in pairs],
        statistics.fmean(pruned.cpu_seconds / whole.cpu_seconds for pruned, whole in pairs),
    )


def main(trial_count: int = 100, search_count: int = 20) -> None:
    """Prints a row for each problem that has something to prune."""
    rows = []
    for name in (*DESIGN_PROBLEMS, *REPORT_PROBLEMS):
        problem = load_problem(name)
        if problem.has_partial_runs or len(problem.cases) * problem.seed_count > 1:
            costs, share = measure_pruning(problem, trial_count, search_count)
            changed = f"{sum(map(bool, costs))} of {search_count}"
            figures = f"{statistics.fmean(costs):.3f}", f"{max(costs):.3f}", f"{share:.2f}"
            rows.append([f"`{name}`", changed, *figures])
    print_table(["Problem", "Winner changed", "Mean cost", "Largest cost", "CPU time"], rows)


if __name__ == "__main__":
    typer.run(main)
