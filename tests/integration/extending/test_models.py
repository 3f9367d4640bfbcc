"""Users' own models, from the spec to the export."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cla
import sweeps
from sweeps import models
from sweeps.api import run_inline
from sweeps.models.user.declaration import capture_model
from sweeps.predict import Deployment
from sweeps.record import Record
from sweeps.reporting.mirror import sync_sweep
from sweeps.usercode.objects import describe_by_value
from tests.support.cli import invoke_command, run_command
from tests.support.kernels import share_kernels
from tracking.runs.store import Store


@pytest.mark.usefixtures("without_mlflow")
def test_the_manuals_sweep_runs_on_ray_as_in_one_process_and_its_export_asks_first(
    work_directory, read_results
):
    process = run_command(work_directory, "run", "esn.yaml")
    assert process.returncode == 0, process.stderr
    assert "verify best.json --model esn.py:ESN" in process.stderr
    assert (
        invoke_command(
            work_directory, "run", "esn.yaml", "--workers", "0", "--dir", "here"
        ).returncode
        == 0
    )
    record = Record(work_directory / "cla-runs" / "esn")
    assert read_results(record) == read_results(Record(work_directory / "here" / "esn"))
    scores = {model.name: model.score.estimate for model in record.verdict.models}
    assert max(scores["winner"], scores["Neighbours"]) < 0.2

    invoke_command(work_directory, "export", "esn", "-o", "best.json")
    (work_directory / "new.csv").write_text("x\n" + "0.4\n0.8\n0.5\n" * 20)
    (work_directory / "trusted.py").write_text((work_directory / "esn.py").read_text())
    (work_directory / "esn.py").write_text("open('ran', 'w')")
    for arguments in (["verify", "best.json"], ["predict", "best.json", "new.csv"]):
        refused = invoke_command(work_directory, *arguments)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert "--model esn.py:ESN" in refused.stderr
        assert (
            invoke_command(work_directory, *arguments, "--model", "trusted.py:ESN").returncode == 0
        )
    assert not (work_directory / "ran").exists()


def test_looking_at_a_sweep_runs_none_of_its_code(smooth, work_directory):
    (work_directory / "rates.py").write_text("SCALE = 1\nopen('ran', 'w').close()\n")
    run_inline(smooth, work_directory / "cla-runs")
    (work_directory / "ran").unlink()
    for command in ("status", "trials", "curves", "export", "report"):
        assert run_command(work_directory, command, "smooth").returncode == 0
    assert not (work_directory / "ran").exists()


SCRIPT = """
import sys, sweeps
FACTOR = {factor}
def scale(value): return FACTOR * value
class Scaled:
    def __init__(self, *, shift: float = 0): self.shift = shift
    def step(self, value): return scale(value) + self.shift
