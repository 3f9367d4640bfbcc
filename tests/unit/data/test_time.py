"""The order of rows, and the split."""

import numpy as np
import pandas as pd
import pytest

from sweeps.data.series import Series
from sweeps.errors import UserError
from tests.support.paths import SHARED

REAL_SERIES = SHARED / "data"


def create_clock_change_frame(frequency):
    """Rows numbered in their true order, over the night when Berlin's clocks go back."""
    times = pd.date_range("2024-10-26 12:00", "2024-10-28", freq=frequency, tz="Europe/Berlin")
    return pd.DataFrame({"time": times, "kw": np.arange(len(times)) * 2.0})


@pytest.mark.parametrize("frequency", ["15min", "30min", "1h"])
@pytest.mark.parametrize("date_format", ["%F %T%z", "%d.%m.%Y %H:%M %Z", "%F %T"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_clock_change_keeps_the_true_order(frequency, date_format, direction, load):
    frame = create_clock_change_frame(frequency)
    rows = load(frame[::direction].to_csv(index=False, date_format=date_format)).rows
    np.testing.assert_array_equal(rows.values, frame.kw)
    np.testing.assert_array_equal(rows.times, frame.time.dt.tz_localize(None))


def test_instants_order_the_rows_and_the_local_clock_gives_the_calendar(load):
    frame = create_clock_change_frame("15min")
    in_utc = frame.assign(time=frame.time.dt.tz_convert("UTC")).to_csv(index=False)
    variants = [
        load(frame),
        load(frame.sample(frac=1, random_state=0).to_csv(index=False)),
        load(frame.to_csv(index=False, date_format="%H.%M %F %z"), time_format="%H.%M %Y-%m-%d %z"),
        load(in_utc, time_zone="Europe/Berlin"),
    ]
    assert len({series.digest for series in variants}) == 1
    assert all("no gaps, 1 clock change" in series.summary for series in variants)
    assert load(in_utc).digest != variants[0].digest


def test_swapped_rows_at_night_are_no_clock_change(load):
    times = pd.date_range("2024-10-27", periods=40, freq="30min")
    frame = pd.DataFrame({"time": times, "kw": np.arange(40) * 2.0})
    swapped = frame.iloc[[0, 1, 2, 3, 5, 4, *range(6, 40)]]
    np.testing.assert_array_equal(load(swapped).rows.values, frame.kw)


def test_rows_with_and_without_a_zone_are_refused(load):
    text = create_clock_change_frame("1h").to_csv(index=False).replace("14:00:00+02:00", "14:00:00")
    with pytest.raises(UserError, match=r"line 4: .* has no time zone"):
        load(text)


def test_every_irregularity_is_kept_and_counted(frame, load):
    frame.loc[11, "time"] = frame.time[10]
    frame.loc[20, "time"] += pd.Timedelta("1h")
    frame.loc[70, "time"] = pd.NaT
    frame = frame.drop(index=[50, 51, 52])
    unordered = pd.concat([frame.drop(index=30), frame.loc[[30]]])
    series = load(unordered.to_csv(index=False))
    np.testing.assert_array_equal(series.rows.values, frame.kw.drop(index=70))
    for finding in (
        "116 rows",
        "3 gaps (not filled; the longest is 4 steps",
        "1 repeated timestamp",
        "2 uneven steps",
        "1 row out of order, from line 118",
        "skipped rows without a time: line 68",
    ):
        assert finding in series.summary


def test_a_step_counter_orders_rows_without_being_a_date(frame, load):
    rows = load(pd.DataFrame({"step": np.arange(120) / 10, "kw": frame.kw})[::-1]).rows
    np.testing.assert_array_equal(rows.values, frame.kw)
    assert rows.times is None


@pytest.mark.parametrize(("test_from", "split"), [(None, 96), (60, 60), ("2024-03-11", 60)])
def test_split_indices_follow_test_from(test_from, split, frame, load):
    series = load(frame, test_from=test_from)
    assert (series.score_from, series.test_from) == (split // 2, split)


def test_inputs_are_numbers_or_categories(frame, load, tmp_path):
    frame = frame.assign(Temp=frame.kw / 10, shift=["day", "night", None] * 40)
    series = load(frame.to_csv(sep=";", decimal=","), inputs=["temp", "shift"])
    np.testing.assert_array_equal(series.rows.inputs["temp"], frame.Temp)
    assert series.rows.inputs["shift"][:3].tolist() == ["day", "night", ""]
    series.save(tmp_path / "0.npz")
    loaded = Series.load(tmp_path / "0.npz")
    assert (loaded.digest, loaded.conventions) == (series.digest, series.conventions)


def test_held_out_values_change_nothing_before_them(frame, load):
    frame = frame.assign(kw=[f"1.{n}" for n in range(100, 220)], spare=0, shift=["a", "b"] * 60)
    other = frame.copy()
    other.loc[96:, ["kw", "spare", "shift"]] = ["9e9", 5, "a new and long label"]
    first, second = (load(f.to_csv(index=False), inputs=["shift"]) for f in (frame, other))
    assert (first.calibration, first.conventions) == (second.calibration, second.conventions)
    np.testing.assert_array_equal(first.rows.values[:96], second.rows.values[:96])
    np.testing.assert_array_equal(first.rows.inputs["shift"][:96], second.rows.inputs["shift"][:96])

    # If these cells determined the decimal mark, each earlier 1.100 would become 1100.
    other.loc[96:, "kw"] = "1,5"
    with pytest.raises(UserError, match="line 98: '1,5'"):
        load(other.to_csv(index=False))


@pytest.mark.parametrize(
    ("name", "column", "n_rows"),
    [
        ("nyc_taxi_year", "passenger_count", 17_520),
        ("rec-center-hourly", "kw_energy_consumption", 4391),
        ("ec2_cpu_utilization_5f5533", "value", 4032),
        ("ec2_request_latency_system_failure", "value", 4032),
        ("occupancy_6005", "value", 2380),
    ],
)
def test_real_series_need_no_option(name, column, n_rows, load):
    path = REAL_SERIES / f"{name}.csv"
    if not path.exists():
        pytest.skip("the real series are not part of the repository")
    series = load(path)
    assert (series.conventions.column, len(series.rows)) == (column, n_rows)
