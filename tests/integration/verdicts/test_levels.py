"""By simulation: intervals cover, false alarms are rare, and real effects are found."""

import numpy as np
import pytest

from benchmarks import intervals
from benchmarks.simulation import build_estimate, draw_correlated_factors


def test_the_winner_among_equal_configs_is_measured_without_its_luck():
    covered, flattered = intervals.measure_winner_coverage(100)
    assert flattered > 0.95
    assert covered >= 0.9


@pytest.mark.parametrize("n_seeds", [2, 3, 5, 10])
@pytest.mark.parametrize(("seed_spread", "row_spread"), [(0.5, 0), (0.1, 0.5), (0.01, 0.5)])
def test_intervals_cover_whichever_source_of_variance_dominates(n_seeds, seed_spread, row_spread):
    assert intervals.measure_coverage(1000, n_seeds, seed_spread, row_spread) >= 0.91


def test_copies_of_a_dataset_add_no_confidence():
    random = np.random.default_rng(0)
    estimate = build_estimate(
        draw_correlated_factors(random, (5, 500)) * draw_correlated_factors(random, 500)
    )
    assert estimate.average([estimate] * 6).measure_half_width() == pytest.approx(
        estimate.measure_half_width()
    )


def test_pairing_finds_a_small_gain_under_large_shared_noise():
    assert intervals.measure_gain_power(200, 0.85) > 0.9


@pytest.mark.parametrize(("n_alphas", "n_seeds"), [(16, 10), (5, 5)])
def test_alpha_without_effect_is_seldom_given_one(n_alphas, n_seeds):
    curves = intervals.alpha_curves(300, [1] * n_alphas, n_seeds)
    assert np.mean([curve.beats_one_layer for curve in curves]) < 0.05
    assert np.mean([not all(p.is_like_best for p in curve.points) for curve in curves]) < 0.075


def test_a_real_alpha_effect_is_found_and_located():
    curves = intervals.alpha_curves(200, intervals.ALPHA_DIP, 10)
    assert np.mean([curve.beats_one_layer for curve in curves]) > 0.95
    assert np.mean([curve.points[4].is_like_best for curve in curves]) > 0.95
    assert np.mean([curve.points[0].is_like_best for curve in curves]) < 0.05
