"""With default settings, the built-in `benchmark` fills a simulated cluster."""

import statistics

import pytest

from benchmarks.scaling import load_problems, simulate_benchmark_sweep
from benchmarks.virtual_clock import simulate_search


@pytest.mark.parametrize(
    ("cpu_count", "trial_count", "minimum"), [(16, 100, 0.85), (128, 1000, 0.7)]
)
def test_a_search_keeps_its_cpus_busy(cpu_count, trial_count, minimum):
    problem = load_problems()["recorded"]
    simulations = [
        simulate_search(problem, cpu_count, seed, is_confirmed=False, trials=trial_count)
        for seed in range(3)
    ]
    assert statistics.mean(simulation.busy_share for simulation in simulations) >= minimum


def test_the_whole_sweep_is_twelve_times_as_fast_on_sixteen_cpus():
    problem = load_problems()["recorded"]
    assert simulate_benchmark_sweep(problem, 1) >= 12 * simulate_benchmark_sweep(problem, 16)
