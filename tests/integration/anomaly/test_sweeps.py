"""Sweeps of detectors, and `detect`."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import cla
import sweeps
from sweeps.api import run_inline
from sweeps.predict import detect_frame
from sweeps.record import Record
from sweeps.reporting.report.outline import build_page
from tests.integration.tracking.conftest import read_snapshot  # noqa: F401
from tests.support.cli import invoke_command
from tests.support.incidents import generate_clean_series, inject_incident

SPEC = {
    "name": "found",
    "datasets": [{"path": "data/**/*.csv", "labels": "labels.json"}],
    "trials": 9,
}
WINDOWS = [(690, 760), (1390, 1460)]


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """Six files with an outage and a lesser incident each, labelled in both ways."""
    (tmp_path / "data" / "site").mkdir(parents=True)
    labels = {}
    for seed, incident in enumerate(["dip", "flat", "noise", "broken", "dip", "spike"]):
        values, times = (array[:1500] for array in generate_clean_series("daily", 24, seed))
        values, _ = inject_incident(values, "outage", 24, 700)
        values, _ = inject_incident(values, incident, 24, 1400)
        frame = pd.DataFrame({"time": times, "kw": values})
        frame.to_csv(tmp_path / "data" / "site" / f"{seed}.csv", index=False)
        labels[f"site/{seed}.csv"] = [[str(times[row]) for row in window] for window in WINDOWS]
    frame["is bad"] = [any(a <= row <= b for a, b in WINDOWS) for row in range(1500)]
    frame.to_csv(tmp_path / "one.csv", index=False)
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "spec.yaml").write_text(json.dumps(SPEC))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def parse_output(process):
    assert process.returncode == 0, process.stderr
    return pd.read_csv(io.StringIO(process.stdout))


def test_a_sweep_on_ray_is_confirmed_on_unseen_files_and_its_export_drives_detect(
    directory,
    read_snapshot,  # noqa: F811
    shared_ray,
):
    process = invoke_command(directory, "run", "spec.yaml")
    assert process.returncode == 0, process.stderr
    assert "On 2 files that the search never saw, with 95% intervals over windows" in process.stdout
    record = Record(directory / "cla-runs" / "found")
    assert record.verdict == run_inline(SPEC, directory / "here").verdict
    assert [model.name for model in record.verdict.models] == [
        "winner",
        "range_rule",
        "without_cla",
    ]
    detector = record.confirmation.measured[0].params | {"warm_up": 225}
    held_out = [series for series in map(record.load_case, range(6)) if not series.test_from]
    alarms = [cla.Detector(**detector).trace(series.rows).alarms for series in held_out]
    recall = np.mean([row[first : last + 1].any() for row in alarms for first, last in WINDOWS])
    assert record.verdict.winner.detection["recall"] == recall > 0
    searched, measured = record.list_trials()[0].keys, record.confirmation.measured[0].keys
    assert [bool(keys) for keys in searched] == [not keys for keys in measured]

    snapshot = read_snapshot(record)
    assert {"nab", "precision", "recall", "delay"} < set(snapshot.get_run("trial 0").data.metrics)
    assert "alarms_1.png" in [
        file.path for file in snapshot.client.list_artifacts(snapshot.parent.info.run_id)
    ]
    assert "alarms_1" in [figure.name for figure in build_page(record).figures]
    assert parse_output(invoke_command(directory, "trials", "found")).nab.notna().all()

    invoke_command(directory, "export", "found", "-o", "best.json")
    assert invoke_command(directory, "verify", "best.json", "--confirmed").returncode == 0
    written = parse_output(
        invoke_command(directory, "detect", "data/site/0.csv", "--config", "best.json")
    )
    detection = cla.Detector.from_config("best.json").run(written.value, times=written.time)
    np.testing.assert_array_equal(written.anomaly_score, detection.scores)
    assert (
        "pass it to `detect`" in invoke_command(directory, "predict", "best.json", "one.csv").stderr
    )


def test_every_file_is_held_out_in_one_fold(directory):
    folds = [run_inline(SPEC, directory / str(n), folds=3, fold=n, trials=1) for n in range(3)]
    is_held_out = [[not entry.test_from for entry in fold.manifest.cases] for fold in folds]
    assert np.sum(is_held_out, axis=0).tolist() == [1] * 6


def test_a_column_labels_as_a_file_does_and_the_tail_is_held_out(directory):
    by_column = run_inline("one.csv", directory / "a", labels="is bad", trials=2)
    by_file = run_inline("data/site/5.csv", directory / "b", labels="labels.json", trials=2)
    assert by_column.load_case(0).windows.tolist() == [list(window) for window in WINDOWS]
    assert by_column.verdict == by_file.verdict
    assert by_column.verdict.sentences[0].startswith("On the held-out rows")


@pytest.mark.usefixtures("without_mlflow")
def test_globs_serve_forecasts_too_beside_data_in_memory(directory):
    datasets = [{"path": "data/*/[01]*.csv", "name": "own"}, np.arange(50.0)]
    keys = {"model": "last_value", "confirm": False, "compare": [], "workers": 0}
    entries = sweeps.run({"datasets": datasets}, **keys).record.manifest.cases
    assert {entry.name: entry.n_rows for entry in entries} == {
        "own/site/0": 1500,
        "own/site/1": 1500,
        "data": 50,
    }


class Threshold:
    def __init__(self, *, level: float = 0):
        self.level = level

    def step(self, value):
        return value < self.level


def test_a_users_detector_is_swept(directory):
    keys = {"model": Threshold, "search": {"level": [-1, 30, 999]}, "sampler": "grid", "trials": 3}
    record = run_inline(SPEC, directory, objective="nab_low_fp", **keys)
    assert (record.get_ranking()[0].params, record.list_trials()[0].score) == ({"level": 30}, 1)


@pytest.mark.parametrize(
    ("windows", "message"),
    [
        (None, "no entry for .*0.csv"),
        ([["2030-01-01", "2030-01-02"]], "contains no row: the file spans 2024-01-01"),
        ([["2024-02-01", "2024-02-03"], ["2024-02-02", "2024-02-04"]], "windows that overlap"),
        ([["2024-02-03", "2024-02-01"]], "ends before it starts"),
        ([[1, 2]], "must be two times"),
        ("2024-02-01", "must have a list of windows"),
        ([["2024-01-01", "2024-01-02"]], "no labelled anomaly lies in the part that the search"),
        ([["2024-02-01", "2024-02-02"]], "no labelled anomaly lies in the held-out part"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(windows, message, directory):
    (directory / "own.json").write_text(json.dumps({"0.csv" if windows else "o.csv": windows}))
    with pytest.raises(sweeps.UserError, match=message):
        sweeps.run("data/site/0.csv", labels="own.json")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objective": "mae"}, "needs no `labels`"),
        ({"datasets": ["sine"], "objective": "nab"}, "needs `labels`"),
        ({"compare": ["lstm"]}, "lstm forecasts"),
        ({"path": "absent/*.csv"}, "no file matches"),
        ({"test_from": 900}, "whole files are held out"),
        ({"fold": 5}, "must be below folds"),
        (
            {"datasets": ["one.csv"], "labels": "kw", "column": "is bad"},
            "must be 0 or 1|not a number",
        ),
        ({"datasets": [{"data": np.arange(99.0), "labels": "short.json"}]}, "too short"),
    ],
)
def test_a_spec_that_cannot_detect_is_refused(keys, message, directory):
    (directory / "short.json").write_text('{"data": [[50, 60]]}')
    spec = SPEC | {"datasets": keys.pop("datasets", SPEC["datasets"])}
    with pytest.raises(sweeps.UserError, match=message):
        sweeps.run(spec, **keys)
    assert not (directory / "cla-runs").exists()


def test_detect_needs_no_sweep_and_continues_from_its_state_as_one_pass(directory):
    frame = pd.read_csv("data/site/5.csv")
    one_pass = parse_output(invoke_command(directory, "detect", "data/site/5.csv"))
    assert " ".join(one_pass) == "time value anomaly_score alarm signal"
    assert one_pass.index[one_pass.alarm == 1].tolist() == [700, 1400]
    np.testing.assert_array_equal(one_pass.anomaly_score, detect_frame(frame).anomaly_score)
    parts = []
    for start, stop in [(0, 100), (100, 710), (710, 1500)]:
        frame[start:stop].to_csv("part.csv", index=False)
        if not start:
            assert "the warm-up takes 400" in invoke_command(directory, "detect", "part.csv").stderr
        parts.append(
            parse_output(invoke_command(directory, "detect", "part.csv", "--state", "state.npz"))
        )
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), one_pass, check_dtype=False)
    other = invoke_command(
        directory, "detect", "part.csv", "--state", "state.npz", "--set", "threshold=2"
    )
    assert "under another config" in other.stderr
