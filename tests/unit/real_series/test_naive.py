import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from sweeps import models
from tests.support.paths import SHARED

TAXI = SHARED / "data/nyc_taxi_year.csv"
UNIT = cla.Calibration.from_range(-0.01, 1.01, period=7)


def run_model(model, values, calibration=UNIT, times=None, **params):
    forecaster = models.MODELS[model].build(params, seed=0, calibration=calibration)
    return forecaster.trace(cla.Rows(values, times))


def compute_late_error(model, values, horizon=1, **options):
    forecasts = run_model(model, values, horizon=horizon, **options).forecasts
    return np.abs(forecasts[:-horizon] - values[horizon:])[len(values) // 2 :].mean()


@pytest.mark.parametrize("model", models.BASELINES)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    values=st.lists(st.floats(-1e6, 1e6) | st.floats(0, 1) | st.just(np.nan), max_size=150),
    horizon=st.integers(1, 20),
    split_index=st.integers(0, 150),
)
def test_is_causal_finite_and_continues_after_loading(model, values, horizon, split_index):
    rows = cla.Rows(values)
    one_pass = run_model(model, values, horizon=horizon).forecasts
    first = models.MODELS[model].build({"horizon": horizon}, seed=1, calibration=UNIT)
    head = first.trace(rows[:split_index]).forecasts
    file = io.BytesIO()
    first.save(file)
    file.seek(0)
    tail = models.MODELS[model].load(file).trace(rows[split_index:]).forecasts
    np.testing.assert_array_equal(np.concatenate([head, tail]), one_pass)
    np.testing.assert_array_equal(np.isfinite(one_pass), np.isfinite(rows.values))


@pytest.mark.parametrize("horizon", [1, 3, 7, 10])
def test_seasonal_baselines_read_the_latest_known_cycles(horizon):
    values = np.random.default_rng(0).random(100)
    values[[20, 50, 57]] = np.nan
    last = run_model("seasonal", values, horizon=horizon).forecasts
    median = run_model("seasonal_median", values, horizon=horizon).forecasts
    for t in set(range(7, 100)) - {20, 50, 57}:
        slot = values[(t + horizon) % 7 : t + 1 : 7]
        slot = slot[~np.isnan(slot)]
        assert (last[t], median[t]) == (slot[-1], np.median(slot[-4:]))


def test_seasonal_follows_the_clock_over_weekends_and_holidays():
    days = pd.bdate_range("2020-01-01", periods=200).delete([30, 120])
    values = days.day_of_week.to_numpy(float)
    calibration = cla.Calibration.fit(cla.Rows(values, days)[:80])
    forecasts = run_model("seasonal", values, calibration, days).forecasts
    np.testing.assert_array_equal(forecasts[5:], (values[5:] + 1) % 5)


def test_without_a_period_seasonal_falls_back_and_the_median_reads_four_rows():
    values, calibration = np.array([1.0, 9, 2, 4, 3]), cla.Calibration.from_range(0, 10)
    trace = run_model("seasonal", values, calibration)
    assert trace.counts["fallbacks"].all()
    np.testing.assert_array_equal(trace.forecasts, values)
    medians = run_model("seasonal_median", values, calibration).forecasts
    np.testing.assert_array_equal(medians, [1, 5, 2, 3, 3.5])


def test_lookup_learns_a_chaotic_map():
    values = [0.4]
    for _ in range(10_000):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    assert compute_late_error("lookup", np.array(values)) < 0.005


def test_lookup_uses_a_coarse_table_on_noise():
    values = np.random.default_rng(0).random(2000)
    assert compute_late_error("lookup", values) < 0.85 * compute_late_error("last_value", values)


@pytest.mark.parametrize("horizon", [1, 12])
def test_autoregression_finds_an_exact_recurrence(horizon):
    steps = np.arange(40_000)
    values = np.sin(steps / 16) + np.sin(steps / 5) + steps / 1000
    assert compute_late_error("autoregression", values, horizon) < 1e-3


def test_autoregression_stays_near_the_last_value_on_a_random_walk():
    values = np.random.default_rng(0).normal(size=500).cumsum()
    assert compute_late_error("autoregression", values) < 1.05 * compute_late_error(
        "last_value", values
    )


@pytest.mark.skipif(not TAXI.exists(), reason="needs the taxi series")
@pytest.mark.parametrize(
    ("model", "wape"), [("last_value", 32.2), ("seasonal", 8.80), ("seasonal_median", 6.82)]
)
def test_taxi_errors_are_the_known_ones(model, wape):
    table = pd.read_csv(TAXI, skiprows=[1, 2], parse_dates=["timestamp"])
    rows = cla.Rows(table.passenger_count, table.timestamp)
    calibration = cla.Calibration.fit(rows[:5000])
    forecasts = run_model(model, rows.values, calibration, rows.times, horizon=5).forecasts
    errors = np.abs(forecasts[9995:-5] - rows.values[10_000:])
    assert 100 * errors.sum() / rows.values[10_000:].sum() == pytest.approx(wape, rel=2e-3)
