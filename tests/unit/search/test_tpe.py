"""The default sampler's ranking of candidates."""

import random
import statistics

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from sweeps.search.protocols import Observation
from sweeps.search.tpe import CandidateRanker

DISTRIBUTIONS = {
    "constant": IntDistribution(3, 3),
    "kind": CategoricalDistribution(["a", "b", None]),
    "rate": FloatDistribution(0.001, 1, log=True),
    "x": FloatDistribution(0, 1),
}


def compute_loss(params):
    return abs(params["x"] - 0.3) + (params["kind"] != "b")


def create_trials(count, compute=compute_loss, state="complete"):
    rng, trials = random.Random(0), []
    for number in range(count):
        kind, rate = rng.choice(["a", "b", None]), 1000 ** -rng.random()
        params = {"constant": 3, "kind": kind, "rate": rate, "x": rng.random()}
        losses = () if state == "failed" else (compute(params),)
        trials.append(Observation(number, params, state, losses, losses))
    return trials


def rank_candidates(finished, pending=()):
    return CandidateRanker(DISTRIBUTIONS).rank_candidates(finished, pending, seed=0)


@pytest.mark.parametrize("trial_count", [30, 1000])
def test_the_first_candidates_are_near_the_optimum(trial_count):
    candidates = rank_candidates(create_trials(trial_count))
    losses = list(map(compute_loss, candidates))
    assert statistics.fmean(losses[:5]) < 0.1 < statistics.fmean(losses[-20:])
    assert {params["constant"] for params in candidates} == {3}


def test_only_the_order_of_the_losses_matters():
    scaled = create_trials(30, lambda params: 1e9 ** compute_loss(params))
    assert rank_candidates(scaled) == rank_candidates(create_trials(30))


def test_a_pending_config_is_demoted():
    finished = create_trials(20)
    first = rank_candidates(finished)[0]
    assert rank_candidates(finished, [first]).index(first) > 0


def test_the_ranking_does_not_depend_on_earlier_calls():
    ranker, finished = CandidateRanker(DISTRIBUTIONS), create_trials(40)
    for count in range(8, 40, 3):
        ranker.rank_candidates(finished[:count], [], seed=0)
    assert ranker.rank_candidates(finished, [], seed=0) == rank_candidates(finished)


@pytest.mark.parametrize("number", [0, 400, 999])
def test_any_of_many_trials_can_change_the_ranking(number):
    finished = create_trials(1000)
    expected = rank_candidates(finished)
    finished[number] = finished[number]._replace(rung_losses=(-1.0,))
    assert rank_candidates(finished) != expected


@pytest.mark.parametrize("state", ["complete", "failed"])
def test_equal_outcomes_still_give_distinct_candidates(state):
    candidates = rank_candidates(create_trials(10, lambda params: 1.0, state))
    assert len({params["x"] for params in candidates}) == len(candidates) >= 100
