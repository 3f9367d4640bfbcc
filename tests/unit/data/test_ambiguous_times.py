"""Ambiguous time columns are either parsed correctly or rejected with a suggested option."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sweeps.data import DataFile, load_series
from sweeps.data.reading import read_dataset
from sweeps.data.schema import InferredSchema
from sweeps.errors import UserError

VALUES = np.random.default_rng(0).normal(50, 9, 240).round(1)
HOURS = pd.date_range("2024-01-09", periods=240, freq="h")
MONDAYS = pd.date_range("2018-01-01", periods=240, freq="7D")
WEEKS = MONDAYS.isocalendar().reset_index()
LABELS = np.random.default_rng(0).integers(10, 29, 240)


def format_csv(**columns):
    return pd.DataFrame(columns).assign(kw=VALUES).to_csv(index=False)


def reverse_rows(text):
    header, *lines = text.splitlines()
    return "\n".join([header, *lines[::-1]])


def format_interval_csv(date_format, between=" - "):
    ends = HOURS + pd.Timedelta("1h")
    return format_csv(MTU=HOURS.strftime(date_format) + between + ends.strftime(date_format))


def create_period_case(name, count):
    times = pd.date_range("2024-01-09", periods=240, freq=pd.Timedelta("1D") / count)
    return format_csv(Date=times.date, **{name: np.arange(240) % count + 1}), times


EPOCH = HOURS.as_unit("s").astype(int)
CASES = {
    "labels that start like months": (
        format_csv(ts=EPOCH, at=[f"Junction {n}" for n in LABELS]),
        HOURS,
    ),
    "labels that are months": (format_csv(ts=EPOCH, top=[f"May {n}" for n in LABELS]), HOURS),
    "a constant date": (format_csv(exported="2024-05-01", ts=EPOCH), HOURS),
    "year and week": (format_csv(year=WEEKS.year, week=WEEKS.week), MONDAYS),
    "year, month and week": (format_csv(year=WEEKS.year, month=1, week=WEEKS.week), MONDAYS),
    "yearweek": (format_csv(yearweek=WEEKS.year * 100 + WEEKS.week), MONDAYS),
    "hour ending": create_period_case("Hour Ending", 24),
    "half hours": create_period_case("SettlementPeriod", 48),
    "intervals": (format_interval_csv("%d.%m.%Y %H:%M"), HOURS),
    "iso intervals": (format_interval_csv("%Y-%m-%dT%H:%MZ", "/"), HOURS),
    "weeks as intervals": (
        format_csv(week=[f"{t:%F} - {t + pd.Timedelta('6D'):%F}" for t in MONDAYS]),
        MONDAYS,
    ),
    "narrow spaces": (format_csv(time=HOURS.strftime("%m/%d/%Y\u00a0%I:%M:%S\u202f%p")), HOURS),
}


@pytest.mark.parametrize("reorder", [str, reverse_rows])
@pytest.mark.parametrize("name", CASES)
def test_the_time_is_found_and_its_options_need_no_guess(name, reorder, tmp_path, monkeypatch):
    text, times = CASES[name]
    (tmp_path / "a.csv").write_text(reorder(text))
    first = read_dataset(DataFile(path=tmp_path / "a.csv"))
    for guess in ("tables.guess_separator", "reading.guess_time_columns", "reading.guess_decimal"):
        monkeypatch.delattr(f"sweeps.data.{guess}")
    for rows in (
        first.series[0].rows,
        read_dataset(DataFile(**first.options.model_dump())).series[0].rows,
    ):
        np.testing.assert_array_equal(rows.values, VALUES)
        np.testing.assert_array_equal(rows.times, times)


@pytest.mark.parametrize("time_format", ["%d.%m.%Y %H:%M", "%d.%m.%Y %H:%M - %d.%m.%Y %H:%M"])
def test_intervals_by_a_format(time_format, load):
    rows = load(CASES["intervals"][0], time_format=time_format).rows
    np.testing.assert_array_equal(rows.times, HOURS)


def test_a_format_that_cannot_be_used_is_refused(load):
    with pytest.raises(UserError, match="time_format is '%d %d'"):
        load(format_csv(time=HOURS), time_format="%d %d")


def test_a_single_period_continues_its_series(tmp_path):
    (path := tmp_path / "a.csv").write_text(CASES["half hours"][0])
    schema = read_dataset(DataFile(path=path)).series[0].schema
    path.write_text("Date,SettlementPeriod,kw\n2024-01-14,3,7.5\n")
    [series] = read_dataset(DataFile(path=path), previous_schema=schema).series
    assert series.rows.times == np.datetime64("2024-01-14T01")


def test_periods_under_any_name_are_offered(load_with_suggested_option):
    text, times = create_period_case("SP", 48)
    np.testing.assert_array_equal(
        load_with_suggested_option(text, "several series", 1).rows.times, times
    )


LATER = HOURS + pd.to_timedelta(LABELS * 5 + np.arange(240) / 999, "h")
AMBIGUOUS_CASES = {
    "a second date": format_csv(ordered=HOURS.date, ship_date=LATER),
    "a date of something else": format_csv(site="a", built=LATER),
    "an id that counts down": format_csv(id=np.arange(240, 0, -1)),
    "days that start over": format_csv(day=(np.arange(240) + 200) % 365),
    "a week of the year before": format_csv(year=MONDAYS.year, week=WEEKS.week),
    "years alone": format_csv(year=2000 + np.arange(240) // 100),
}


@pytest.mark.parametrize("name", AMBIGUOUS_CASES)
def test_rows_are_never_reordered_on_a_guess(name, load_with_suggested_option):
    series = load_with_suggested_option(AMBIGUOUS_CASES[name], "unclear", -1, column="kw")
    np.testing.assert_array_equal(series.rows.values, VALUES)


def test_a_counter_that_is_named_reverses_the_rows(load_with_suggested_option):
    series = load_with_suggested_option(AMBIGUOUS_CASES["an id that counts down"], "counts down")
    np.testing.assert_array_equal(series.rows.values, VALUES[::-1])


def test_times_that_agree_sort_the_rows(load):
    frame = pd.DataFrame({"date": MONDAYS, "year": MONDAYS.year, "month": MONDAYS.month})
    shuffled = frame.assign(kw=VALUES).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(load(shuffled).rows.values, VALUES)


def test_stored_schema_overrides_inference(tmp_path):
    (path := tmp_path / "a.csv").write_text(AMBIGUOUS_CASES["an id that counts down"])
    schema = InferredSchema(columns=("id", "kw"), column="kw")
    series = load_series(DataFile(path=path), steps=0, horizon=1, previous_schema=schema)
    np.testing.assert_array_equal(series.rows.values, VALUES)


@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm"])
def test_a_workbooks_midnight_is_24_00(number_format, load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Date", "Time", "kw"])
    for time, value in zip(HOURS, VALUES, strict=True):
        book.active.append([time.date(), (time.hour + 1) / 24, value])
        book.active.cell(book.active.max_row, 2).number_format = number_format
    book.save(tmp_path / "a.xlsx")
    times = load(tmp_path / "a.xlsx").rows.times
    np.testing.assert_array_equal(times, HOURS + datetime.timedelta(hours=1))
