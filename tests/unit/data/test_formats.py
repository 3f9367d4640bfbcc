"""Common formatting variants of a file give the same series as the plain file."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def format_csv(frame, **options):
    return frame.to_csv(**{"index": False, **options})


def format_values(frame, formatter):
    return frame.assign(kw=frame.kw.map(formatter))


def insert_lines(text, line, *new_lines):
    lines = text.splitlines()
    return "\n".join([*lines[:line], *new_lines, *lines[line:]]) + "\n"


CSV_VARIANTS = {
    "semicolons": lambda f: format_csv(f, sep=";", decimal=","),
    "tabs": lambda f: format_csv(f, sep="\t"),
    "pipes": lambda f: format_csv(f, sep="|"),
    "spaces": lambda f: format_csv(f, sep=" ", date_format="%Y-%m-%dT%H:%M"),
    "padded": lambda f: format_csv(f).replace(",", " , "),
    "bom and crlf": lambda f: "\ufeff" + format_csv(f, lineterminator="\r\n"),
    "cr": lambda f: format_csv(f, lineterminator="\r"),
    "quoted": lambda f: format_csv(f, quoting=1),
    "no header": lambda f: format_csv(f, header=False),
    "title": lambda f: "Load, by hour\nExported,2024-04-01\n\n" + format_csv(f),
    "title without header": lambda f: "Load\n" + format_csv(f, header=False),
    "separator hint": lambda f: "sep=;\n" + format_csv(f, sep=";"),
    "nupic": lambda f: insert_lines(format_csv(f), 1, "datetime,float", "T,"),
    "units": lambda f: insert_lines(format_csv(f), 1, ",(kW)"),
    "empty rows": lambda f: insert_lines(format_csv(f), 9, "", ",", "  ") + "\n\n",
    "comments": lambda f: "# meter 7\n" + insert_lines(format_csv(f), 9, "# restarted"),
    "two files joined": lambda f: format_csv(f[:50]) + format_csv(f[50:]),
    "total": lambda f: format_csv(f) + "Total,60000\nSource: meter 7\n",
    "trailing commas": lambda f: format_csv(f).replace("\n", ",\n"),
    "index": lambda f: format_csv(f, index=True),
    "unnamed series": lambda f: pd.Series(f.kw.array, f.time.array).to_csv(),
    "columns swapped": lambda f: format_csv(f[["kw", "time"]]),
    "newest first": lambda f: format_csv(f[::-1]),
    "shuffled": lambda f: format_csv(f.sample(frac=1, random_state=0)),
    "thousands": lambda f: format_csv(format_values(f, "{:,.2f}".format)),
    "german thousands": lambda f: format_csv(
        format_values(f, lambda v: f"{v:_.2f}".replace(".", ",").replace("_", ".")), sep=";"
    ),
    "french thousands": lambda f: format_csv(
        format_values(f, lambda v: f"{v:_.2f}".replace(".", ",").replace("_", "\u202f")), sep=";"
    ),
    "accounting": lambda f: format_csv(
        format_values(f, lambda v: f"(${-v:,})" if v < 0 else f"${v:,}")
    ),
    "unit": lambda f: format_csv(format_values(f, "{} kW".format)),
    "date and clock apart": lambda f: format_csv(f.assign(time=f.time.dt.date, at=f.time.dt.time)),
    "date and hour": lambda f: format_csv(f.assign(time=f.time.dt.date, hour=f.time.dt.hour)),
    "calendar columns": lambda f: format_csv(
        f[["kw"]].assign(**{p: getattr(f.time.dt, p) for p in ("year", "month", "day", "hour")})
    ),
    "epoch seconds": lambda f: format_csv(f.assign(time=f.time.dt.as_unit("s").astype(int))),
    "epoch milliseconds": lambda f: format_csv(
        f.assign(time=f.time.dt.as_unit("ms").astype(int)), header=False
    ),
    "excel days": lambda f: format_csv(
        f.assign(time=((f.time - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(6))
    ),
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_a_saved_file_equals_the_clean_one(name, frame, load):
    rows = load(CSV_VARIANTS[name](frame)).rows
    np.testing.assert_array_equal(rows.values, frame.kw)
    np.testing.assert_array_equal(rows.times, frame.time)


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.000 UTC",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d.%m.%y, %H:%M",
        "%d/%m/%y %H:%M",
        "%-m/%-d/%y %-H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M",
        "%B %d, %Y at %-I %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S UTC %Y",
        "%c",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M",
    ],
)
def test_dates_are_read_in_common_formats(date_format, frame, load):
    np.testing.assert_array_equal(
        load(format_csv(frame, date_format=date_format)).rows.times, frame.time
    )


@pytest.mark.parametrize(
    ("frequency", "formatter", "spacing"),
    [
        ("YS", lambda t: t.year, "1 year"),
        ("QS", lambda t: f"{t.year}Q{t.quarter}", "3 months"),
        ("MS", lambda t: f"{t:%Y-%m}", "1 month"),
        ("MS", lambda t: f"{t:%b-%y}", "1 month"),
        ("MS", lambda t: f"{t:%Y%m}", "1 month"),
        ("MS", lambda t: round(t.year + (t.month - 1) / 12, 3), "1 month"),
        ("ME", lambda t: f"{t:%d %B %Y}", "1 month"),
        ("W-MON", lambda t: f"{t:%G-W%V}", "1 week"),
        ("B", lambda t: f"{t:%Y%m%d}", "1 weekday"),
    ],
)
def test_coarse_timestamps_have_their_calendar_spacing(frequency, formatter, spacing, frame, load):
    times = pd.date_range("1949", periods=len(frame), freq=frequency)
    series = load(format_csv(frame.assign(time=times.map(formatter))))
    np.testing.assert_array_equal(series.rows.times, times)
    assert f"spacing {spacing}, no gaps\n" in series.summary


@pytest.mark.parametrize("options", [{}, {"header": False}, {"sep": ";", "decimal": ","}])
def test_a_single_column_keeps_its_missing_values(options, frame, load):
    frame.loc[[0, 30], "kw"] = np.nan
    text = format_csv(frame[["kw"]], **options)
    rows = load(insert_lines(text, 50, "")).rows
    np.testing.assert_array_equal(rows.values, frame.kw)
    assert rows.times is None


def test_missing_cells_stay_as_rows(frame, load):
    cells = frame.kw.astype(str)
    cells[:6] = ["", "NA", "n/a", "#DIV/0!", "-", "-999.0"]
    series = load(format_csv(frame.assign(kw=cells)), missing=-999)
    assert np.flatnonzero(np.isnan(series.rows.values)).tolist() == [0, 1, 2, 3, 4, 5]
    assert "120 rows, 6 missing" in series.summary


def test_whole_numbers_with_thousands_separators(frame, load):
    counts = np.random.default_rng(0).integers(0, 20_000, len(frame))
    frame["kw"] = [f"{count:,}" for count in counts]
    np.testing.assert_array_equal(load(format_csv(frame)).rows.values, counts)


def test_every_format_gives_one_series(frame, load, tmp_path):
    frame.loc[7, "kw"] = np.nan
    frame.assign(blob=b"\xff\xfe", tags=[[1, 2]] * 120).to_parquet(tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", frame.kw.to_numpy(">f8"))
    frame.set_index("time").to_parquet(tmp_path / "indexed.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Meter 7"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    original = frame.copy()
    forms = [
        *(tmp_path / name for name in ("a.parquet", "indexed.parquet", "a.xlsx")),
        frame,
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype(object),
        frame.set_index("time").kw,
        pd.Series(frame.kw.array, frame.time.array),
        pd.read_csv(io.StringIO(format_csv(frame)), index_col=0),
    ]
    assert {load(form).digest for form in forms} == {load(format_csv(frame)).digest}
    assert load(frame.kw.to_numpy()).digest == load(frame.kw.tolist()).digest
    assert load(tmp_path / "a.npy").digest == load(frame.kw.tolist()).digest
    pd.testing.assert_frame_equal(frame, original)


def test_a_column_is_found_in_any_case_or_by_position(frame, load):
    text = format_csv(frame.assign(other=frame.kw * 2), header=["Time", " KW", "other"])
    for column in ("kw", 2):
        series = load(text, column=column, time_column="TIME")
        np.testing.assert_array_equal(series.rows.values, frame.kw)


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    values=st.lists(st.floats(-1e30, 1e30), min_size=30, max_size=30, unique=True),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    header=st.booleans(),
)
def test_any_numbers_read_back_exactly(values, separator, decimal, header, frame, load):
    frame = frame[:30].assign(kw=values)
    text = format_csv(frame, sep=separator, decimal=decimal, header=header)
    np.testing.assert_array_equal(load(text).rows.values, values)
