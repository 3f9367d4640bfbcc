"""Equal models are seldom called different, and too few units are not tested."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.equal_models import CASES, draw_correlated, measure_level, measure_power
from benchmarks.simulation import build_estimate, draw_correlated_factors
from sweeps.tasks.detection.analysis import estimate_ratio
from sweeps.verdicts.ratios import RatioEstimate

UNTESTED_CASES = [
    "3 bins, correlation 0",
    "constant but for 3 bins",
    *(f"detectors, {n_windows} windows" for n_windows in (2, 3, 4)),
]
RUN_COUNT = 200


@pytest.mark.parametrize("name", [name for name in CASES if name not in UNTESTED_CASES])
def test_equal_models_are_tested_and_seldom_differ(name):
    false_positive_rate, untested_rate = measure_level(CASES[name], RUN_COUNT, seed=0)
    # The benchmark measures the rate precisely. This bound is 8% plus one standard error.
    assert false_positive_rate <= 0.1
    assert untested_rate == 0


@pytest.mark.parametrize("name", UNTESTED_CASES)
def test_fewer_than_five_units_are_not_tested(name):
    comparison = CASES[name].compare_models(np.random.default_rng(0), true_ratio=0.01)
    assert (comparison.outcome, comparison.ratio.low) == ("not tested", None)


def test_strongly_correlated_bins_keep_the_level_where_a_t_test_does_not():
    pairs = np.array([draw_correlated(np.random.default_rng(i), 500, 0.97) for i in range(100)])
    assert (stats.ttest_rel(pairs[:, 0], pairs[:, 1], axis=-1).pvalue < 0.05).mean() > 0.6
    assert measure_level(CASES["500 bins, correlation 0.97"], 600, seed=1)[0] <= 0.08


@pytest.mark.parametrize(
    "name",
    [
        "500 bins, correlation 0",
        "500 bins, correlation 0.9",
        "rmse, t(3) errors",
        "rmse, bursts of volatility",
        "constant but for 50 bins",
        "detectors, 20 windows",
    ],
)
def test_a_true_gain_is_found(name):
    assert measure_power(CASES[name], 100, seed=0) >= 0.5


def test_one_outlier_does_not_hide_a_gain_in_every_bin():
    losses = draw_correlated_factors(np.random.default_rng(0), (2, 1, 500), correlation=0)
    losses[1] *= 10
    losses[1, 0, 250] = 50_000
    assert (
        build_estimate(losses[0], False).compare_with(build_estimate(losses[1], False)).outcome
        == "better"
    )


def test_a_sparse_series_does_not_leave_the_other_datasets_untested():
    dense, sparse = (
        draw_correlated_factors(np.random.default_rng(0), (2, 1, 100), correlation=0),
        np.eye(1, 100, 40),
    )
    first, second = (
        RatioEstimate.average(
            [build_estimate(scale * losses, False) for losses in (dense, dense, sparse)]
        )
        for scale, dense in zip((0.5, 1), dense, strict=True)
    )
    assert first.compare_with(second).outcome == "better"


def test_a_ratio_that_is_equal_in_all_units_has_distinct_ends():
    null_costs, losses = (
        np.full((1, 8), 2.0),
        draw_correlated_factors(np.random.default_rng(0), (1, 500)),
    )
    detectors = [estimate_ratio(null_costs / n, null_costs, is_seeded=False) for n in (1, 230)]
    forecasters = [build_estimate(losses / n, False) for n in (1, 230)]
    for worse, better in (detectors, forecasters):
        comparison = worse.compare_with(better)
        assert comparison.outcome == "worse"
        assert comparison.ratio.low < 229 < 231 < comparison.ratio.high
