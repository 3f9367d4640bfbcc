"""Future timestamps continue fixed days of the month."""

import numpy as np
import pandas as pd
import pytest

from sweeps.data.future import extrapolate_timeline
from sweeps.data.spacing import find_spacing
from sweeps.data.timeline import TIME, Timeline
from sweeps.predict import predict_frame

DAYS = pd.date_range("2012-01-01", "2025-12-31")
PAYDAYS = DAYS[(DAYS.day == 15) | DAYS.is_month_end]


def create_dates(frequency):
    return pd.date_range(DAYS[0], DAYS[-1], freq=frequency)


CALENDARS = {
    "1st and 15th": DAYS[DAYS.day.isin([1, 15])],
    "1st and 16th at noon": DAYS[DAYS.day.isin([1, 16])] + pd.Timedelta("12h"),
    "15th and last": PAYDAYS,
    "15th and last, or the Friday before": PAYDAYS.map(pd.offsets.BDay().rollback),
    "1st, 11th and 21st": DAYS[DAYS.day.isin([1, 11, 21])],
    "10th, or the Monday after": DAYS[DAYS.day == 10].map(pd.offsets.BDay().rollforward),
    "30th": DAYS[(DAYS.day == 30) | (DAYS.is_month_end & (DAYS.month == 2))],
    "third Friday": create_dates("WOM-3FRI"),
    "third Friday of a quarter": create_dates("WOM-3FRI")[2::3],
    "last Thursday": create_dates("LWOM-THU"),
    "first and third Monday": create_dates("WOM-1MON").union(create_dates("WOM-3MON")),
    "third business day": create_dates("BMS").map(lambda day: day + pd.offsets.BDay(2)),
    "every 7 days": create_dates("7D"),
    "every 10 days": create_dates("10D"),
    "every 14 days": create_dates("14D"),
    "every 28 days": create_dates("28D"),
    "every 30 days": create_dates("30D"),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_future_times_continue_the_calendar_from_any_row(name):
    times = CALENDARS[name].to_numpy(TIME)
    for stop in range(len(times) - 18, len(times) - 6):
        timeline = Timeline(times[:stop])
        future = extrapolate_timeline(timeline, find_spacing(timeline), 6)
        np.testing.assert_array_equal(future.local, times[stop : stop + 6])


@pytest.mark.parametrize("row_count", [60, 61])
def test_predict_continues_the_1st_and_the_15th(row_count, export):
    times = CALENDARS["1st and 15th"]
    values = np.random.default_rng(0).normal(50, 1, row_count)
    frame = pd.DataFrame({"day": times[:row_count], "y": values})
    config = export(frame.to_csv(index=False), "last_value", {"horizon": "1..4"})
    output = predict_frame(config, frame, last=True)
    assert output.target_time.tolist() == times[row_count:][:4].tolist()
