"""Every kind of file of format 1 opens whole, and continues as its release continued it."""

import functools
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cla
from cla.io.exports import read_configs
from sweeps import api, models
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.errors import UserError
from sweeps.evaluation.request import EvaluationRequest, Result
from sweeps.executors.inline import InlineExecutor
from sweeps.exports.building import export
from sweeps.exports.replay import replay_export
from sweeps.predict import Deployment
from sweeps.record import Record
from sweeps.record.writer import RecordWriter
from sweeps.reporting import status
from sweeps.search import driver
from sweeps.search.progress import Progress
from sweeps.search.requests import build_requests
from sweeps.tasks.forecasting.evaluation import Evaluation
from tests.formats import samples as format_1
from tests.support.records import execute_sql, read_files
from tests.support.searches import replay_decisions


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(Path(format_1.__file__).with_name("1"), tmp_path / "samples")


def read_forecasts(samples, name):
    return json.loads((samples / "forecasts.json").read_text())[name]


def test_the_sweep_opens_whole_and_gives_its_export(samples):
    record = Record.from_name("sample", samples)
    [stored], [fresh] = read_configs(samples / "export.json"), export(record)
    assert status.summarise_sweep(record)["state"] == "finished"
    assert stored["params"].items() <= fresh["params"].items()
    assert (fresh["score"], fresh["confirmed"]) == (stored["score"], stored["confirmed"])
    assert record.load_case(0).digest == record.manifest.cases[0].digest
    for entry in record.confirmation.measured:
        assert len(record.get_curves(entry.keys[0][0])["error"]) == 2


def test_the_sweep_extends(samples):
    record = Record.from_name("sample", samples)
    before, series = record.list_trials(), [record.load_case(0)]
    longer = driver.create_manifest(record.manifest.spec.model_copy(update={"trials": 4}), series)
    with RecordWriter.open(record.directory, longer, series) as writer:
        driver.run_sweep(writer, InlineExecutor(series), Progress(is_quiet=True))
    assert record.list_trials()[:3] == before
    assert (len(record.list_trials()), record.state) == (4, "finished")


def test_the_export_replays(samples):
    [config] = read_configs(samples / "export.json")
    assert replay_export(config, samples) == config["score"]
    assert replay_export(config, samples, is_final=True) == pytest.approx(
        config["confirmed"]["estimate"]
    )


@pytest.mark.parametrize("model", ["cla", "lstm"])
def test_the_saved_model_goes_on(samples, model):
    rows = load_series(SyntheticDatasetSpec(series="logistic"), steps=120, horizon=1).rows[100:]
    with (samples / f"{model}.npz").open("rb") as file:
        forecasts = models.MODELS[model].load(file).trace(rows).forecasts
    tolerance = 1e-4 if model == "lstm" else 0  # XLA rounds differently on other CPUs.
    assert forecasts.tolist() == pytest.approx(read_forecasts(samples, model), rel=tolerance, abs=0)


def test_the_state_of_predict_goes_on(samples):
    [config] = read_configs(samples / "export.json")
    deployment = Deployment(config, state=samples / "state.npz")
    [piece] = deployment.advance(deployment.read(pd.read_csv(samples / "load.csv")[200:]))
    assert piece.forecast.tolist() == read_forecasts(samples, "state")


