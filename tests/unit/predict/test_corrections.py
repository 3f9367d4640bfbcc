"""Overlaps, corrections and late values in `--state` runs, through the command line."""

import errno
import io
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cla
from cla.io import archives
from sweeps.errors import UserError
from sweeps.predict import Deployment, Monitor, detect_frame, predict_frame, series_update
from sweeps.predict.model_config import digest_config
from sweeps.predict.repetition import count_repeated_rows
from tests.support.cli import invoke_command

STATE = ("--state", "state.npz")
SKIP = (*STATE, "--overlap", "skip")


class Runner:
    """Runs `predict` or `detect` on a DataFrame that it writes to a file."""

    def __init__(self, *command):
        self._command = command

    def invoke_on_frame(self, frame, *arguments):
        frame.to_csv("data.csv", index=False)
        return invoke_command(Path.cwd(), *self._command, "data.csv", *arguments)

    def run(self, frame, *arguments):
        result = self.invoke_on_frame(frame, *arguments)
        assert result.returncode == 0, result.stderr
        return pd.read_csv(io.StringIO(result.stdout), dtype=str, na_filter=False)

    def assert_refused(self, frame, message, *arguments):
        state = Path("state.npz").read_bytes()
        result = self.invoke_on_frame(frame, *arguments)
        assert (result.returncode, result.stdout) == (2, "")
        assert message in result.stderr
        assert Path("state.npz").read_bytes() == state


@pytest.fixture(params=["predict", "detect"])
def runner(request, frame, export):
    if request.param == "detect":
        return Runner("detect")
    export(frame.to_csv(index=False), "autoregression")
    return Runner("predict", "best.json")


def assert_is_suffix(output, one_pass, row_count):
    assert output.to_numpy().tolist() == one_pass[-row_count:].to_numpy().tolist()


def test_blank_rows_that_the_next_file_fills_keep_their_alarm(runner, frame):
    frame.loc[502, "kw"] = 500
    runner.run(frame[:510].assign(kw=frame.kw[:500]), *STATE)
    output = runner.run(frame[500:], *STATE)
    assert output.alarm[2] == "1"
    assert_is_suffix(output, runner.run(frame), 100)


@pytest.mark.parametrize("last_time", ["2024-03-20 23:00", "2024-10-26 23:00", "2024-10-27 00:00"])
def test_a_corrected_last_row_is_an_overlap(last_time, runner, frame):
    frame["time"] += pd.Timestamp(last_time) - frame.time[479]
    runner.run(frame[:480], *STATE)
    frame.loc[479, "kw"] += 3
    runner.assert_refused(frame[479:], "1 row would be learned twice", *STATE)
    assert_is_suffix(runner.run(frame[478:], *SKIP), runner.run(frame), 121)


def test_ignore_leaves_out_corrections(runner, frame):
    runner.run(frame[:480], *STATE)
    corrected = frame.assign(kw=frame.kw.mask(frame.index == 479, 0))
    output = runner.run(corrected[479:], *STATE, "--overlap", "ignore")
    assert_is_suffix(output, runner.run(frame), 120)


def test_a_file_without_timestamps_is_refused_the_second_time(runner, frame):
    values = frame[["kw"]]
    runner.run(values[:200], *STATE)
    runner.run(values[200:400], *STATE)
    corrected = values.mask(values == values.kw[390], 0)
    for repeated in (values[200:400], values[:200], values, values[399:], corrected[350:]):
        runner.assert_refused(repeated, "would be learned twice", *STATE)
    assert_is_suffix(runner.run(values[400:], *STATE), runner.run(values), 200)


@pytest.mark.parametrize("kind", ["counts", "intermittent", "periodic", "constant"])
def test_values_that_recur_by_nature_are_no_overlap(kind):
    rng = np.random.default_rng(0)
    values = {
        "counts": rng.poisson(2, 1200),
        "intermittent": rng.integers(1, 9, 1200) * (rng.random(1200) < 0.2),
        "periodic": np.arange(1200) % 24,
        "constant": np.zeros(1200),
    }[kind].astype(float)
    for length in (1, 7, 48):
        starts = range(1000, 1200 - length, length)
        assert not any(count_repeated_rows(values[:n], values[n : n + length]) for n in starts)
    assert count_repeated_rows(values, values) == len(values)


