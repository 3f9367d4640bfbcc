"""`predict` and `detect` give the forecasts and the alarms that the sweep measured."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cla
from sweeps.api import run_inline
from sweeps.exports.building import export
from tests.support.cli import invoke_command
from tests.support.incidents import generate_clean_series, inject_incident

SINGLE_TRIAL = {"trials": 1, "seeds": 1, "confirm": False, "compare": []}
USER_MODEL = """
class Jump:
    def __init__(self, *, limit: float = 8):
        self.limit, self.last = limit, 0.0

    def step(self, value):
        change, self.last = abs(value - self.last), value
        return change / self.limit

    def save(self, file):
        file.write(f"{self.limit} {self.last}".encode())

    @classmethod
    def load(cls, file):
        model = cls()
        model.limit, model.last = map(float, file.read().split())
        return model
"""


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_sweep(datasets, **keys):
    record = run_inline({"name": "sweep", "datasets": datasets} | SINGLE_TRIAL | keys, Path("runs"))
    Path("best.json").write_text(json.dumps(export(record)[0]))
    return record


def read_output(*arguments):
    result = invoke_command(Path.cwd(), *arguments)
    assert result.returncode == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def create_sales(seed, row_count=200):
    rng, days = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=row_count + 3)
    promo, temperature = rng.integers(0, 2, len(days)), rng.normal(size=len(days))
    sales = (seed + 1) * (30 + 2 * days.day_of_week.to_numpy() + 9 * promo + temperature)
    sales[[50, 120, -3, -2, -1]] = np.nan
    columns = {"day": days, "store": f"s{seed}", "promo": promo, "temperature": temperature}
    return pd.DataFrame(columns | {"sales": sales})


def assert_forecasts_are_measured(record, index, output):
    """Compares with the forecasts that the sweep stored, and with its error over all steps."""
    series, key = record.load_case(index), record.get_ranking()[0].keys[index][0]
    steps = output.step.unique()
    forecasts = output.forecast.to_numpy().reshape(-1, len(steps))[: series.test_from]
    errors = []
    for column, step in enumerate(steps):
        origins = np.arange(series.score_from - step, series.test_from - step)
        origins = origins[~np.isnan(series.rows.values[origins])]
        errors.append(np.abs(forecasts[origins, column] - series.truth[origins + step]))
    [result] = record.get_results([key])
    assert np.nanmean(np.concatenate(errors)) == pytest.approx(result.metrics["mae"], rel=1e-9)
    measured = record.get_curves(key)["forecasts"]
    written = forecasts[: -steps[0], 0][-len(measured) :].astype(measured.dtype)
    has_value = ~np.isnan(series.rows.values[: series.test_from - steps[0]][-len(measured) :])
    np.testing.assert_array_equal(written[has_value], measured[has_value])


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, {}),
        ({"inputs": "temperature", "known": "promo"}, {"horizon": "1..3"}),
        ({"known": "promo", "group_by": "store"}, {"horizon": [1, 3], "model": "linear"}),
        ({"group_by": "store", "period": 7}, {"horizon": "1..2", "model": "seasonal"}),
        ({"as_benchmark": True}, {"fixed": {"n_columns": 256}}),
    ],
    ids=["single", "known inputs", "grouped", "a model for each step", "as benchmark"],
)
def test_predict_gives_the_forecasts_of_a_sweep_of_a_file(options, keys):
    store_count = 3 if "group_by" in options else 1
    pd.concat(map(create_sales, range(store_count))).to_csv("sales.csv", index=False)
    record = run_sweep([{"path": "sales.csv", "column": "sales", **options}], **keys)
    output = read_output("predict", "best.json", "sales.csv")
    assert len(record.manifest.cases) == store_count
    for index, dataset in enumerate(record.manifest.cases):
        rows = output if dataset.member is None else output[output.series == dataset.member]
        assert_forecasts_are_measured(record, index, rows)


def test_predict_gives_the_forecasts_of_a_sweep_of_generated_series():
    fixed = {"n_columns": 256, "second_layer_start": 100}
    record = run_sweep(["sine", "logistic"], steps=300, fixed=fixed)
    for index, dataset in enumerate(record.manifest.cases):
        np.save("values.npy", record.load_case(index).rows.values)
        output = read_output("predict", "best.json", "values.npy", "--dataset", dataset.name)
        assert_forecasts_are_measured(record, index, output)


def write_labelled_files(row_counts):
    """Writes files with a label column, missing values in the warm-up and an early incident."""
    for seed, row_count in enumerate(row_counts):
        values, times = (array[:row_count] for array in generate_clean_series("daily", 24, seed))
        values = inject_incident(inject_incident(values, "spike", 24, 300)[0], "outage", 24, 700)[0]
        values[10 : 20 + seed] = np.nan
        labels = np.isin(np.arange(row_count) // 50, [6, 14]).astype(int)
        frame = pd.DataFrame({"time": times, "kw": values, "bad": labels})
        Path(f"site{seed}").mkdir()
        frame.to_csv(f"site{seed}/load.csv", index=False)
    return [f"site{seed}/load.csv" for seed in range(len(row_counts))]


def read_measured_alarms(record, path):
    [index] = [
        index
        for index, dataset in enumerate(record.manifest.cases)
        if record.manifest.get_source(dataset).path == Path(path).resolve()
    ]
    alarms = record.get_curves(record.get_ranking()[0].keys[index][0])["alarms"]
    alarms = alarms[alarms >= record.load_case(index).score_from].tolist()
    assert alarms
    return alarms, record.manifest.cases[index].name


@pytest.mark.parametrize("row_counts", [[1000], [900, 1200, 1500]], ids=["one file", "three files"])
def test_detect_raises_the_alarms_of_the_sweep(row_counts):
    paths = write_labelled_files(row_counts)
    record = run_sweep([{"path": "site*/load.csv", "labels": "bad", "period": 24}], folds=1)
    for path in paths:
        expected, name = read_measured_alarms(record, path)
        output = read_output("detect", path, "--config", "best.json")
        assert np.flatnonzero(output.alarm).tolist() == expected
        assert expected[0] < 400  # Within the default warm-up.
        detector = cla.Detector.from_config("best.json", dataset=name)
        scores = detector.run(output.value, times=output.time).scores
        np.testing.assert_array_equal(scores, output.anomaly_score)

    frame, parts = pd.read_csv(paths[-1], dtype=str), []
    for part, options in [
        (frame[:15], ["--dataset", name]),
        (frame[15:500], []),
        (frame[500:], []),
    ]:
        part.to_csv("today.csv", index=False)
        arguments = ["today.csv", "--config", "best.json", "--state", "state.npz", *options]
        parts.append(read_output("detect", *arguments))
    np.testing.assert_array_equal(pd.concat(parts).anomaly_score, output.anomaly_score)


@pytest.mark.parametrize("model", ["range_rule", "jump.py:Jump"])
def test_detect_runs_the_export_of_any_swept_detector(model):
    Path("jump.py").write_text(USER_MODEL)
    [path] = write_labelled_files([1000])
    record = run_sweep([{"path": path, "labels": "bad"}], model=model, folds=1)
    options = [] if model == "range_rule" else ["--model", model]
    output = read_output("detect", path, "--config", "best.json", *options)
    assert np.flatnonzero(output.alarm).tolist() == read_measured_alarms(record, path)[0]


@pytest.mark.parametrize("command", ["predict", "detect"])
def test_a_state_is_refused_after_an_edit_of_the_model(command):
    Path("jump.py").write_text(USER_MODEL)
    [path] = write_labelled_files([1000])
    if command == "detect":
        run_sweep([{"path": path, "labels": "bad"}], model="jump.py:Jump", folds=1)
        arguments = ["detect", "--config", "best.json"]
    else:
        run_sweep([{"path": path, "column": "kw"}], model="jump.py:Jump")
        arguments = ["predict", "best.json"]
    arguments += ["today.csv", "--model", "jump.py:Jump", "--state", "state.npz"]
    frame = pd.read_csv(path)
    for part in (frame[:400], frame[400:600]):
        part.to_csv("today.csv", index=False)
        assert len(read_output(*arguments)) == len(part)

    state = Path("state.npz").read_bytes()
    frame[600:].to_csv("today.csv", index=False)
    Path("jump.py").write_text(USER_MODEL.replace("return change", "return 2 * change"))
    result = invoke_command(Path.cwd(), *arguments)
    assert (result.returncode, Path("state.npz").read_bytes()) == (2, state)
    assert "code has changed since state.npz was saved" in result.stderr

    result = invoke_command(Path.cwd(), *arguments[:-2])
    assert result.returncode == 0, result.stderr
    assert "the code of jump.py:Jump differs from the sweep's" in result.stderr
    Path("jump.py").write_text(USER_MODEL)
    result = invoke_command(Path.cwd(), *arguments)
    assert (result.returncode, "differs" in result.stderr) == (0, False)
