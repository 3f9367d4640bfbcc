"""Prediction intervals hold their level on short series, and those of long series are unchanged."""

import io

import numpy as np
import pytest
from vega_datasets import local_data

import cla
from cla.intervals import Intervals
from cla.short_history import MAX_VALUES
from sweeps.models.linear.forecaster import Linear
from sweeps.models.linear.model import LinearAloneParams
from sweeps.predict.intervals import ForecastIntervalState
from tests.support.reference.short_history import widen_intervals

HORIZONS, HELD_OUT_COUNT, ROWS = np.arange(1, 13), 25, np.arange(120)
GENERATORS = {
    "random walk": lambda noise: noise.cumsum(),
    "geometric random walk": lambda noise: 20 * np.exp((0.02 + 0.1 * noise).cumsum()),
    "walk whose volatility doubles": lambda noise: 100 + (noise * (1 + (ROWS > 90))).cumsum(),
    "linear trend": lambda noise: 50 + ROWS + 3 * noise,
    "exponential trend": lambda noise: 10 * np.exp(0.03 * ROWS + 0.05 * noise),
}


def forecast_paths(values, n_roots=0):
    calibration = cla.Calibration.fit(cla.Rows(values[:49]), period=12)
    params = LinearAloneParams(horizon="1..12", linear_roots=n_roots)
    return Linear(params, seed=0, calibration=calibration).trace(cla.Rows(values)).forecasts


def compute_half_widths(values, forecasts, *, is_widened=True):
    intervals = Intervals(HORIZONS)
    if not is_widened:
        intervals.history.n_values = MAX_VALUES
    return intervals.compute_half_widths(values, forecasts)


def measure_intervals(values, n_roots=0, *, is_widened=True):
    """Returns the coverage and the mean interval score at 80%, over the held-out targets."""
    forecasts = forecast_paths(values, n_roots)
    half_widths = compute_half_widths(values, forecasts, is_widened=is_widened)[..., 0]
    targets = np.add.outer(np.arange(len(values)), HORIZONS)
    is_scored = (targets >= len(values) - HELD_OUT_COUNT) & (targets < len(values))
    excess = (np.abs(forecasts - values.take(targets, mode="clip")) - half_widths)[is_scored]
    return np.mean(excess <= 0), np.mean(2 * half_widths[is_scored] + 10 * excess.clip(0))


@pytest.mark.parametrize("symbol", ["MSFT", "AAPL", "AMZN", "IBM"])
def test_stock_prices_are_covered_one_year_ahead(symbol):
    prices = local_data.stocks().query("symbol == @symbol").price.to_numpy()
    assert measure_intervals(prices, n_roots=3)[0] >= 0.65


@pytest.mark.parametrize("name", GENERATORS)
def test_generated_series_are_covered_without_a_worse_interval_score(name):
    series = [GENERATORS[name](noise) for noise in np.random.default_rng(7).normal(size=(30, 120))]
    widened, plain = (
        np.array([measure_intervals(values, is_widened=is_widened) for values in series])
        for is_widened in (True, False)
    )
    assert 0.65 <= widened[:, 0].mean() <= 0.93
    assert np.exp(np.log(widened[:, 1] / plain[:, 1]).mean()) < 1.08


def test_a_long_series_is_not_widened():
    values = 100 + np.random.default_rng(0).normal(size=700).cumsum()
    forecasts = forecast_paths(values)
    widened, plain = (
        compute_half_widths(values, forecasts, is_widened=is_widened)
        for is_widened in (True, False)
    )
    assert (widened[50:MAX_VALUES] > plain[50:MAX_VALUES]).any()
    np.testing.assert_array_equal(widened[MAX_VALUES:], plain[MAX_VALUES:])


@pytest.mark.parametrize("offset", [-100, 100])
def test_the_kernel_agrees_with_the_reference(offset):
    values = offset + np.random.default_rng(1).standard_t(4, 520).cumsum()
    values[[30, 31, 200]] = np.nan
    forecasts = forecast_paths(values)
    plain = compute_half_widths(values, forecasts, is_widened=False)
    np.testing.assert_allclose(
        compute_half_widths(values, forecasts), widen_intervals(values, forecasts, HORIZONS, plain)
    )


def test_a_saved_history_continues_exactly():
    values = GENERATORS["geometric random walk"](np.random.default_rng(2).normal(size=120))
    forecasts, original, restored = (
        forecast_paths(values),
        ForecastIntervalState(HORIZONS, 12),
        ForecastIntervalState(HORIZONS, 12),
    )
    original.process_rows(values[:70], forecasts[:70])
    original.save(file := io.BytesIO())
    restored.load(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(
        restored.process_rows(values[70:], forecasts[70:]),
        original.process_rows(values[70:], forecasts[70:]),
    )
