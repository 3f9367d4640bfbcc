import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cla

SCORES = np.random.default_rng(0).beta(1, 5, 10_000)


def test_is_the_normal_probability_of_the_recent_average():
    likelihoods = cla.AnomalyLikelihood().run(SCORES)
    averages = np.array([SCORES[max(t - 9, 0) : t + 1].mean() for t in range(len(SCORES))])
    assert (likelihoods[:388] == 0.5).all()
    for t, fitted in [(388, slice(288, 388)), (650, slice(288, 588)), (9999, slice(1348, 9988))]:
        expected = stats.norm.cdf(averages[t], averages[fitted].mean(), averages[fitted].std())
        assert likelihoods[t] == pytest.approx(expected)


def test_a_run_of_high_scores_is_an_anomaly_and_noise_seldom_is():
    likelihoods = cla.AnomalyLikelihood().run([*SCORES, *[1.0] * 5])
    assert likelihoods[-1] > 0.99999
    assert (likelihoods[:-5] > 0.99999).mean() < 0.001


def test_missing_scores_change_nothing():
    likelihoods = cla.AnomalyLikelihood().run(np.insert(SCORES[:900], [5, 500], np.nan))
    expected = np.insert(cla.AnomalyLikelihood().run(SCORES[:900]), [5, 500], np.nan)
    np.testing.assert_array_equal(likelihoods, expected)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, len(SCORES)), max_size=5))
def test_chunks_and_saving_change_nothing(split_indices):
    likelihood, parts = cla.AnomalyLikelihood(), []
    for chunk in np.split(SCORES, sorted(split_indices)):
        parts.append(likelihood.run(chunk))
        likelihood = cla.AnomalyLikelihood.from_state(
            json.loads(json.dumps(likelihood.get_state()))
        )
    np.testing.assert_array_equal(np.concatenate(parts), cla.AnomalyLikelihood().run(SCORES))
