import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from sweeps import models
from tests.support.networks import draw_rows, get_row_context

STEPS = np.arange(1500)
NOISE = np.random.default_rng(0).normal(size=len(STEPS))
UNIFORM = np.random.default_rng(1).random(len(STEPS))
WAVE = np.sin(2 * np.pi * STEPS / 24)
LINEAR = {"decoder": "regression", "linear_part": True, "n_columns": 512}


def run_model(model, rows, **params):
    calibration = cla.Calibration.fit(rows[:600])
    return models.MODELS[model].build(params, seed=0, calibration=calibration).trace(rows)


def compute_late_error(model, rows, horizon=1, **params):
    forecasts = run_model(model, rows, horizon=horizon, **params).forecasts
    forecasts[np.isnan(rows.values)] = np.nan
    return np.nanmean(np.abs(forecasts[:-horizon] - rows.values[horizon:])[-500:])


@pytest.mark.parametrize(("horizon", "tolerance"), [(1, 1.05), (30, 1.1)])
@pytest.mark.parametrize(
    ("values", "roots"),
    [
        pytest.param(5 * WAVE + NOISE + STEPS / 10, 0, id="trend"),
        pytest.param(np.exp(STEPS / 200 + WAVE / 4 + NOISE / 20), 3, id="growth"),
        pytest.param(5 * WAVE + NOISE + (UNIFORM < 0.02) * 10 / UNIFORM, 0, id="spikes"),
        pytest.param(NOISE + 50 * (STEPS // 350), 0, id="level shifts"),
        pytest.param((UNIFORM < 0.2) * np.ceil(4 * abs(NOISE)), 1, id="mostly zeros"),
        pytest.param(NOISE.cumsum(), 0, id="random walk"),
        pytest.param((NOISE * (UNIFORM < 0.1)).cumsum(), 0, id="seldom moves"),
        pytest.param(np.where(STEPS < 700, 3, 5 * WAVE + NOISE), 0, id="flat start"),
        pytest.param(np.where(UNIFORM < 0.2, np.nan, 5 * WAVE + NOISE), 0, id="gaps"),
        pytest.param(1e9 + 5 * WAVE + NOISE, 0, id="far from zero"),
        pytest.param(1e-9 * (5 * WAVE + NOISE), 0, id="tiny units"),
    ],
)
def test_matches_the_best_baseline(values, roots, horizon, tolerance):
    """The scored rows span few long horizons, so there a baseline can be luckier."""
    rows = cla.Rows(values)
    best = min(compute_late_error(model, rows, horizon) for model in models.BASELINES)
    assert (
        compute_late_error("cla", rows, horizon, linear_roots=roots, **LINEAR) <= tolerance * best
    )


def test_a_series_that_leaves_its_range_is_clipped_but_still_forecast_well():
    rows = cla.Rows(5 * WAVE + NOISE / 10 + STEPS / 10)
    assert run_model("cla", rows, **LINEAR).counts["clips"][-500:].all()
    assert compute_late_error("cla", rows, **LINEAR) < 0.2 * compute_late_error("last_value", rows)


@pytest.mark.parametrize("decoder", ["classifier", "regression"])
def test_a_drifting_range_follows_a_trend(decoder):
    rows = cla.Rows(20 * WAVE + STEPS / 5)
    options = {"decoder": decoder, "drift_rate": 0.02}
    assert not run_model("cla", rows, **options).counts["clips"][-500:].any()
    assert compute_late_error("cla", rows, **options) < 0.5 * compute_late_error("last_value", rows)
    assert compute_late_error("cla", rows, **options) < 0.5 * compute_late_error(
        "cla", rows, decoder=decoder
    )


def test_a_numeric_column_that_leads_the_series_is_used():
    rows = cla.Rows(np.roll(NOISE, 1) + UNIFORM / 10, inputs={"lead": NOISE})
    without = compute_late_error("cla", rows, **LINEAR)
    assert compute_late_error("cla", rows, shares={"lead": 1}, **LINEAR) < 0.1 * without


def test_cells_learn_a_category_that_the_linear_part_cannot():
    labels = np.array(["a", "b", "c"])[(3 * UNIFORM).astype(int)]
    rows = cla.Rows(np.roll(labels == "b", 1) + NOISE / 20, inputs={"kind": labels})
    options = {"shares": {"kind": 3}, **LINEAR}
    alone = compute_late_error("cla", rows, regression_rate=0, **options)
    assert compute_late_error("cla", rows, regression_rate=1, **options) < 0.6 * alone


def test_no_forecast_is_negative_until_a_value_is():
    values = np.maximum(5 * WAVE + NOISE, 0)
    assert run_model("cla", cla.Rows(values), **LINEAR).forecasts.min() == 0
    assert run_model("cla", cla.Rows(values - 1), **LINEAR).forecasts.min() < -1


def test_a_season_on_the_clock_needs_times():
    rows = draw_rows(0)
    model = cla.Predictor(cla.Params(**LINEAR), calibration=cla.Calibration.fit(rows))
    with pytest.raises(ValueError, match="time"):
        model.run(rows.values)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99), horizon=st.sampled_from([1, 3, 70]), split_index=st.integers(0, 280)
)
def test_steps_chunks_and_saving_change_nothing(seed, horizon, split_index):
    rows = draw_rows(seed, 300)
    params = cla.Params(horizon=horizon, shares={"heat": 1}, drift_rate=0.1, **LINEAR)
    whole, model = (cla.Predictor(params, calibration=cla.Calibration.fit(rows)) for _ in range(2))
    forecasts = list(model.trace(rows[:split_index]).forecasts)
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    model = cla.Predictor.load(file)
    forecasts += [
        model.step(rows.values[t], **get_row_context(rows, t)) for t in range(split_index, 300)
    ]
    np.testing.assert_array_equal(forecasts, whole.trace(rows).forecasts)
