"""An input's effect is limited outside its observed range, and real effects are learned."""

import io

import numpy as np
import pytest

import cla
from cla.rows import to_forecast_table
from sweeps.models.linear.forecaster import Linear
from sweeps.models.linear.model import LinearAloneParams
from sweeps.models.lstm.inputs import InputEncoder

ROW_COUNT, CHANGE_ROW, NOISE = 800, 600, 20
ROWS = np.arange(ROW_COUNT)
RANDOM = np.random.default_rng(11)
SALES = 240 + 30 * np.sin(2 * np.pi * ROWS / 7) + RANDOM.normal(0, NOISE, ROW_COUNT)
FLAT_PRICE = RANDOM.choice([19.95, 19.99], ROW_COUNT)
VARYING_PRICE = RANDOM.uniform(8, 12, ROW_COUNT)
IS_PROMOTED = RANDOM.random(ROW_COUNT) < 0.1
IS_CHANGED = ROWS >= CHANGE_ROW

IRRELEVANT_INPUTS = {
    "nearly constant, then shifted": np.where(IS_CHANGED, 26, FLAT_PRICE),
    "nearly constant, then rising": FLAT_PRICE + 0.1 * np.maximum(ROWS - CHANGE_ROW, 0),
    "constant, then varying": np.where(IS_CHANGED, 10 * VARYING_PRICE, 0),
    "constant, nearly constant, then shifted": np.select(
        [IS_CHANGED, ROWS > 450], [26, FLAT_PRICE], 19.99
    ),
    "placeholders": np.select([ROWS == 620, ROWS == 700], [9999, -1e300], VARYING_PRICE),
    "another unit": np.where(IS_CHANGED, 1e6, 1) * VARYING_PRICE,
}
EFFECTS = {
    "promotion": (1.0 * IS_PROMOTED, 100 * IS_PROMOTED),
    "first promotion after the warm-up": (
        5000.0 * IS_PROMOTED * (ROWS > 400),
        100 * IS_PROMOTED * (ROWS > 400),
    ),
    "discount from a flat price": (
        np.where(IS_PROMOTED & (ROWS > 400), 15, FLAT_PRICE),
        100 * IS_PROMOTED * (ROWS > 400),
    ),
    "price with placeholders": (
        np.select([ROWS == 100, ROWS == 500], [1e9, 9999], VARYING_PRICE),
        -25 * (VARYING_PRICE - 10),
    ),
}


def build_model(kind, rows, horizon, known):
    calibration = cla.Calibration.fit(rows[:300], period=7, known=known)
    if kind == "linear":
        params = LinearAloneParams(horizon=horizon, shares={"price": 1})
        return Linear(params, seed=0, calibration=calibration), params.horizons
    params = cla.Params(
        horizon=horizon,
        shares={"price": 1},
        decoder="regression",
        linear_part=True,
        temporal_memory=False,
        n_columns=128,
        n_active_columns=8,
    )
    return cla.Predictor(params, calibration=calibration), params.horizons


def compute_errors(kind, values, price, horizon, known):
    """Returns the absolute errors of the forecasts that are made near and after CHANGE_ROW."""
    rows = cla.Rows(values, inputs={"price": price})
    model, horizons = build_model(kind, rows, horizon, known)
    forecasts = to_forecast_table(
        model.trace(rows.slice_with_known(slice(None), known, horizons)).forecasts
    )
    origins = ROWS[CHANGE_ROW - 14 : -14]
    return np.abs(forecasts[origins] - values[np.add.outer(origins, horizons)])


@pytest.mark.parametrize("name", IRRELEVANT_INPUTS)
@pytest.mark.parametrize("kind", ["linear", "cla"])
@pytest.mark.parametrize(("horizon", "known"), [("1..14", ["price"]), (1, ["price"]), (3, [])])
def test_an_irrelevant_input_that_leaves_its_range_does_no_harm(name, kind, horizon, known):
    errors = compute_errors(kind, SALES, IRRELEVANT_INPUTS[name], horizon, known)
    assert errors.max() < 6 * NOISE
    assert errors.mean() < NOISE


@pytest.mark.parametrize("name", EFFECTS)
@pytest.mark.parametrize("horizon", ["1..14", 1])
def test_a_real_effect_is_learned(name, horizon):
    price, effect = EFFECTS[name]
    errors = compute_errors("linear", SALES + effect, price, horizon, ["price"])
    assert errors.mean() < NOISE
    errors_without_input = compute_errors("linear", SALES + effect, 0 * price, horizon, ["price"])
    assert errors_without_input.mean() > 1.2 * NOISE


def test_a_real_effect_keeps_its_sign_but_is_limited_far_outside_the_range():
    rows = cla.Rows(SALES - 25 * (VARYING_PRICE - 10), inputs={"price": VARYING_PRICE})
    planned = rows.slice_with_known(slice(None), ["price"], [1])
    forecasts = []
    for price in (10, 12, 100):
        planned.known["price"][-1] = price
        forecasts.append(build_model("linear", rows, 1, ["price"])[0].trace(planned).forecasts[-1])
    usual, at_maximum, far_outside = forecasts
    assert usual - at_maximum == pytest.approx(50, abs=10)
    assert 50 < usual - far_outside < 2 * 25 * np.ptp(VARYING_PRICE)


@pytest.mark.parametrize("split_row", [602, 621])
def test_the_limits_are_saved(split_row):
    rows = cla.Rows(SALES, inputs={"price": IRRELEVANT_INPUTS["another unit"]})
    model, horizons = build_model("cla", rows, "1..3", ["price"])
    rows = rows.slice_with_known(slice(None), ["price"], horizons)
    model.trace(rows[:split_row])
    model.save(file := io.BytesIO())
    restored = cla.Predictor.load(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(
        restored.trace(rows[split_row:]).forecasts, model.trace(rows[split_row:]).forecasts
    )


def test_the_lstm_reads_inputs_linearly_near_their_range_and_bounded_beyond():
    calibration = cla.Calibration(low=0, high=1, ranges={"price": (8, 12)})
    prices = np.array([-1e300, 6, 10, 13, 16, 30, 1e300])
    features = InputEncoder(["price"], calibration).encode_rows(
        cla.Rows(0 * prices, inputs={"price": prices})
    )
    assert features[:, 0] == pytest.approx([-3, -2, 0, 1.5, 2.5, 2 + 8 / 9, 3])
