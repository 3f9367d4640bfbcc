import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from benchmarks.simulation import build_estimate, draw_correlated_factors
from sweeps.record.verdict import format_number
from sweeps.verdicts import Comparison
from sweeps.verdicts.ratios import RatioEstimate


def test_with_steady_rows_the_interval_is_students():
    scores = np.array([0.1, 0.13, 0.4, 0.09])
    interval = build_estimate(scores[:, None] * np.ones(50)).compute_interval()
    expected = stats.ttest_1samp(np.log(scores), 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(tuple(np.exp(expected)))


def test_one_seed_of_a_seeded_model_gives_no_interval_and_no_win():
    errors = draw_correlated_factors(np.random.default_rng(0), (1, 500))
    seeded, baseline = build_estimate(errors / 100), build_estimate(errors, is_seeded=False)
    assert seeded.compute_interval().low is None
    assert seeded.compare_with(baseline).outcome == "not tested"
    assert baseline.compute_interval().low is not None


def test_one_row_gives_no_interval_even_beside_a_long_dataset():
    short, long = (build_estimate(np.full((3, n_bins), 0.5)) for n_bins in (1, 500))
    assert RatioEstimate.average([short, long]).compute_interval().low is None


def test_rounding_error_is_no_difference():
    errors = np.ones((3, 20))
    comparison = build_estimate(errors * (1 + 1e-14)).compare_with(build_estimate(errors))
    assert comparison.outcome == "no clear difference"


PAIRS = st.tuples(st.just(2), st.integers(2, 4), st.integers(5, 40)).flatmap(
    lambda shape: arrays(float, shape, elements=st.floats(1e-9, 1e9))
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(PAIRS, st.sampled_from([0.05, 1e-5]))
def test_comparisons_are_symmetric_unit_free_and_storable(pair, risk):
    first, second = map(build_estimate, pair)
    forth, back = first.compare_with(second, risk), second.compare_with(first, risk)
    assert 0 < forth.ratio.low <= forth.ratio.estimate <= forth.ratio.high
    assert forth.ratio.low * back.ratio.high == pytest.approx(1)
    assert (forth.outcome == "better") == (back.outcome == "worse")
    assert Comparison.model_validate_json(forth.model_dump_json()) == forth
    assert first.compare_with(first).ratio.model_dump() == {"estimate": 1, "low": 1, "high": 1}
    rescaled = build_estimate(1024 * pair[0]) - build_estimate(1024 * pair[1])
    assert rescaled.measure_half_width() == pytest.approx(
        (first - second).measure_half_width(), abs=1e-6
    )


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (1, "1.00"), (0.01234, "0.0123"), (250, "250"), (999.7, "1,000"), (12345, "12,300")],
)
def test_figures_have_three_digits(value, text):
    assert format_number(value) == text
