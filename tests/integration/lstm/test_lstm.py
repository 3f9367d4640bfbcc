import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from benchmarks.lstm import UNIT_RANGE, run_keras_loop
from sweeps.api import run_inline
from sweeps.models.lstm import network
from sweeps.models.lstm.forecaster import LSTM
from sweeps.models.lstm.params import LSTMParams

WAVE = np.sin(np.arange(3000) / 7)


def build_lstm(seed=0, calibration=UNIT_RANGE, **params):
    params = LSTMParams.model_validate({"units": 8, "window": 4} | params)
    return LSTM(params, seed=seed, calibration=calibration)


def compute_forecasts(values, **params):
    return build_lstm(**params).trace(cla.Rows(values)).forecasts


@pytest.fixture(scope="module")
def sales_data():
    """Hourly rows with gaps, whose values depend on the previous row's price and day."""
    rng = np.random.default_rng(0)
    price, day = rng.normal(50, 5, 2500), rng.choice(["work", "rest"], 2500)
    values = np.roll(1000 - 10 * price + 200 * (day == "rest"), 1)
    values[rng.random(2500) < 0.05] = np.nan
    price[rng.random(2500) < 0.01] = np.nan
    times = np.datetime64("2024-01-01") + np.arange(2500) * np.timedelta64(1, "h")
    rows = cla.Rows(values, times, {"price": price, "day": day})
    calibration = cla.Calibration.fit(rows[:1000], period=10)
    return rows, {"calibration": calibration, "shares": dict.fromkeys(calibration.fields, 1)}


@pytest.mark.parametrize(("optimizer", "horizon"), [("adam", 1), ("rmsprop", 3), ("sgd", 7)])
def test_scan_agrees_with_train_on_batch(optimizer, horizon):
    model = build_lstm(seed=5, optimizer=optimizer, horizon=horizon, learning_rate_half_life=0)
    expected, _ = run_keras_loop(model.params, WAVE[:80], seed=5)
    np.testing.assert_allclose(model.trace(cla.Rows(WAVE[:80])).forecasts, expected, atol=2e-5)


@pytest.mark.parametrize("target", ["value", "change"])
@pytest.mark.parametrize("horizon", [1, 6])
def test_learns_a_wave_in_the_datas_units(target, horizon):
    values = 1e6 * np.sin(np.arange(20_000) / 7) - 5e6
    calibration = cla.Calibration.fit(cla.Rows(values[:500]))
    options = {"horizon": horizon, "target": target, "learning_rate_half_life": 100}
    actual = compute_forecasts(values, calibration=calibration, **options)
    last_value_error = np.abs(values[horizon:] - values[:-horizon]).mean()
    assert np.abs(actual[:-horizon] - values[horizon:])[-500:].mean() < 0.3 * last_value_error


def test_reads_the_fields_that_are_on(sales_data):
    rows, options = sales_data

    def compute_error(shares):
        actual = build_lstm(calibration=options["calibration"], shares=shares).trace(rows).forecasts
        return np.nanmean(np.abs(actual[:-1] - rows.values[1:])[-500:])

    assert compute_error(options["shares"]) < 0.25 * compute_error({"price": 0})


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    split_points=st.lists(st.integers(0, 1200), max_size=4),
    horizon=st.integers(1, 40),
    target=st.sampled_from(["value", "change"]),
    batch_size=st.sampled_from([1, 9]),
)
def test_chunks_and_saving_change_nothing(sales_data, split_points, horizon, target, batch_size):
    rows, options = sales_data
    options = options | {"batch_size": batch_size, "replay_rows": 300, "seed": 3}
    options = options | {"horizon": horizon, "target": target, "learning_rate_half_life": 100}
    model, parts = build_lstm(**options), []
    for start, stop in zip([0, *sorted(split_points)], [*sorted(split_points), 1200], strict=True):
        parts.append(model.trace(rows[start:stop]).forecasts)
        model.save(file := io.BytesIO())
        model = LSTM.load(io.BytesIO(file.getvalue()))
    expected = build_lstm(**options).trace(rows[:1200]).forecasts
    np.testing.assert_array_equal(np.concatenate(parts), expected)
    np.testing.assert_array_equal(np.isfinite(expected), np.isfinite(rows.values[:1200]))


