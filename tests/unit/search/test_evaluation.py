"""Scoring, and the checks that every forecaster passes."""

import dataclasses
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from sweeps import models
from sweeps.data import DataFile, SyntheticDatasetSpec, load_series
from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.evaluation.request import EvaluationRequest
from sweeps.tasks.forecasting.evaluation import Evaluation, evaluate
from sweeps.tasks.forecasting.objectives import compute_geometric_mean
from tests.support.models import FORECASTERS


def build_request(model, horizon=1, **keys):
    return EvaluationRequest("key", model, {"horizon": horizon}, case=0, seed=1, **keys)


def generate_series(name, steps=600):
    return load_series(SyntheticDatasetSpec(series=name), steps=steps, horizon=1)


def unpack_curves(result):
    return dict(np.load(io.BytesIO(result.curves)))


@pytest.mark.parametrize("horizon", [1, 5])
def test_error_is_the_papers_sum_over_each_100_steps(horizon):
    series = generate_series("logistic")
    values = series.rows.values
    errors = np.abs(values[horizon:] - values[:-horizon])
    result = evaluate(build_request("last_value", horizon), series)
    assert result.score == 1
    assert result.metrics["mae"] == pytest.approx(errors[300 - horizon :].mean())
    assert unpack_curves(result)["error"][:5] == pytest.approx(
        errors[:500].reshape(5, 100).sum(axis=1)
    )


def test_the_noisy_sine_is_scored_against_the_clean_one():
    series = generate_series("noisy_sine")
    clean = np.sin(np.arange(600) * np.pi / 50)
    expected = np.abs(clean[300:] - series.rows.values[299:-1]).mean()
    assert evaluate(build_request("last_value"), series).metrics["mae"] == pytest.approx(expected)


def test_a_perfect_forecast_scores_the_floor():
    assert evaluate(build_request("seasonal"), generate_series("sine")).score == SCORE_FLOOR


def test_only_a_final_evaluation_is_scored_on_the_held_out_rows():
    values = np.concatenate([np.arange(160.0), 159 + 3 * np.arange(1, 41)])
    series = load_series(DataFile(), steps=0, horizon=1, data=values)
    assert evaluate(build_request("last_value"), series).metrics["mae"] == 1
    assert evaluate(build_request("last_value", is_final=True), series).metrics["mae"] == 3


@pytest.mark.parametrize("model", FORECASTERS)
def test_every_model_is_scored_on_the_same_rows_around_gaps(model):
    series = generate_series("logistic")
    values = series.rows.values.copy()
    values[[0, 17, 350, 351, 500]] = np.nan
    series = dataclasses.replace(series, rows=cla.Rows(values), truth=values)
    actual = unpack_curves(evaluate(build_request(model), series))
    last_errors = np.abs(np.diff(values))[299:]
    assert actual["scored_last_errors"].tolist() == last_errors[~np.isnan(last_errors)].tolist()
    assert np.isfinite(actual["scored_errors"]).all()


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("model", FORECASTERS)
def test_later_rows_change_no_earlier_forecast(model, horizon):
    series = generate_series("combined_sine_2")
    changed = series.rows.values.copy()
    changed[401:] = changed[401:][::-1]
    first, second = (
        models.MODELS[model]
        .build({"horizon": horizon}, seed=0, calibration=series.calibration)
        .trace(cla.Rows(values))
        .forecasts
        for values in (series.rows.values, changed)
    )
    assert first[:401].tolist() == second[:401].tolist()


@pytest.mark.parametrize("model", FORECASTERS)
@given(cuts=st.lists(st.integers(1, 250), max_size=3))
@settings(derandomize=True, deadline=None, max_examples=4)
def test_chunks_and_checkpoints_change_no_result(model, cuts):
    series = generate_series("logistic")
    evaluation = Evaluation(build_request(model), series)
    for n_steps in [*cuts, 600]:
        evaluation.advance(n_steps)
        checkpoint = io.BytesIO()
        evaluation.save(checkpoint)
        evaluation = Evaluation(build_request(model), series)
        evaluation.restore(io.BytesIO(checkpoint.getvalue()))
    whole = evaluate(build_request(model), series)
    assert evaluation.compute_result().score == whole.score
    np.testing.assert_equal(unpack_curves(evaluation.compute_result()), unpack_curves(whole))


def test_a_diverging_lstm_is_a_failed_result():
    params = {"horizon": 1, "optimizer": "sgd", "learning_rate": 1e6}
    result = evaluate(EvaluationRequest("key", "lstm", params, 0, 0), generate_series("logistic"))
    assert result.reason.startswith("diverged")


@given(st.lists(st.floats(SCORE_FLOOR, 1e6), min_size=1), st.randoms())
@settings(derandomize=True)
def test_geometric_mean_ignores_order_and_stays_between_its_ends(scores, rng):
    mean = compute_geometric_mean(scores)
    assert compute_geometric_mean(rng.sample(scores, len(scores))) == mean
    assert min(scores) * (1 - 1e-9) <= mean <= max(scores) * (1 + 1e-9)