def test_runs_of_one_value_are_no_overlap():
    rng = np.random.default_rng(0)
    outage = np.concatenate([rng.normal(size=500), np.zeros(100)])
    for values in (outage, rng.poisson(0.2, 1500).astype(float)):
        starts = range(504, len(values) - 24, 3)
        assert not any(count_repeated_rows(values[:n], values[n : n + 24]) for n in starts)
    assert count_repeated_rows(outage[:510], outage[490:]) == 20


def test_a_difference_in_the_last_digits_is_no_correction(runner, frame):
    runner.run(frame[:480], *STATE)
    assert len(runner.run(frame.assign(kw=frame.kw * (1 + 1e-14)), *SKIP)) == 120


def test_an_overlap_with_several_interpretations_is_refused(runner, frame):
    frame.loc[101, "time"] = frame.time[100]
    runner.run(frame[:480], *STATE)
    runner.assert_refused(frame.drop(index=470), "which the data lacks", *SKIP)
    runner.assert_refused(frame.assign(kw=frame.kw * 1000), "another series", *SKIP)
    runner.assert_refused(frame[479:].assign(kw=1.5), "may be its correction", *SKIP)


def test_a_correction_before_the_checkpoint_needs_the_whole_history(runner, frame, monkeypatch):
    monkeypatch.setattr(series_update, "CORRECTABLE_ROWS", 50)
    runner.run(frame[:480], *STATE)
    runner.run(frame[480:500], *STATE)
    frame.loc[420, "kw"] += 3
    runner.assert_refused(frame[410:], "retains too few rows", *SKIP)
    assert_is_suffix(runner.run(frame, *SKIP), runner.run(frame), 100)


def test_a_state_refuses_the_rows_of_another_selected_series(runner, frame):
    frame = pd.concat([frame.assign(site="a"), frame.assign(site="b")])
    runner.run(frame[frame.index < 480], *STATE, "--set", "where={site: a}")
    rest = frame[frame.index >= 480]
    runner.assert_refused(rest, "has learned 'a'", *STATE, "--set", "where={site: b}")
    assert len(runner.run(rest, *STATE, "--set", "where={site: a}")) == 120


def test_the_blank_rows_of_a_format_2_detector_state_can_be_filled(frame):
    learned, detector = frame[:510].assign(kw=frame.kw[:500]), cla.Detector()
    detector.run(learned.kw, times=learned.time)
    arrays = {
        "values": learned.kw.to_numpy(),
        "local": learned.time.to_numpy("datetime64[us]"),
        "anomalies": archives.serialise_model(detector),
    }
    lengths = {key: len(array) for key, array in arrays.items()}
    header = {
        "format": 2,
        "config_digest": digest_config({"warm_up": 400, "period": None}),
        "conventions": {},
        "series": [{"name": None, "n_rows": 510, "zone": None, "lengths": lengths}],
    }
    archives.write_archive("state.npz", "state that `detect` saved", header, arrays)
    runner = Runner("detect")
    assert_is_suffix(runner.run(frame[500:], *STATE), runner.run(frame), 100)


def stack_series(times, names="ab"):
    values = np.random.default_rng(0).normal(50, 5, (len(names), len(times))).round(2)
    frames = [
        pd.DataFrame({"time": times, "id": n, "y": y}) for n, y in zip(names, values, strict=True)
    ]
    return pd.concat(frames)


def run_grouped_parts(frame, split_index, export):
    """Returns the output for the rows from `split_index` on, from a state and from one pass."""
    export(frame.to_csv(index=False), "autoregression", group_by="id")
    runner = Runner("predict", "best.json")
    runner.run(frame[frame.index < split_index], *STATE)
    expected = runner.run(frame)[frame.index >= split_index]
    return runner.run(frame[frame.index >= split_index], *STATE), expected.reset_index(drop=True)


