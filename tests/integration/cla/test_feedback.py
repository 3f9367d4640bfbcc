"""The effect of feedback, over long runs."""

import numpy as np
from scipy import stats

import cla
from sweeps.data import SyntheticDatasetSpec, load_series


def test_feedback_at_the_papers_alpha_more_than_halves_the_error_on_combined_sine_2():
    angles = np.arange(60_000) * np.pi / 50
    values = (np.sin(angles) + np.sin(3 * angles) / 3) / 2 + 0.5

    def compute_log_error(seed, **params):
        forecasts = cla.Predictor(cla.Params(**params), seed=seed).run(values)
        return np.log(np.abs(forecasts[29_999:-1] - values[30_000:]).mean())

    gains = [
        compute_log_error(seed, alpha=0.25) - compute_log_error(seed) for seed in range(200, 206)
    ]
    assert np.exp(np.mean(gains)) < 0.5
    assert stats.ttest_1samp(gains, 0).confidence_interval().high < 0


def evaluate_alpha(series, alpha, seed):
    series = load_series(SyntheticDatasetSpec(series=series), steps=60_000, horizon=1)
    model = cla.Predictor(cla.Params(alpha=alpha), seed=seed, calibration=series.calibration)
    errors = np.abs(model.trace(series.rows).forecasts[:-1] - series.truth[1:])
    return errors[40_000:].mean(), model.inspect(synapses=False)[0].alpha


def test_auto_enables_feedback_only_where_it_helps():
    (error, alpha), (one_layer, _) = (
        evaluate_alpha("combined_sine_4", alpha, 7) for alpha in ("auto", 1)
    )
    assert error < 0.6 * one_layer
    assert alpha < 0.5
    assert evaluate_alpha("triangle", "auto", 7) == evaluate_alpha("triangle", 1, 7)