def test_replay_lowers_the_error_severalfold():
    values = np.sin(np.arange(20_000) / 16)
    plain, replayed = (
        np.abs(compute_forecasts(values, batch_size=size)[:-1] - values[1:])[-5000:].mean()
        for size in (1, 8)
    )
    assert replayed < plain / 3


def test_the_default_search_begins_with_the_default(tmp_path):
    spec = {"datasets": ["sine"], "steps": 50, "search": {}, "compare": ["lstm"], "confirm": False}
    [trial] = run_inline(spec, tmp_path, trials=1).list_trials("lstm")
    assert LSTMParams(**trial.params) == LSTMParams()


@pytest.mark.parametrize("options", [{"horizon": 1}, {"horizon": 5}, {"batch_size": 8}])
def test_later_rows_change_no_forecast(options):
    changed = np.concatenate([WAVE[:100], -WAVE[100:200]])
    is_equal = compute_forecasts(WAVE[:200], **options) == compute_forecasts(changed, **options)
    assert is_equal[:100].all()
    assert not is_equal[100]


def test_a_gap_is_never_learned():
    # Learning the held value through the gap would leave a forecast of no change.
    values = np.concatenate([WAVE[:2000], np.full(500, np.nan), WAVE[2000:2010]])
    short = np.delete(values, slice(2010, 2500))
    after = (
        compute_forecasts(series, learning_rate_half_life=0)[-10:] for series in (values, short)
    )
    np.testing.assert_array_equal(*after)


def test_the_seed_decides_the_weights():
    assert (
        compute_forecasts(WAVE[:20], seed=2**40) == compute_forecasts(WAVE[:20], seed=2**40)
    ).all()
    assert (compute_forecasts(WAVE[:20], seed=1) != compute_forecasts(WAVE[:20], seed=2))[1:].all()


def test_only_the_shape_compiles():
    compute_forecasts(WAVE[:10])
    scan = network._compile_scan(network.Shape(1, 8, 4, "adam"))
    n_misses = network._compile_scan.cache_info().misses
    for seed in range(1, 4):
        compute_forecasts(WAVE[: 700 * seed], seed=seed, learning_rate=0.01 / seed, horizon=seed)
    assert scan._cache_size() == 1
    assert network._compile_scan.cache_info().misses == n_misses


def test_divergence_gives_nan_and_stops_the_work():
    model = build_lstm(optimizer="sgd", learning_rate=100)
    assert np.isnan(model.trace(cla.Rows(WAVE)).forecasts[200:]).all()
    assert model._encoder.n_rows == network.BLOCK_ROWS


def test_a_field_that_the_series_lacks_is_refused():
    with pytest.raises(ValueError, match=r"shares\.time_of_day is above 0"):
        build_lstm(shares={"time_of_day": 1})


def test_the_size_of_a_share_is_no_part_of_the_identity():
    small, large, off = (
        LSTMParams(shares={"change": s}).get_canonical_params(9) for s in (0.1, 2, 0)
    )
    assert small == large != off


def test_a_new_process_continues_silently_on_one_thread(tmp_path):
    model = build_lstm()
    model.trace(cla.Rows(WAVE[:100]))
    with (tmp_path / "model").open("wb") as file:
        model.save(file)
    script = """
import pathlib, sys, cla
from sweeps.models.lstm.forecaster import LSTM
model = LSTM.load(sys.argv[1])
print(model.trace(cla.Rows([0.5])).forecasts[0])
threads = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
print(sum("XLAEigen" in name for name in threads))
"""
    command = [sys.executable, "-c", script, tmp_path / "model"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    forecast, n_compute_threads = map(float, process.stdout.split())
    assert forecast == model.trace(cla.Rows([0.5])).forecasts[0]
    assert n_compute_threads == 1 or sys.platform != "linux"
    assert process.stderr == ""
