"""The manual's function sweep runs as it is written, on Ray and with MLflow."""

import json
import re
import runpy
import shlex

import pytest

import sweeps
from tests.support.cli import invoke_command
from tests.support.paths import CHECKOUT
from tracking.runs.store import Store

SCRIPT, SPEC, COMMANDS, _ = re.findall(
    r"```\w+\n(.*?)```", (CHECKOUT / "docs" / "functions.md").read_text(), re.DOTALL
)


def test_the_script_on_ray_and_the_spec_without_it_agree(tmp_path, shared_ray, monkeypatch, capsys):
    assert len(SCRIPT.splitlines()) < 20
    (tmp_path / "script").mkdir()
    monkeypatch.chdir(tmp_path / "script")
    (script := tmp_path / "script" / "tune.py").write_text(SCRIPT)
    runpy.run_path(str(script), run_name="__main__")
    assert "higher is better" in capsys.readouterr().out
    result = sweeps.load("svm")
    assert 0.95 < result.verdict.winner.score.estimate < 1

    client = Store.from_environment(tmp_path / "script" / "cla-runs").create_client()
    experiment = client.get_experiment_by_name("svm")
    runs = client.search_runs([experiment.experiment_id], "tags.kind = 'trial'")
    trials = result.record.list_trials()
    assert len(runs) == len(trials) == 20
    for run in runs:
        trial = trials[int(run.data.tags["trial"])]
        assert ("gamma" in run.data.params) == (run.data.params["kernel"] == "rbf")
        assert run.data.metrics.get("score") == pytest.approx(trial.score)

    (tmp_path / "train.py").write_text(SCRIPT.partition("search = ")[0])
    (tmp_path / "svm.yaml").write_text(SPEC)
    run, *others = (shlex.split(line)[1:] for line in COMMANDS.splitlines())
    for arguments in [[*run, "--workers", "0"], *others, ["report", "svm", "-o", "svm.html"]]:
        completed = invoke_command(tmp_path, *arguments)
        assert completed.returncode == 0, completed.stderr
    export = json.loads((tmp_path / "best.json").read_text())
    assert (export["params"], export["score"]) == (result.best["params"], result.best["score"])
    assert "By case" in (tmp_path / "svm.html").read_text()