spec = dict(datasets=["sine"], steps=200, model=Scaled, search=dict(shift=[0, 0.1]), confirm=False)
print(sweeps.run(spec, quiet=True, workers=int(sys.argv[1])).best["score"])
"""


@pytest.mark.usefixtures("without_mlflow")
def test_a_scripts_class_reaches_ray_resumes_and_is_refused_once_edited(tmp_path):
    def run(text, workers):
        (tmp_path / "script.py").write_text(text)
        arguments = [sys.executable, "script.py", workers]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    assert run(SCRIPT.format(factor=1), "2").stdout == "1.0\n"
    assert run("# Moved down.\n" + SCRIPT.format(factor=1), "0").stdout == "1.0\n"
    assert "the code of __main__:Scaled has changed" in run(SCRIPT.format(factor=2), "0").stderr


def test_reading_a_classs_annotations_is_no_edit():
    class Level:
        level: float = 0

    before = describe_by_value(Level)
    assert Level.__annotations__ == {"level": float}
    assert describe_by_value(Level) == before


def test_annotations_give_types_even_beside_one_that_is_not_imported(tmp_path):
    (tmp_path / "lazy.py").write_text(
        "class Lazy:\n"
        "    def __init__(self, calibration: Calibration, a: int | None, b: 'float', c=True): ...\n"
        "    def step(self, value): ...\n"
    )
    keywords = capture_model("lazy.py:Lazy", tmp_path)[1].declared["keywords"]
    assert [keywords[name]["type"] for name in "abc"] == ["integer", "number", "boolean"]


def test_a_model_in_a_package_is_the_same_as_in_a_file(smooth, work_directory, sweep):
    (package := work_directory / "lab").mkdir()
    (package / "__init__.py").touch()
    (package / "rates.py").write_text((work_directory / "rates.py").read_text())
    text = (work_directory / "smooth.py").read_text()
    (package / "smooth.py").write_text(text.replace("from rates", "from .rates"))
    file_record, other = sweep(smooth), sweep(smooth, "other", model="lab.smooth:Smooth")
    assert [t.score for t in file_record.list_trials()] == [t.score for t in other.list_trials()]


def test_an_edit_of_an_imported_file_is_never_answered_from_the_cache(
    smooth, work_directory, sweep
):
    before = sweep(smooth)
    (work_directory / "rates.py").write_text("SCALE = 0.5\n")
    with pytest.raises(sweeps.UserError, match=r"the code of smooth\.py:Smooth has changed"):
        sweep(smooth)
    after = sweep(smooth, name="edited")
    assert before.list_trials()[0].params == after.list_trials()[0].params
    assert before.list_trials()[0].score < after.list_trials()[0].score


def test_an_error_fails_its_trial_with_the_users_part_of_the_traceback(smooth, sweep):
    record = sweep(smooth, fixed={"fails_above": 0.5})
    for trial in record.list_trials():
        assert (trial.state == "failed") == (trial.params["rate"] > 0.5)
    failure = next(trial.failure for trial in record.list_trials() if trial.failure)
    assert failure.startswith("sine: KeyError: 'too fast'\nTraceback")
    assert 'raise KeyError("too fast")' in failure
    assert failure.count("File ") == 1
    assert record.verdict.winner.score


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fixed": {"rat": 1}}, "unknown Smooth parameter 'rat'; did you mean 'rate'"),
        ({"fixed": {"rate": "fast"}}, "rate is 'fast'"),
        ({"horizon": 2}, "takes no keyword `horizon`"),
        ({"model": "absent.py:Smooth"}, "there is no file"),
        ({"model": "absent.module:Smooth"}, "there is no module"),
        ({"model": "smooth.py:Rough"}, "cannot load smooth.py:Rough"),
        ({"model": "broken.py:Model"}, "No module named 'absent'"),
        ({"model": "losses.py:pinball"}, "must be a class"),
        ({"objective": "smooth.py:Smooth"}, "is no loss"),
        ({"limits": {"synapses": 5}}, "the known ones are: bytes"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(keys, message, smooth, work_directory):
    (work_directory / "broken.py").write_text("import absent\n")
    with pytest.raises(sweeps.UserError, match=message):
        sweeps.run(smooth | keys)
    assert not (work_directory / "cla-runs").exists()


def test_the_mlflow_model_carries_the_users_code(smooth, work_directory):
    record = run_inline(smooth, work_directory / "runs")
    uri, [config] = sync_sweep(record), [sweeps.load("smooth", dir="runs").export()]
    with pytest.raises(sweeps.UserError, match="not run unasked"):
        Deployment(config)
    (work_directory / "smooth.py").unlink()
    share_kernels(work_directory / "runs")
    script = (
        "import sys, mlflow, pandas as pd; mlflow.set_tracking_uri(sys.argv[1]);"
        "print(mlflow.pyfunc.load_model(sys.argv[2]).predict(pd.DataFrame({'x': [1.0] * 30}),"
        "params={'cold_start': True}).forecast.tolist())"
    )
    arguments = [
        sys.executable,
        "-c",
        script,
        Store.from_environment(work_directory / "runs").uri,
        uri,
    ]
    forecasts = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
    assert forecasts[0] == config["params"]["rate"]


def test_linear_is_the_clas_linear_part_and_the_verdict_says_what_cells_add(tmp_path):
    steps = np.arange(900)
    values = 9 + np.sin(steps * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, 900)
    rows, calibration = cla.Rows(values), cla.Calibration.fit(cla.Rows(values[:300]))
    disabled_cells = {"decoder": "regression", "linear_part": True, "regression_rate": 0}
    alone, within = (
        models.MODELS[name].build(params | {"linear_ridge": 3}, seed=0, calibration=calibration)
        for name, params in [("linear", {}), ("cla", disabled_cells)]
    )
    np.testing.assert_array_equal(alone.trace(rows).forecasts, within.trace(rows).forecasts)

    pd.DataFrame({"kw": values}).to_csv(tmp_path / "load.csv", index=False)
    keys = {"search": {"linear_ridge": [3, 30]}, "compare": [], "confirm": {"seeds": 2}}
    record = run_inline(tmp_path / "load.csv", tmp_path, **keys)
    entries = {entry.name: entry.params for entry in record.confirmation.measured}
    assert entries["linear"]["linear_ridge"] == entries["winner"]["linear_ridge"]
    assert any(
        sentence.startswith("Adding the CLA's cells") for sentence in record.verdict.sentences
    )
