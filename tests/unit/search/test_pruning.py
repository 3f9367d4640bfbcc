"""The decisions of successive halving."""

import pytest

from sweeps.search.protocols import Observation, Rung
from sweeps.search.pruning import SuccessiveHalving

BY_CASES, BY_ROWS = [Rung(1), Rung(2)], [Rung(1, stop=1000), Rung(1)]


def create_trial(state, *losses):
    return Observation(0, {}, state, losses, losses)


def should_prune(rungs, loss, finished=(), peer_count=20):
    """The peers' losses are 0, 1, 2 and so on."""
    peers = [create_trial("running", index) for index in range(peer_count)]
    return SuccessiveHalving(rungs).should_prune(create_trial("running", loss), peers, finished)


@pytest.mark.parametrize(("peer_count", "limit"), [(3, 2), (20, 6), (100, 22)])
def test_a_trial_continues_among_the_best_fifth_plus_two(peer_count, limit):
    finished = [create_trial("complete", 0, 0)]
    assert not should_prune(BY_CASES, limit, finished, peer_count)
    assert should_prune(BY_CASES, limit + 0.5, finished, peer_count)


def test_a_trial_that_matches_the_best_complete_one_continues():
    finished = [create_trial("complete", 0, 5), create_trial("complete", 12, 4)]
    assert not should_prune(BY_CASES, 12, finished)
    assert should_prune(BY_CASES, 13, finished)


def test_nothing_is_pruned_until_a_complete_trial_is_visible():
    assert not should_prune(BY_CASES, 99)
    assert not should_prune(BY_CASES, 99, [create_trial("failed", 0)])


def test_a_partial_run_is_credited_with_the_largest_gain_of_a_complete_trial():
    assert not should_prune(BY_ROWS, 99)
    finished = [create_trial("complete", 1, 0), create_trial("complete", 19, 4)]
    assert not should_prune(BY_ROWS, 15, finished)
    assert should_prune(BY_ROWS, 16, finished)
