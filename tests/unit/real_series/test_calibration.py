import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=2000)
STEPS = np.arange(2000)


def find_periods(values, times=None, **options):
    seasons = cla.Calibration.fit(cla.Rows(values, times), **options).seasons
    return {season.field: season.period for season in seasons}


def test_spikes_do_not_stretch_the_range():
    calibration = cla.Calibration.fit(cla.Rows(np.where(STEPS % 97, NOISE, 1e6)))
    assert -6 < calibration.low < NOISE.min()
    assert NOISE.max() < calibration.high < 7


def test_rare_events_in_a_flat_series_are_in_range():
    assert cla.Calibration.fit(cla.Rows(np.where(STEPS % 97, 0, 5))).high > 5


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        ("30min", {"time_of_day": 48, "time_of_week": 336}),
        ("h", {"time_of_day": 24, "time_of_week": 168}),
        ("bh", {"time_of_day": 8, "time_of_week": 40}),
        ("D", {"time_of_week": 7, "time_of_year": 365}),
        ("B", {"time_of_week": 5, "time_of_year": 365}),
        ("W", {"time_of_year": 52}),
        ("MS", {"time_of_year": 12}),
        ("ME", {"time_of_year": 12}),
        ("QE", {"time_of_year": 4}),
        ("YS", {}),
    ],
)
def test_calendar_seasons(frequency, expected):
    times = pd.date_range("1701-01-03", periods=500, freq=frequency, unit="us")
    assert find_periods(NOISE[:500], times) == expected


def test_gaps_and_jitter_do_not_hide_the_day():
    jitter = pd.to_timedelta(RNG.integers(-20, 20, 150), "s")
    times = (pd.date_range("2024-01-01", periods=150, freq="h") + jitter).delete(range(40, 55))
    assert find_periods(NOISE[:135], times) == {"time_of_day": 24}


@pytest.mark.parametrize("period", [2, 7, 12, 100])
@pytest.mark.parametrize("trend", [0, 0.05])
def test_finds_a_period_without_timestamps(period, trend):
    values = np.cos(2 * np.pi * STEPS / period) + 0.2 * NOISE + trend * STEPS
    values[::131] = np.nan
    assert find_periods(values) == {"period": period}


def test_the_week_is_the_main_cycle_when_it_repeats_more_closely():
    values = np.sin(2 * np.pi * STEPS / 24) * (STEPS % 168 < 120) + 0.1 * NOISE
    times = pd.date_range("2024-01-01", periods=len(STEPS), freq="h")
    assert cla.Calibration.fit(cla.Rows(values, times)).period == 168
    assert cla.Calibration.fit(cla.Rows(values)).period == 168
    assert cla.Calibration.fit(cla.Rows(values, times), period=24).period == 24
    assert cla.Calibration.fit(cla.Rows(values, times), period=10).period == 10


@pytest.mark.parametrize("values", [NOISE, NOISE.cumsum(), 0.1 * STEPS, 0.0 * STEPS, 1.01**STEPS])
def test_finds_no_period_where_there_is_none(values):
    assert find_periods(values) == {}


def test_input_columns_get_ranges_or_categories():
    inputs = {"heat": NOISE[:4], "shift": np.array(["late", "", "early", "late"])}
    calibration = cla.Calibration.fit(cla.Rows(STEPS[:4], inputs=inputs))
    assert calibration.fields == ("value", "change", "heat", "shift")
    assert calibration.categories == {"shift": ("early", "late")}
    with pytest.raises(ValueError, match=r"'change'.*rename"):
        cla.Calibration.fit(cla.Rows(STEPS, inputs={"change": NOISE}))


@pytest.mark.filterwarnings("error")
@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.floats(-1e100, 1e100) | st.just(np.nan), st.integers(0, 30)), max_size=80
    ),
    st.sampled_from(["s", "h", "D"]),
)
def test_any_rows_give_a_calibration_that_survives_json_and_runs(rows, unit):
    values, gaps = zip((1.0, 0), *rows, strict=True)
    rows = cla.Rows(values, np.cumsum(gaps).astype(f"datetime64[{unit}]"))
    calibration = cla.Calibration.fit(rows[: len(rows) // 2 + 1])
    assert cla.Calibration.model_validate_json(calibration.model_dump_json()) == calibration
    params = cla.Params(decoder="regression", linear_part=True, linear_roots=len(rows) % 5)
    assert np.isfinite(cla.Predictor(params, calibration=calibration).trace(rows).forecasts).all()
