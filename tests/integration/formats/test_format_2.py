"""Every kind of file of format 2 opens whole, and continues as its release continued it."""

import html
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import cla
import sweeps
from sweeps.api import run_inline
from sweeps.record import Record
from sweeps.reporting.report import build_page
from tests.formats import scenarios
from tests.support.cli import invoke_command
from tests.support.paths import CHECKOUT
from tests.support.records import read_files
from tests.support.searches import replay_decisions

FINISHED = [name for name in scenarios.SPECS if name != "interrupted"]
# Where the current intervals give another outcome than those of format 2, by sweep and model.
CHANGED_OUTCOMES = {
    ("file", "seasonal"): "no clear difference",
    ("file", "seasonal_median"): "no clear difference",
    ("file", "linear"): "worse",
    ("detector", "range_rule"): "not tested",
    ("detector", "without_cla"): "not tested",
}


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CHECKOUT / "tests/formats/2", tmp_path / "samples"))
    return tmp_path / "samples"


def read_expected(samples, name):
    return json.loads((samples / "expected" / f"{name}.json").read_text())


def get_output(samples, *arguments):
    process = invoke_command(samples, *arguments)
    assert process.returncode == 0, process.stderr
    return process.stdout


def assert_contains(actual, expected, path="document"):
    """Asserts that a JSON value has all that `expected` has. It may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} lacks {key}"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def remove_interval_ends(document):
    """Removes the ends of every interval in a JSON value, and lets its estimate round anew."""
    if isinstance(document, dict):
        if "estimate" in document:
            document.pop("low", None)
            document.pop("high", None)
            document["estimate"] = pytest.approx(document["estimate"], rel=1e-14)
        document = list(document.values())
    for value in document if isinstance(document, list) else []:
        remove_interval_ends(value)


@pytest.mark.parametrize("name", scenarios.SPECS)
def test_a_sweep_opens_whole_and_reading_it_writes_nothing(samples, name):
    files_before = read_files(samples / "cla-runs")
    expected = read_expected(samples, f"status/{name}")
    for key in ("sentences", "notes"):  # Their wording may change.
        (expected["verdict"] or {}).pop(key, None)
    if name == "holidays":  # Its verdict is corrected, as the next test shows.
        expected["verdict"] = {}
        del expected["best"]["confirmed"]
    if name == "finished":
        # A dataset's best α is now the exported one, and its ratios are corrected over datasets.
        for curve in expected["verdict"]["alpha"]["datasets"]:
            del curve["best"], curve["significance"]
            for point in curve["points"][:-1]:
                ratio = point["versus_one_layer"]["ratio"]
                del ratio["low"], ratio["high"]
    remove_interval_ends(expected["verdict"])  # They are computed by the current method.
    for model in (expected["verdict"] or {}).get("models", []):
        if outcome := CHANGED_OUTCOMES.get((name, model["name"])):
            for row in [model, *model["datasets"]]:
                row["versus_winner"]["outcome"] = outcome
    assert_contains(json.loads(get_output(samples, "status", name, "--json")), expected)
    record = Record.from_name(name, samples / "cla-runs")
    for index, dataset in enumerate(record.manifest.cases):
        assert record.load_case(index).digest == dataset.digest
    for trial in record.list_trials():
        assert all(record.get_curves(key) for keys in trial.keys for key in keys)
    assert read_files(samples / "cla-runs") == files_before


@pytest.mark.parametrize("name", ["finished", "detector"])
def test_a_sweep_gets_a_report_with_its_verdict(samples, name):
    record = Record(samples / "cla-runs" / name)
    assert record.verdict.sentences[0] in html.unescape(build_page(record).to_html())


def test_a_stored_verdict_no_longer_counts_a_constant_series(samples):
    stored_winner, stored_last_value, _ = read_expected(samples, "status/holidays")["verdict"][
        "models"
    ]
    [stored_open] = [row for row in stored_winner["datasets"] if row["dataset"].endswith("open")]
    winner, last_value, _ = Record(samples / "cla-runs" / "holidays").verdict.models
    assert stored_last_value["score"]["estimate"] == pytest.approx(0.01)
    assert last_value.score.estimate == 1
    assert winner.score.estimate == pytest.approx(stored_open["score"]["estimate"])


@pytest.mark.parametrize("name", FINISHED)
def test_a_sweep_gives_its_export_again_and_the_stored_export_verifies(samples, name):
    stored = json.loads((samples / "exports" / f"{name}.json").read_text())
    del stored["format"]
    if name == "holidays":  # Its confirmed scores counted a constant series.
        for entry in (stored, *stored["datasets"]):
            entry.pop("confirmed", None)
    get_output(samples, "export", name, "-o", "fresh.json")
    assert_contains(json.loads((samples / "fresh.json").read_text()), stored)
    trust = ["--model", "smooth.py:Smooth"] if name == "user_model" else []
    for path in (f"exports/{name}.json", "fresh.json"):
        get_output(samples, "verify", path, "--confirmed", *trust)


@pytest.mark.parametrize("name", scenarios.SPECS)
def test_the_same_command_resumes_or_extends_a_sweep(samples, name, monkeypatch):
    expected = read_expected(samples, "sweeps")[name]
    decisions = [(params, state == "pruned") for state, params, _ in expected["trials"]]
    replay_decisions(monkeypatch, decisions)
    directory = samples / "alone"
    shutil.copytree(samples / "cla-runs" / name, directory / name)
    trials_before = Record(directory / name).list_trials()
    record = run_inline(f"{name}.yaml", directory, **scenarios.get_extension_arguments(name))
    assert record.list_trials()[: len(trials_before)] == trials_before
    if name == "holidays":  # Its verdict's scores counted a constant series.
        del expected["scores"]
    assert_contains(scenarios.summarize_sweep(record), expected)


@pytest.mark.parametrize("name", ["interrupted", "finished"])
def test_a_sweep_continues_under_the_current_scheduler(samples, name):
    stored = Record(samples / "cla-runs" / name)
    trials_before = stored.list_trials()
    assert all(trial.cpu_seconds > 0 for trial in trials_before)
    record = run_inline(f"{name}.yaml", samples / "cla-runs", trials=len(trials_before) + 4)
    assert record.list_trials()[:-4] == trials_before
    assert record.state == "finished"
    assert record.manifest.spec.lookahead == scenarios.SPECS[name].get("lookahead")


@pytest.mark.parametrize("name", scenarios.STATES)
def test_a_state_continues(samples, name):
    arguments = [*scenarios.STATES[name][0], f"states/{name}.csv", "--state", f"states/{name}.npz"]
    actual = pd.read_csv(io.StringIO(get_output(samples, *arguments)))
    expected = pd.read_csv(samples / "expected" / "states" / f"{name}.csv")
    expected = expected.drop(columns="anomaly_likelihood", errors="ignore")  # Replaced by `alarm`.
    if name == "grouped":  # Its short series are read again, and so get the widened intervals.
        for level in (80, 95):
            assert (actual[f"low_{level}"] <= expected.pop(f"low_{level}")).all()
            assert (actual[f"high_{level}"] >= expected.pop(f"high_{level}")).all()
    tolerance = 1e-4 if name == "lstm" else 0  # XLA rounds differently on other CPUs.
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=tolerance, atol=0)


@pytest.mark.parametrize("name", scenarios.PREDICTORS)
def test_a_predictor_continues_also_once_saved_again(samples, name):
    frame = pd.read_csv("load.csv", parse_dates=["time"])
    cla.Predictor.load(f"predictors/{name}.npz").save("again.npz")
    for path in (f"predictors/{name}.npz", "again.npz"):
        actual = scenarios.continue_predictor(cla.Predictor.load(path), frame)
        np.testing.assert_equal(actual, read_expected(samples, "predictors")[name])


@pytest.mark.parametrize(("name", "row_count"), scenarios.DETECTORS.items())
def test_a_detector_continues_also_once_saved_again(samples, name, row_count):
    frame = pd.read_csv("sensors/0.csv", parse_dates=["time"])
    cla.Detector.load(f"detectors/{name}.npz").save("again.npz")
    for path in (f"detectors/{name}.npz", "again.npz"):
        actual = scenarios.continue_detector(cla.Detector.load(path), frame, row_count)
        np.testing.assert_equal(actual, read_expected(samples, "detectors")[name])


def test_a_checkpoint_of_the_trainable_continues(samples):
    trainable = sweeps.CLATrainable(scenarios.TRAINABLE_CONFIG)
    trainable.load_checkpoint("checkpoint")
    assert_contains(trainable.step(), read_expected(samples, "checkpoint"))
