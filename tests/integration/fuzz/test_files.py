"""Any file gives a series, or a `UserError`."""

import contextlib
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps import UserError
from sweeps.data import load_series, parse_source
from tests.support.strategies import corrupt_bytes, fuzzing

TIMES = pd.date_range("2024-03-11", periods=40, freq="6h")
FRAME = pd.DataFrame({"time": TIMES, "site": [*"ab"] * 20, "kw": np.arange(40) * 7 % 11 + 0.5})
CELLS = [
    *(
        "",
        "NA",
        "0",
        "-1",
        "1,5",
        "1.234",
        "1e999",
        "9" * 30,
        "5 kB",
        "(2)",
        "$",
        '"',
        "# x",
        "Total",
    ),
    *("2024", "202453", "1700000000", "0001-01-01", "9999-12-31 24:00", "2024-01-01T00:00+25:00"),
    *(
        "01/02/03",
        "May 12",
        "2024-W53",
        "2024Q1",
        "12:30",
        "25:61 PM",
        "1:00 - 2:00",
        "\u202f",
        "٣",
    ),
]
COLUMNS = [
    FRAME.kw,
    FRAME.site,
    *(np.arange(40) // step + start for step in (1, 4) for start in (1, 1990, 202401)),
    np.arange(40) % 24 + 1,
    *(
        TIMES.strftime(time_format)
        for time_format in ("%F", "%F %T+01:00", "%d/%m/%y", "%H:%M", "%s")
    ),
]
NAMES = ["time", "date", "year", "month", "week", "day", "hour", "period", "kw", "value", "", "1"]
OPTIONS = {
    "column": [1, 2, "kw"],
    "time_column": [1, False, [1, 2], [1, 1], [], [2, 1, 3]],
    "inputs": [[1], [2, 3], ["value"]],
    "where": [{"site": "a"}],
    "header_line": [0, 2, 99],
    "separator": ["none", "space", "semicolon"],
    "decimal": ["comma"],
    "date_order": ["ymd", "mdy"],
    "time_format": ["%d/%m/%y", "%z", "%Y%m", "year", "year_week", "epoch_ns", "excel", "counter"],
    "periods_per_day": [2, 24],
    "time_zone": ["Europe/Berlin"],
    "period": [2, 1000],
    "test_from": [30, "2024-03-19", "0001-01-01T00:00+01:00"],
}
options = st.lists(
    st.sampled_from([(key, value) for key, values in OPTIONS.items() for value in values]),
    max_size=2,
).map(dict)


def try_load_file(path, content, **options):
    path.write_bytes(content)
    with contextlib.suppress(UserError):
        series = load_series(
            parse_source({"path": path, **options}, path.parent), steps=0, horizon=1
        )
        assert not np.isinf(series.rows.values).any()
        assert series.rows.times is None or not np.isnat(series.rows.times).any()
        return series


@st.composite
def draw_table(draw):
    chosen = draw(st.lists(st.sampled_from(COLUMNS), max_size=3))
    columns = [[draw(st.sampled_from(NAMES)), *map(str, cells)] for cells in chosen]
    columns.append(["kw", *map(str, FRAME.kw)])
    for _ in range(draw(st.integers(0, 2))):
        column, start = draw(st.sampled_from(columns)), draw(st.integers(0, 40))
        stop = draw(st.sampled_from([start + 1, 41]))
        column[start:stop] = [draw(st.sampled_from(CELLS))] * (stop - start)
    return "\n".join(map(draw(st.sampled_from(",;\t ")).join, zip(*columns, strict=True)))


@fuzzing
@given(text=draw_table(), options=options)
def test_any_cells_under_any_options(text, options, tmp_path):
    try_load_file(tmp_path / "a.csv", text.encode(), **options)


def serialize_frame(suffix):
    writers = {
        "csv": FRAME.to_csv,
        "parquet": FRAME.to_parquet,
        "xlsx": FRAME.to_excel,
        "npy": lambda file: np.save(file, FRAME.kw),
    }
    writers[suffix](file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npy"])
def test_any_damage(suffix, tmp_path):
    assert try_load_file(tmp_path / f"a.{suffix}", serialize_frame(suffix))

    @fuzzing
    @given(corrupt_bytes(serialize_frame(suffix), [cell.encode() for cell in CELLS]))
    def check_example(content):
        try_load_file(tmp_path / f"a.{suffix}", content)

    check_example()


@fuzzing
@given(data=st.data())
def test_any_damage_inside_a_workbook(data, tmp_path):
    with zipfile.ZipFile(io.BytesIO(serialize_frame("xlsx"))) as old:
        parts = {name: old.read(name) for name in old.namelist() if "docProps" not in name}
    part_name = data.draw(st.sampled_from(sorted(parts)))
    parts[part_name] = data.draw(corrupt_bytes(parts[part_name], [b"9", b"A", b"-"]))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name, content in parts.items():
            new.writestr(name, content)
    try_load_file(tmp_path / "a.xlsx", file.getvalue())
