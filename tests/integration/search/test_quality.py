"""The search's quality on the benchmark's problems, and the benchmark's own fidelity."""

import statistics
import types

import numpy as np
import pytest

from benchmarks.search.engine import run_engine
from benchmarks.search.halving_peer import Halving
from benchmarks.search.problems import load_problem
from benchmarks.search.pruning_cost import measure_pruning
from benchmarks.search.results import Scenario, read_measurements
from benchmarks.search.surrogate import read_table
from benchmarks.search.validation import validate_surrogate


def compute_mean_loss(problem_name, **keys):
    problem = load_problem(problem_name)
    results = [run_engine(problem, 2, seed, is_confirmed=False, **keys) for seed in range(8)]
    return statistics.fmean(result.loss for result in results)


def get_mean_losses(problem_name, method):
    measurements = read_measurements(Scenario(problem_name, cpu_count=2, trial_count=100))
    return [item.mean_loss for item in measurements if item.method == method]


def test_half_the_trials_beat_tpe_with_halving_on_the_benchmark_space():
    assert compute_mean_loss("benchmark", trials=50) < min(get_mean_losses("benchmark", "tpe"))


def test_the_sampler_beats_random_search_on_a_function():
    assert compute_mean_loss("rosenbrock") < min(get_mean_losses("rosenbrock", "random")) - 1


@pytest.mark.parametrize("name", ["papers", "slow_ikeda"])
def test_pruning_saves_time_and_costs_the_winner_at_most_two_percent(name):
    costs, time_share = measure_pruning(load_problem(name), trial_count=100, search_count=5)
    assert statistics.fmean(costs) <= 0.02
    assert time_share < 1


def test_the_surrogate_predicts_held_out_configs_and_their_noise():
    validation = validate_surrogate(read_table("benchmark"))
    assert validation.rank_correlation > 0.9
    assert validation.simulated_deviation == pytest.approx(validation.real_deviation, rel=0.2)


def test_the_peers_halving_decides_like_ray_tunes():
    from ray.tune.schedulers import ASHAScheduler

    scheduler = ASHAScheduler(metric="loss", mode="min", max_t=12, reduction_factor=3)
    halving, stop_iterations = Halving(3), set()
    for number, losses in enumerate(np.random.default_rng(0).normal(size=(60, 11))):
        trial = types.SimpleNamespace(trial_id=number)
        scheduler.on_trial_add(None, trial)
        for iteration, loss in enumerate(losses, start=1):
            result = {"training_iteration": iteration, "loss": loss}
            is_stopped = scheduler.on_trial_result(None, trial, result) == scheduler.STOP
            assert halving.report_loss(iteration, loss) == is_stopped
            if is_stopped:
                stop_iterations.add(iteration)
                break
    assert stop_iterations == {1, 3, 9}