def test_a_newer_export_is_refused(samples):
    config = json.loads((samples / "export.json").read_text()) | {"format": 99}
    (samples / "export.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        cla.Predictor.from_config(samples / "export.json")


@pytest.fixture
def without_ray_or_mlflow(monkeypatch):
    """Makes `sweeps.run` evaluate in this process and skip the log to MLflow."""
    monkeypatch.setattr(api, "launch_sweep", functools.partial(_launch_inline, api.launch_sweep))


def _launch_inline(launch, *arguments, **options):
    return launch(*arguments, **options | {"workers": 0, "is_logged": False})


def read_continuation(samples, part, name):
    return json.loads((samples / "sequels.json").read_text())[part][name]


@pytest.mark.parametrize("name", format_1.MODELS)
def test_two_layers_and_every_decoder_go_on_also_once_saved_again(samples, name):
    model = cla.Predictor.load(samples / "models" / f"{name}.npz")
    model.save(samples / "again.npz")
    for item in (model, cla.Predictor.load(samples / "again.npz")):
        np.testing.assert_equal(
            format_1.continue_predictor(item), read_continuation(samples, "models", name)
        )


@pytest.mark.parametrize("model", format_1.STATES)
def test_the_state_of_every_other_model_goes_on(samples, model):
    config = json.loads((samples / "states" / f"{model}.json").read_text())
    deployment = Deployment(config, state=samples / "states" / f"{model}.npz")
    assert format_1.forecast_rows(
        deployment, format_1.LOAD[format_1.SEEN_ROW_COUNT :]
    ) == pytest.approx(
        read_continuation(samples, "states", model),
        rel=1e-4 if model == "lstm" else 0,
        abs=0,
        nan_ok=True,
    )


def test_a_checkpoint_of_the_trainable_goes_on(samples):
    series = load_series(SyntheticDatasetSpec(series="logistic"), steps=300, horizon=1)
    evaluation = Evaluation(EvaluationRequest("", "cla", {"horizon": 1}, 0, 1), series)
    evaluation.restore(io.BytesIO((samples / "checkpoint.npz").read_bytes()))
    evaluation.advance(150)
    assert evaluation.compute_result().score == 0.04321422932307763


@pytest.mark.parametrize("name", format_1.SWEEPS)
def test_the_same_command_extends_a_sweep_as_its_release_did(
    samples, name, capsys, request, monkeypatch
):
    request.getfixturevalue("shared_ray" if name == "defaults" else "without_ray_or_mlflow")
    directory = samples / "sweeps"
    old = Record.from_name(name, directory)
    [config] = read_configs(directory / f"{name}.json")
    assert config["params"].items() <= export(old)[0]["params"].items()
    assert replay_export(config, directory) == config["score"]
    first_keys = old.list_trials()[0].keys

    assert format_1.run_sweep(name, directory).verdict == old.verdict
    expected = read_continuation(samples, "sweeps", name)
    replay_decisions(monkeypatch, [(params, score is None) for params, score in expected["trials"]])
    extended = format_1.run_sweep(name, directory, extra_trial_count=2)
    assert format_1.summarise_result(extended) == expected
    assert extended.record.manifest.spec.lookahead is None
    assert "keeps its stored value for each key" in capsys.readouterr().err

    # A parameter that is added without `formerly` would change this key, and every other.
    spec = extended.record.manifest.spec
    tasks = build_requests(
        extended.record.manifest,
        spec.model,
        spec.build_config(spec.main, old.list_trials()[0].params),
        config["seeds"],
    )
    assert [[task.key for task in repeats] for repeats in tasks] == first_keys


def test_a_state_goes_on_under_a_fresh_export_of_its_sweep(samples):
    [config] = export(Record.from_name("sample", samples))
    deployment = Deployment(config, state=samples / "state.npz")
    rows = pd.read_csv(samples / "load.csv")[200:]
    assert format_1.forecast_rows(deployment, rows) == read_forecasts(samples, "state")


@pytest.fixture
def first(tmp_path):
    """A folder of format 1, whose parts are files of their own."""
    return (
        shutil.copytree(Path(format_1.__file__).parent / "1" / "sweeps", tmp_path / "sweeps")
        / "defaults"
    )


def test_reading_an_old_directory_writes_nothing(first):
    before = read_files(first)
    assert status.summarise_sweep(Record(first))["state"] == "finished"
    assert read_files(first) == before


def list_scores(verdict):
    """Its wording may change, and so may the risk of a comparison on its curve."""
    scores = [
        (model.name, model.score, [item.mae for item in model.datasets]) for model in verdict.models
    ]
    return scores, [(point.alpha, point.score) for point in verdict.alpha.overall.points]


@pytest.mark.parametrize("name", ["study.journal", "outcome.json"])
def test_an_old_directory_with_a_cut_file_claims_no_verdict_until_resumed(
    name, first, without_ray_or_mlflow
):
    verdict = Record(first).verdict
    (first / name).write_bytes((first / name).read_bytes()[:-50])
    assert (Record(first).state, Record(first).verdict) == ("interrupted", None)
    assert list_scores(format_1.run_sweep("defaults", first.parent).verdict) == list_scores(verdict)


def test_an_old_directory_without_its_manifest_is_refused(first):
    (first / "sweep.json").unlink()
    with pytest.raises(UserError, match=r"sweep\.json is missing"):
        format_1.run_sweep("defaults", first.parent)


def test_a_machines_fault_that_an_old_directory_kept_is_tried_again(first, without_ray_or_mlflow):
    old = Record(first)
    verdict, key = old.verdict, old.confirmation.measured[0].keys[0][0]
    failure = json.dumps({"failure": "MemoryError: "})
    execute_sql(first, "UPDATE evaluations SET result = ? WHERE key = ?", failure, key)
    assert list_scores(format_1.run_sweep("defaults", first.parent).verdict) == list_scores(verdict)
    assert isinstance(Record(first).get_result(key), Result)
