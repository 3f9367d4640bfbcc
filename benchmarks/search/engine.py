"""Measures the real engine on the virtual clock.

python -m benchmarks.search.engine PROBLEM CPU_COUNT PEER_TRIAL_COUNT TRIAL_COUNT [--setting NAME]
"""

from typing import Any

import typer

from benchmarks.search.clock import SearchResult
from benchmarks.search.problems import Problem, load_problem
from benchmarks.search.results import Scenario, measure_searches
from benchmarks.virtual_clock import simulate_search

SETTINGS: dict[str, dict[str, Any]] = {
    "default": {"is_confirmed": False},
    "with selection": {},
    "lookahead 1": {"is_confirmed": False, "lookahead": 1},
}
"""The peers have no selection on fresh seeds, so "default" is compared without it."""


def run_engine(problem: Problem, cpu_count: int, seed: int, **keys: Any) -> SearchResult:
    """Runs one search. As for a single file, `prune` is off by default if it needs partial runs."""
    defaults = {"prune": False} if problem.has_partial_runs else {}
    simulation = simulate_search(problem, cpu_count, seed, **defaults | keys)
    loss = problem.compute_true_loss(simulation.winner_params)
    return SearchResult(loss, simulation.cpu_seconds, simulation.wall_seconds)


def main(
    problem_name: str,
    cpu_count: int,
    peer_trial_count: int,
    trial_count: int,
    setting: str = "default",
) -> None:
    """Stores the searches of `trial_count` trials next to the peers' in that scenario."""
    problem, keys = load_problem(problem_name), SETTINGS[setting] | {"trials": trial_count}
    measure_searches(
        Scenario(problem_name, cpu_count, peer_trial_count),
        "cla-sweep",
        f"{setting}, {trial_count} trials",
        lambda seed: run_engine(problem, cpu_count, seed, **keys),
    )


if __name__ == "__main__":
    typer.run(main)
