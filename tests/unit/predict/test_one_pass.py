import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cla
from sweeps.predict import COLUMNS, predict_frame
from tests.support.models import FORECASTERS


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def test_the_cli_predict_frame_and_cla_agree(frame, export, predict):
    config = export(format_csv(frame), params={"horizon": 3})
    written = predict(format_csv(frame))
    returned = predict_frame(config, frame)
    assert (
        " ".join(written) == "time value target_time forecast anomaly_score alarm"
        " step low_80 high_80 low_95 high_95"
    )
    for name in ("value", "forecast", "anomaly_score", "alarm"):
        np.testing.assert_array_equal([float(c or "nan") for c in written[name]], returned[name])
    direct = cla.Predictor.from_config("best.json").run(frame.kw, times=frame.time)
    np.testing.assert_array_equal(returned.forecast[frame.kw.notna()], direct[frame.kw.notna()])
    assert written.time[0] == "2024-03-01 00:00:00"
    assert (returned.target_time - returned.time == pd.Timedelta("3h")).all()


@pytest.mark.parametrize("model", FORECASTERS)
def test_later_rows_change_no_forecast(model, frame, export):
    config = export(format_csv(frame), model, {"horizon": 2})
    changed = frame.assign(kw=frame.kw.mask(frame.index >= 400, -frame.kw))
    original, modified = predict_frame(config, frame), predict_frame(config, changed)
    pd.testing.assert_frame_equal(original[:400], modified[:400], check_exact=True)
    assert not original.forecast.equals(modified.forecast)
    assert np.isfinite(original.forecast[frame.kw.notna()]).all()


@pytest.mark.parametrize("model", ["cla", "last_value"])
def test_a_disturbance_raises_an_alarm(model, export):
    values = np.tile([1.0, 5, 3, 8, 2, 9], 300)
    config = export(format_csv(pd.DataFrame({"x": values})), model, {"shares.time_of_day": 0})
    values[1500:1510] = np.linspace(0, 10, 10)
    output = predict_frame(config, values)
    assert output.anomaly_score[:1500].max() < 0.9
    assert not output.alarm[:1500].any()
    assert output.alarm[1500:1515].any()


def test_target_time_is_that_of_a_later_row_over_gaps(frame, export):
    config = export(format_csv(frame), "last_value", {"horizon": 2})
    with_gaps = frame.drop(index=range(200, 230))
    output = predict_frame(config, with_gaps[::-1])
    np.testing.assert_array_equal(output.target_time[:-2], with_gaps.time[2:])


@pytest.mark.parametrize(
    ("frequency", "zone"),
    [("MS", None), ("ME", None), ("YS", None), ("B", None), ("D", "CET"), ("h", "CET")],
)
def test_the_last_target_times_follow_the_calendar(frequency, zone, frame, export, predict):
    times = pd.date_range(end="2024-10-27 04:00", periods=105, freq=frequency, tz=zone)
    text = format_csv(frame[:100].assign(time=times[:100]))
    export(text, "last_value", {"horizon": 5}, time_zone=zone)
    assert predict(text).target_time.tolist() == [str(time) for time in times[5:]]


def test_without_timestamps_rows_are_numbered(frame, export):
    config = export(format_csv(frame), "last_value", {"horizon": 2}, column="kw")
    output = predict_frame(config, frame.kw.to_numpy()[:3])
    assert (output.time.tolist(), output.target_time.tolist()) == ([0, 1, 2], [2, 3, 4])


def test_the_exports_options_apply_unless_replaced(frame, export, predict):
    frame = frame.assign(other=frame.kw + 1, temp=frame.kw / 2, unused=frame.kw / 3)
    export(format_csv(frame), params={"shares.temp": 0.3}, column="kw", inputs=["temp", "unused"])
    text = format_csv(frame.drop(columns="unused"))
    assert float(predict(text).value[0]) == frame.kw[0]
    assert float(predict(text, "--set", "column=other").value[0]) == frame.other[0]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-o", "new.csv"],
        ["-o", "soft.csv"],
        ["-o", "hard.csv"],
        ["-o", "best.json"],
        ["--state", "new.csv"],
        ["-o", "same", "--state", "same"],
    ],
)
def test_no_input_is_ever_overwritten(arguments, frame, export, invoke_predict):
    export(format_csv(frame), "last_value")
    Path("new.csv").write_text(format_csv(frame))
    Path("soft.csv").symlink_to("new.csv")
    os.link("new.csv", "hard.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, _, stderr = invoke_predict("best.json", "new.csv", *arguments)
    assert code == 2
    assert "would overwrite" in stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"format": 99}, ["new.csv"], "upgrade cla-sweep"),
        ({"datasets": [{}]}, ["new.csv"], "not a whole export"),
        ({"params": {"n_ar": -1}}, ["new.csv"], "n_ar is -1"),
        ({}, ["absent.csv"], "absent.csv does not exist"),
        ({}, ["bare.csv"], "is incompatible with the model"),
        ({}, ["new.csv", "--dataset", "other"], "must be one of tuned"),
        ({}, ["new.csv", "--set", "colum=kw"], "did you mean 'column'"),
        ({}, ["new.csv", "--state", "absent/state.npz"], "existing, writable directory"),
    ],
)
def test_invalid_input_exits_2_and_keeps_the_old_output(
    change, arguments, message, frame, export, invoke_predict
):
    Path("best.json").write_text(json.dumps(export(format_csv(frame)) | change))
    Path("new.csv").write_text(format_csv(frame))
    Path("bare.csv").write_text(format_csv(frame[["kw"]]))
    Path("out.csv").write_text(old := ",".join(COLUMNS) + "\n")
    code, output, stderr = invoke_predict("best.json", *arguments, "-o", "out.csv")
    assert (code, output, Path("out.csv").read_text()) == (2, "", old)
    assert message in stderr
