"""No guess discards a row that has a valid time and a valid value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sweeps.data import DataFile
from sweeps.data.reading import read_dataset
from sweeps.errors import UserError

LABELS = ["200", "timeout", "Total", "mean", "#", "# 12", "", "NA", "(kW)", "float", "2024-01-01"]
TIME_FORMATS = {
    "iso": lambda time: f"{time:%Y-%m-%d %H:%M}",
    "dotted": lambda time: f"{time:%d.%m.%Y %H:%M}",
    "named_month": lambda time: f"{time:%b %d %Y %H:%M}",
    "epoch": lambda time: str(int(time.timestamp())),
}
TIMES = pd.date_range("2024-03-13", periods=36, freq="h")
VALUES = [100.5 + index * 7 % 37 for index in range(len(TIMES))]


def read_lines(directory, lines, **options):
    (directory / "a.csv").write_text("\n".join(lines) + "\n")
    return read_dataset(DataFile(path=directory / "a.csv", **options)).series


def read_series(directory, lines, **options):
    [series] = read_lines(directory, lines, **options)
    return series


@st.composite
def draw_label_column(draw):
    """Draws numeric labels, with a run of another label at the start, the end and in between."""
    labels = ["200"] * len(TIMES)
    lengths = st.integers(0, 8)
    for start in (0, 14, None):
        length, label = draw(lengths), draw(st.sampled_from(LABELS))
        start = len(labels) - length if start is None else start
        labels[start : start + length] = [label] * length
    return labels


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    labels=draw_label_column(),
    order=st.permutations(["label", "time", "kw"]),
    time_format=st.sampled_from(sorted(TIME_FORMATS)),
    has_header=st.booleans(),
    repeated_header_index=st.none() | st.integers(2, 35),
    title=st.sampled_from([[], ["Load report", ""], ["# meter 7"]]),
    has_total=st.booleans(),
    footer=st.sampled_from([[], ["", "# end of export"]]),
)
def test_every_row_is_read_whatever_the_other_column_holds(
    labels,
    order,
    time_format,
    has_header,
    repeated_header_index,
    title,
    has_total,
    footer,
    tmp_path,
):
    rows = [
        {"label": label, "time": TIME_FORMATS[time_format](time), "kw": str(value)}
        for label, time, value in zip(labels, TIMES, VALUES, strict=True)
    ]
    if has_total:
        rows.append({"label": "", "time": "Total", "kw": "4000"})
    lines = [",".join(row[name] for name in order) for row in rows]
    if has_header:
        if repeated_header_index:
            lines.insert(repeated_header_index, ",".join(order))
        lines.insert(0, ",".join(order))
    options = {"column": order.index("kw") + 1, "time_column": order.index("time") + 1}
    try:
        series = read_series(tmp_path, [*title, *lines, *footer], **options)
    except UserError as error:
        # Among numbers, a first row such as `timeout,1710288000,100.5` could be a header.
        assert time_format == "epoch" and "would be skipped as a title or header" in str(error)
        header_line = len(title) + 1 if has_header else 0
        series = read_series(
            tmp_path, [*title, *lines, *footer], header_line=header_line, **options
        )
    np.testing.assert_array_equal(series.rows.values, VALUES)
    np.testing.assert_array_equal(series.rows.times, TIMES)


@pytest.mark.parametrize("last_id", ["POST", "Total", "# 12"])
def test_last_series_with_a_text_id_keeps_its_newest_rows(last_id, tmp_path):
    ids = ["10002", "10080", last_id]
    lines = [f"{time},{id_},{n}" for id_ in ids for time, n in zip(TIMES, VALUES, strict=True)]
    swapped = [f"{id_},{time},{n}" for time, id_, n in (line.split(",") for line in lines)]
    for text in (["day,id,sales", *lines, "Total,,9000"], ["id,day,sales", *swapped]):
        parts = read_lines(tmp_path, text, group_by="id")
        assert {part.name: part.rows.values.tolist() for part in parts} == dict.fromkeys(
            ids, VALUES
        )


@pytest.mark.parametrize("has_time", [True, False])
def test_incident_rows_at_the_end_are_no_footer(has_time, tmp_path):
    frame = pd.DataFrame({"status": ["200"] * 26 + ["timeout"] * 10, "time": TIMES, "ms": VALUES})
    frame = frame if has_time else frame.drop(columns="time")
    lines = [*frame.to_csv(index=False).splitlines(), "Source: gateway"]
    assert read_series(tmp_path, lines, column="ms").rows.values.tolist() == VALUES


@pytest.mark.parametrize("labels", [range(36), ["north", "south"] * 18])
def test_total_is_skipped_in_a_table_without_times(labels, tmp_path):
    lines = [f"{label},{value}" for label, value in zip(labels, VALUES, strict=True)]
    series = read_series(tmp_path, [",kw", *lines, "Total,4000"], column="kw")
    assert series.rows.values.tolist() == VALUES


def test_missing_marker_for_values_does_not_apply_to_times(tmp_path):
    lines = [f"{time:%F},{time.hour},{value}" for time, value in zip(TIMES, VALUES, strict=True)]
    series = read_series(tmp_path, ["date,hour,kw", *lines], missing=0)
    np.testing.assert_array_equal(series.rows.times, TIMES)


def test_month_name_in_the_first_time_column_is_no_footer_label(tmp_path):
    months = pd.date_range("2020", periods=len(VALUES), freq="MS")
    lines = [f"{time:%b,%Y},{value}" for time, value in zip(months, VALUES, strict=True)]
    series = read_series(
        tmp_path, ["month,year,kw", *lines, "Total,,4000"], time_column=("month", "year")
    )
    np.testing.assert_array_equal(series.rows.times, months)


def test_where_keeps_rows_whose_label_differs_only_in_encoding(tmp_path):
    labels = ["Café Nord", "Café\u00a0Nord", "Cafe\u0301  Nord"] * 12
    lines = [",".join(map(str, row)) for row in zip(labels, TIMES, VALUES, strict=True)]
    lines.append(f"Café Süd,{TIMES[0]},1")
    series = read_series(tmp_path, ["store,time,kw", *lines], where={"store": labels[0]})
    assert series.rows.values.tolist() == VALUES


def test_value_that_equals_a_numeric_header_is_kept(tmp_path):
    series = read_series(tmp_path, ["0", "3", "0", "5", "0"], header_line=1)
    assert series.rows.values.tolist() == [3, 0, 5, 0]


def test_negative_amount_is_neither_header_nor_footer(tmp_path):
    series = read_series(tmp_path, ["$(5)", "$6", "$7", "$8", "$(9)"])
    assert series.rows.values.tolist() == [-5, 6, 7, 8, -9]


def test_rows_between_two_stray_quotes_are_refused(tmp_path):
    lines = [f"{time},{value},ok" for time, value in zip(TIMES, VALUES, strict=True)]
    lines[3] = lines[3].replace("ok", '"restarted,\nsee ticket 12"')
    assert read_series(tmp_path, ["time,kw,note", *lines]).rows.values.tolist() == VALUES
    lines[4] = lines[4].replace("ok", '"Acme\n12 Main St, Suite 4, IL 62701"')
    assert read_series(tmp_path, ["time,kw,note", *lines]).rows.values.tolist() == VALUES
    lines[4] = lines[5]
    lines[3], lines[9] = lines[2].replace("ok", '"'), lines[9].replace("ok", '"')
    with pytest.raises(UserError, match="line 5 encloses further rows"):
        read_lines(tmp_path, ["time,kw,note", *lines])


def test_short_sheet_with_the_newest_rows_is_not_ignored(tmp_path):
    frame = pd.DataFrame({"time": TIMES, "kw": VALUES})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.kw.describe().to_excel(book, sheet_name="Summary")
        frame[:30].to_excel(book, sheet_name="March", index=False)
        frame[30:].to_excel(book, sheet_name="April", index=False)
    with pytest.raises(UserError, match=r"several sheets with data: 'March', 'April'\."):
        read_dataset(DataFile(path=tmp_path / "a.xlsx"))
