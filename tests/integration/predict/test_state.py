"""Continuing from a saved state gives the results of one pass."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest

from cla.io import archives

STATE = ("--state", "state.npz")
PREDICT = (sys.executable, "-m", "sweeps", "predict", "best.json")


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def predict_in_chunks(predict, frame, split_indices, **options):
    spans = itertools.pairwise([0, *split_indices, len(frame)])
    chunks = [predict(format_csv(frame[a:b], **options), *STATE) for a, b in spans]
    return pd.concat(chunks, ignore_index=True)


@pytest.mark.parametrize("model", ["cla", "lstm", "autoregression"])
def test_chunks_equal_one_pass(model, frame, export, predict):
    # On their own, the early dates are ambiguous, and so are most of the single numbers.
    csv_format = {
        "sep": ";",
        "decimal": ",",
        "date_format": "%d/%m/%Y %H:%M",
        "float_format": "%.3f",
    }
    frame.loc[0, "kw"] = 0.5
    export(format_csv(frame, **csv_format), model, {"horizon": 3})
    chunks = predict_in_chunks(predict, frame, [1, 2, 100, 101, 102, 430, 599], **csv_format)
    assert chunks.equals(predict(format_csv(frame)))


def test_chunks_without_header_or_timestamps(frame, export, predict):
    values = frame[["kw"]]
    export(format_csv(values), params={"shares.time_of_day": 0})
    assert predict_in_chunks(predict, values, [1, 100, 101], header=False).equals(
        predict(format_csv(values))
    )


def test_a_chunk_of_a_step_counter_is_not_parsed_as_years(frame, export, predict):
    counted = frame.assign(time=np.arange(len(frame)) * 4)
    export(format_csv(counted), "seasonal")
    assert predict_in_chunks(predict, counted, [480, 500]).equals(predict(format_csv(counted)))


def test_a_chunk_keeps_the_kind_of_an_input(frame, export, predict):
    frame["shift"] = np.resize(["day", "night", "3"], len(frame))
    export(format_csv(frame), params={"shares.shift": 0.3}, inputs=["shift"])
    assert predict_in_chunks(predict, frame, [2, 3]).equals(predict(format_csv(frame)))


def test_a_new_process_continues(frame, export, predict):
    export(format_csv(frame))
    predict(format_csv(frame[:500]), *STATE)
    Path("rest.csv").write_text(format_csv(frame[500:]))
    subprocess.run([*PREDICT, "rest.csv", "-o", "o.csv", *STATE], check=True)
    remainder = pd.read_csv("o.csv", dtype=str, na_filter=False)
    assert remainder.equals(predict(format_csv(frame))[500:].reset_index(drop=True))


@pytest.mark.parametrize("csv_format", ["%F %T", "%F %T%z"])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 5])
def test_chunks_over_a_clock_change(csv_format, n_rows, frame, export, predict):
    times = pd.date_range("2024-10-26 18:00", periods=48, freq="15min", tz="Europe/Berlin")
    frame = frame[:48].assign(time=times)
    export(format_csv(frame, date_format=csv_format), "seasonal")
    chunks = predict_in_chunks(predict, frame, range(31, 44, n_rows), date_format=csv_format)
    one_pass = predict(format_csv(frame, date_format=csv_format))
    assert chunks.drop(columns="target_time").equals(one_pass.drop(columns="target_time"))


def test_a_repeated_timestamp_may_start_a_chunk(frame, export, predict):
    frame.loc[[301, 302], "time"] = frame.time[300]
    export(format_csv(frame), "seasonal")
    spans = itertools.pairwise([0, 301, 302, 600])
    chunks = [predict(format_csv(frame[a:b]), *STATE, "--overlap", "keep") for a, b in spans]
    assert pd.concat(chunks, ignore_index=True).forecast.equals(predict(format_csv(frame)).forecast)


@pytest.mark.parametrize(("start", "n_seen"), [(0, "300 rows"), (290, "10 rows"), (299, "1 row")])
def test_overlap_is_refused_or_skipped(start, n_seen, frame, export, predict, invoke_predict):
    frame.loc[[298, 300], "time"] = frame.time[299]
    export(format_csv(frame), "seasonal")
    predict(format_csv(frame[:300]), *STATE)
    saved = Path("state.npz").read_bytes()
    Path("more.csv").write_text(format_csv(frame[start:]))
    code, output, stderr = invoke_predict("best.json", "more.csv", *STATE)
    assert (code, output, Path("state.npz").read_bytes()) == (2, "", saved)
    assert f"so {n_seen} would be learned twice" in stderr

    remainder = predict(format_csv(frame[start:]), *STATE, "--overlap", "skip")
    assert remainder.equals(predict(format_csv(frame))[300:].reset_index(drop=True))
    assert predict(format_csv(frame), *STATE, "--overlap", "skip").empty
    assert len(predict(format_csv(frame), *STATE, "--overlap", "keep")) == len(frame)


def test_a_growing_file_without_timestamps(frame, export, predict, invoke_predict):
    values = frame[["kw"]]
    export(format_csv(values), "seasonal")
    predict(format_csv(values[:300]), *STATE)
    Path("other.csv").write_text(format_csv(values[300:]))
    assert (
        "cannot be identified"
        in invoke_predict("best.json", "other.csv", *STATE, "--overlap", "skip")[2]
    )
    remainder = predict(format_csv(values), *STATE, "--overlap", "skip")
    assert remainder.equals(predict(format_csv(values))[300:].reset_index(drop=True))


@pytest.mark.parametrize("fault", ["cut off", "no state", "newer", "another config"])
def test_an_invalid_state_is_refused_and_kept(
    fault, frame, export, predict, invoke_predict, monkeypatch
):
    export(format_csv(frame), "seasonal")
    with monkeypatch.context() as later_version:
        later_version.setattr(archives, "FORMAT", archives.FORMAT + (fault == "newer"))
        predict(format_csv(frame[:300]), *STATE)
    path = Path("state.npz")
    if fault == "another config":
        export(format_csv(frame), "seasonal", {"horizon": 2})
    elif fault != "newer":
        path.write_bytes(path.read_bytes()[:-500] if fault == "cut off" else b"my notes")
    saved = path.read_bytes()

    Path("more.csv").write_text(format_csv(frame[300:]))
    code, _, stderr = invoke_predict("best.json", "more.csv", *STATE)
    assert (code, path.read_bytes()) == (2, saved)
    assert {"newer": "upgrade", "another config": fault}.get(fault, "is damaged") in stderr


@pytest.fixture
def saved(frame, export, predict):
    """A state of the first 300 rows, beside a file of the others."""
    export(format_csv(frame), "seasonal")
    predict(format_csv(frame[:300]), *STATE)
    Path("rest.csv").write_text(format_csv(frame[300:]))
    return Path("state.npz").read_bytes()


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("sink", ["full disk", "closed pipe"])
def test_truncated_output_is_an_error_and_keeps_the_state(sink, unbuffered, saved):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe, Path("out.csv").open("w") as file:
        process = subprocess.run(
            ["prlimit", "--fsize=12000", *PREDICT, "rest.csv", *STATE],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=file if sink == "full disk" else pipe,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (process.returncode, Path("state.npz").read_bytes()) == (1, saved)
    assert process.stderr.splitlines()[-1].startswith("cla-sweep: cannot write standard output")


def test_of_two_runs_at_once_the_second_sees_the_firsts_rows(saved):
    with filelock.FileLock(".state.npz.lock"):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        runs = [subprocess.Popen([*PREDICT, "rest.csv", *STATE], **pipes) for _ in range(2)]
        assert all("Waiting for another run" in run.stderr.readline() for run in runs)
    assert sorted(run.communicate()[0].count("\n") for run in runs) == [0, 301]
    assert sorted(run.returncode for run in runs) == [0, 2]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda rows: rows.replace("kw", "volts"), "'volts', but the model expects 'kw'"),
        (lambda rows: rows.replace("2024-03-20 05", "2081-03-20 05"), "to 2081-03-20 05:00:00"),
    ],
)
def test_rows_that_do_not_continue_the_series_are_not_learned(
    corrupt, message, saved, invoke_predict
):
    Path("rest.csv").write_text(corrupt(Path("rest.csv").read_text()))
    code, output, stderr = invoke_predict("best.json", "rest.csv", *STATE, "--overlap", "skip")
    assert (code, output, Path("state.npz").read_bytes()) == (2, "", saved)
    assert message in stderr


def test_a_gap_after_the_state_is_reported(frame, saved, invoke_predict):
    Path("rest.csv").write_text(format_csv(frame[348:]))
    assert (
        "1 gap (not filled; the longest is 49 steps"
        in invoke_predict("best.json", "rest.csv", *STATE)[2]
    )


def test_values_that_fill_earlier_blanks_are_counted_as_late(frame, saved, invoke_predict):
    Path("rest.csv").write_text(format_csv(frame.fillna(50)))
    stderr = invoke_predict("best.json", "rest.csv", *STATE, "--overlap", "skip")[2]
    assert "seen before: 299 rows" in stderr
    assert "late or corrected: 1 row" in stderr