def test_a_grouped_file_without_new_rows_gives_no_output(export):
    frame = stack_series(pd.date_range("2024-01-01", periods=60))
    export(frame.to_csv(index=False), "autoregression", group_by="id")
    runner = Runner("predict", "best.json")
    runner.run(frame, *STATE)
    assert runner.run(frame, *SKIP).empty


def test_a_grouped_series_returns_after_50_days(export):
    frame = stack_series(pd.date_range("2024-01-01", periods=151))
    frame = frame[(frame.id == "a") | (frame.index < 100) | (frame.index == 150)]
    pd.testing.assert_frame_equal(*run_grouped_parts(frame, 150, export))
    typo = frame[-1:].assign(time=pd.Timestamp("2042-05-31"))
    Runner("predict", "best.json").assert_refused(typo, "gap from 2024-05-30 to 2042", *STATE)


@pytest.mark.parametrize(
    ("step", "split_index"), [("15min", 99), ("15min", 100), ("1h", 99), ("1h", 100)]
)
def test_a_grouped_file_starts_at_the_autumn_clock_change(step, split_index, export):
    start = pd.Timestamp("2024-10-27 01:00Z") - 100 * pd.Timedelta(step)
    times = pd.date_range(start, periods=102, freq=step).tz_convert("Europe/Berlin")
    frame = stack_series(times.tz_localize(None))
    pd.testing.assert_frame_equal(*run_grouped_parts(frame, split_index, export))


@pytest.mark.parametrize(("failing_call", "code"), list(enumerate(2 * [errno.EIO, errno.ESTALE])))
def test_a_failed_stat_never_replaces_the_state(code, failing_call, runner, frame, monkeypatch):
    runner.run(frame[:480], *STATE)
    state, real_stat, calls = Path("state.npz").read_bytes(), os.stat, []

    def fail_once(path, *arguments, **keywords):
        if str(path).endswith("state.npz"):
            calls.append(path)
            if len(calls) == failing_call + 1:
                raise OSError(code, os.strerror(code), str(path))
        return real_stat(path, *arguments, **keywords)

    monkeypatch.setattr(os, "stat", fail_once)
    result = runner.invoke_on_frame(frame[480:], *STATE)
    assert len(calls) > failing_call
    if result.returncode:
        assert os.strerror(code) in result.stderr
        assert Path("state.npz").read_bytes() == state
    else:
        assert "600 rows seen (480 before this run)" in result.stderr


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_the_state_and_the_output_are_no_more_readable_than_the_data(mode, runner, frame):
    Path("data.csv").touch()
    for path in Path().iterdir():
        path.chmod(mode if path.name == "data.csv" else 0o644)
    umask = os.umask(0o022)
    try:
        assert runner.invoke_on_frame(frame, *STATE, "-o", "out.csv").returncode == 0
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("state.npz", "out.csv")} == {mode}


@pytest.mark.parametrize("command", ["predict", "detect"])
def test_an_incomplete_or_repeated_advance_learns_no_row_twice(command, frame, export, monkeypatch):
    config = export(frame.to_csv(index=False), "autoregression")
    model = Monitor() if command == "detect" else Deployment(config)
    expected = detect_frame(frame) if command == "detect" else predict_frame(config, frame)
    monkeypatch.setattr(series_update, "CHUNK_ROWS", 20)
    monkeypatch.setattr("sweeps.predict.output.CHUNK_ROWS", 20)
    list(model.advance(model.read(frame[:450])))
    dataset = model.read(frame[450:])
    next(model.advance(dataset))
    assert model.n_rows_seen == 450
    output = pd.concat([chunk.to_frame() for chunk in model.advance(dataset)])
    pd.testing.assert_frame_equal(output.set_axis(range(450, 600)), expected[450:])
    with pytest.raises(UserError, match="learned twice"):
        list(model.advance(dataset))
