"""Ambiguous or invalid data is rejected, and the option that the error suggests resolves it."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from sweeps.data import limits
from sweeps.errors import UserError


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


@pytest.mark.parametrize("name", ["kw", "Load [kW]", "it's: #1", "no", "2024"])
def test_several_numeric_columns(name, frame, load_with_suggested_option):
    text = format_csv(frame.assign(other=frame.kw * 2), header=["time", name, "other"])
    series = load_with_suggested_option(text, "several numeric columns")
    np.testing.assert_array_equal(series.rows.values, frame.kw)


def test_counters_constants_and_the_calendar_are_no_candidates(frame, load):
    time = frame.time.dt
    extras = frame.assign(
        n=range(7, 127), meter=7, a=time.hour * 60, b=(time.day_of_week + 1) % 7, c=time.day
    )
    series = load(format_csv(extras))
    assert series.conventions.column == "kw"
    assert "columns not used: 'n', 'meter', 'a', 'b', 'c'" in series.summary


def test_a_clean_daily_cycle_or_trend_is_a_candidate(frame, load):
    for clean in (np.sin(frame.time.dt.hour), np.arange(120) * 2.5):
        with pytest.raises(UserError, match="'kw', 'clean'"):
            load(format_csv(frame.assign(clean=clean)))


def test_a_measurement_named_time_is_no_timestamp(frame, load):
    text = format_csv(frame.assign(time=np.random.default_rng(0).integers(1900, 2000, 120)))
    with pytest.raises(UserError, match="several numeric columns: 'time', 'kw'"):
        load(text)


@pytest.mark.parametrize(("choice", "second"), [(0, "1990-02-01"), (1, "1990-01-02")])
def test_day_and_month_order_is_ambiguous(choice, second, frame, load_with_suggested_option):
    frame["time"] = pd.date_range("1990", periods=120, freq="MS")
    message = "line 3: '01/02/1990' .* is ambiguous"
    series = load_with_suggested_option(format_csv(frame, date_format="%d/%m/%Y"), message, choice)
    assert series.rows.times[1] == np.datetime64(second)


def test_day_and_two_digit_year_are_ambiguous(frame, load_with_suggested_option):
    series = load_with_suggested_option(
        format_csv(frame, date_format="%y/%m/%d %H:%M"), "is ambiguous", -1
    )
    np.testing.assert_array_equal(series.rows.times, frame.time)


@pytest.mark.parametrize(("choice", "first"), [(0, 1234), (1, 1.234)])
def test_thousands_and_decimal_marks_are_ambiguous(
    choice, first, frame, load_with_suggested_option
):
    frame["kw"] = [f"1,{n}" for n in range(234, 354)]
    series = load_with_suggested_option(
        format_csv(frame, sep=";"), "line 2: '1,234' .* is ambiguous", choice
    )
    assert series.rows.values[0] == first


def test_decimal_comma_and_separator_are_ambiguous(load_with_suggested_option):
    text = "".join(f"{n % 7},5\n" for n in range(1, 60))
    assert load_with_suggested_option(text, "one number or several columns").rows.values[0] == 1.5


@pytest.mark.parametrize(
    ("cell", "problem"),
    [("offline", "is not a number"), ("1.2k", "is not a number"), ("-inf", "is infinite")],
)
def test_a_bad_cell_is_named_by_its_line(cell, problem, frame, load_with_suggested_option):
    frame["kw"] = frame.kw.astype(str).mask(frame.index == 40, cell)
    series = load_with_suggested_option(
        "Title\n\n" + format_csv(frame), f"line 44: '{cell}' in column 'kw' {problem}"
    )
    assert np.flatnonzero(np.isnan(series.rows.values)).tolist() == [40]


@pytest.mark.parametrize("cell", ["2024-02-30 00:00:00", "now", "2024-0x-01"])
@pytest.mark.parametrize("row", [0, 40])
def test_a_bad_date_is_named_by_its_line(cell, row, frame, load):
    frame["time"] = frame.time.astype(str).mask(frame.index == row, cell)
    with pytest.raises(UserError, match=f"line {row + 2}: '{cell}' .* is not a date"):
        load(format_csv(frame))


@pytest.mark.parametrize(("encoding", "choice"), [("cp1252", 0), ("utf-16", 1)])
def test_another_encoding(encoding, choice, frame, load_with_suggested_option):
    content = format_csv(frame, header=["time", "°C"]).encode(encoding)
    assert load_with_suggested_option(content, "is not utf-8", choice).conventions.column == "°C"


def test_several_sheets(frame, load_with_suggested_option, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.to_excel(book, sheet_name="North side", index=False)
        frame.assign(kw=-frame.kw).to_excel(book, sheet_name="South", index=False)
    series = load_with_suggested_option(tmp_path / "a.xlsx", "several sheets with data")
    np.testing.assert_array_equal(series.rows.values, frame.kw)


def test_several_series_in_one_file(frame, load_with_suggested_option):
    stacked = pd.concat([frame.assign(site="A"), frame.assign(site="B", kw=-frame.kw)])
    series = load_with_suggested_option(format_csv(stacked), "several series, one for each 'site'")
    np.testing.assert_array_equal(series.rows.values, frame.kw)


@pytest.mark.parametrize("row", [5, 900])
@pytest.mark.parametrize("cells", ["1,234", "1,234,567"])
@pytest.mark.parametrize("header", ["day,count", ""])
def test_an_unquoted_separator_never_cuts_a_number(row, cells, header, load):
    lines = [f"{day:%F},{n % 9}" for n, day in enumerate(pd.date_range("2020", periods=1000))]
    lines[row] = f"{lines[row][:10]},{cells}"
    with pytest.raises(UserError, match=f"line {row + 2}"):
        load("\n".join([header, *lines]))


@pytest.mark.parametrize(
    ("corrupt", "options", "message"),
    [
        (lambda f: "", {}, "no rows with numbers"),
        (lambda f: format_csv(f[:0]), {}, "no rows with numbers"),
        (lambda f: format_csv(f[:20]), {}, "too short: .* 20 values"),
        (format_csv, {"horizon": 100}, "too short: .* horizon 100"),
        (lambda f: format_csv(f.assign(kw=3)), {}, r"is constant \(3\)"),
        (lambda f: format_csv(f[["time"]]), {}, "no column of numbers"),
        (lambda f: format_csv(f) + '2024-04-01,"1', {}, "not a regular table"),
        (lambda f: format_csv(f.assign(time=f.time[::2])), {}, "first of 60 rows without a time"),
        (lambda f: format_csv(f, date_format="%d. März %Y"), {}, "line 2: .* is not a date"),
        (format_csv, {"column": "kwh"}, "did you mean 'kw'"),
        (format_csv, {"test_from": 120}, "must be below the 120 rows"),
        (format_csv, {"test_from": "2030-01-01"}, "must lie within"),
        (format_csv, {"test_from": "soon"}, "must be a number of rows"),
        (lambda f: f.assign(kw=np.inf), {}, "row 1: 'inf'"),
        (lambda f: np.zeros((4, 4, 4)), {}, "must be a DataFrame"),
    ],
)
def test_invalid_data_raises_a_specific_error(corrupt, options, message, frame, load):
    with pytest.raises(UserError, match=message):
        load(corrupt(frame), **options)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls", "a.npy", "a.h5"])
def test_content_that_mismatches_the_suffix_is_rejected(name, frame, load, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        load(tmp_path / name)
    frame.to_csv(tmp_path / name)
    with pytest.raises(UserError, match=name):
        load(tmp_path / name)


def test_too_many_rows_are_refused_before_they_are_parsed(load, tmp_path):
    with pytest.raises(UserError, match="over the limit of 20,000,000 rows"):
        load('"\n' + "x\n" * (limits.MAX_ROWS + 1000))


def test_too_large_a_file_is_refused_unread(load, tmp_path):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(UserError, match="over the limit of 4 GB"):
        load(tmp_path / "sparse.csv")


def test_mixed_units_are_named_as_the_cause(frame, load):
    frame["kw"] = [f"{n} kB" if n % 9 else "1.02 MB" for n in range(1, 121)]
    with pytest.raises(UserError, match=r"line 10: '1.02 MB' .* mixes 'kB', 'MB'\. Convert"):
        load(format_csv(frame))


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (rb"<fill>.*?</fill>", b"<fill/>", "its cell styles"),
        (
            rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/",
            rb"http://purl.oclc.org/ooxml/\1/",
            "Strict Open XML",
        ),
    ],
)
def test_nonstandard_workbook_error_names_the_cause(
    pattern, replacement, cause, frame, load, tmp_path
):
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)))
    with pytest.raises(UserError, match=f"{cause}.* save it"):
        load(tmp_path / "b.xlsx")


def test_an_array_of_objects_is_never_unpickled(load, tmp_path):
    np.save(tmp_path / "a.npy", np.array([1.5, None] * 60))
    with pytest.raises(UserError, match="not a readable array"):
        load(tmp_path / "a.npy")
