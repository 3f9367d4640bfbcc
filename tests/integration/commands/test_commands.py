"""The commands of the CLI, on real Ray and MLflow."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cla
import sweeps
from tests.support.cli import invoke_command, run_command
from tests.support.records import read_files

SPEC = """
datasets: [logistic, {series: sine, name: "[bold]wave"}]
steps: 1000
fixed: {second_layer_start: 300}
trials: 14
seeds: 2
confirm: {seeds: 3, selection_seeds: 2}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("commands")
    (directory / "demo.yaml").write_text(SPEC)
    (directory / "load.csv").write_text("kw\n1\n2\n")
    process = run_command(directory, "run", "demo.yaml", "--workers", "2")
    assert process.returncode == 0, process.stderr
    return directory, process


def test_run_prints_the_winner_its_rivals_and_the_next_commands(finished):
    _, process = finished
    for expected in ("Winner: trial", "paper", "last_value", "95% interval"):
        assert expected in process.stdout
    assert "cla-sweep ui demo" in process.stderr
    assert "[bold]wave" in process.stderr
    for log_marker in ("INFO", "WARNING", "Warning", "Traceback", "pid="):
        assert log_marker not in process.stdout + process.stderr


def test_status_trials_and_export_agree(finished):
    directory, _ = finished
    status = json.loads(invoke_command(directory, "status", "demo", "--json").stdout)
    trials = json.loads(invoke_command(directory, "trials", "demo", "--json").stdout)
    rows = list(csv.DictReader(invoke_command(directory, "trials", "demo").stdout.splitlines()))
    config = json.loads(invoke_command(directory, "export", "demo").stdout)
    best = status["best"]
    assert (status["state"], sum(status["trials"].values())) == ("finished", 14)
    assert [trial["number"] for trial in trials] == list(range(14))
    trial = trials[best["number"]]
    changed = [name for name, value in best["params"].items() if trial["params"][name] != value]
    assert changed == best["adjusted"] == config["adjusted"]
    assert best["score"] == config["score"]
    assert (trial["score"] == best["score"]) == (not changed)
    assert float(rows[best["number"]]["score"]) == trial["score"]
    assert best["params"].items() <= config["params"].items()
    assert best["confirmed"].items() <= config["confirmed"].items()
    assert "demo" in invoke_command(directory, "status").stdout


def test_status_prints_on_a_terminal_that_has_only_ascii(finished, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"\u03b1" in run_command(finished[0], "status", "demo").stdout


@pytest.mark.parametrize("options", [[], ["--top", "2"], ["--dataset", "logistic"]])
def test_an_export_replays_without_ray(finished, options):
    directory, _ = finished
    invoke_command(directory, "export", "demo", "-o", "best.json", *options)
    script = (
        "import sys; sys.modules['ray'] = None; from sweeps.cli import main;"
        "sys.argv[1:] = ['verify', 'best.json', '--confirmed']; main()"
    )
    replayed = subprocess.run([sys.executable, "-c", script], cwd=directory, capture_output=True)
    assert replayed.returncode == 0, replayed.stderr
    assert b"as recorded" in replayed.stdout
    assert np.isfinite(cla.Predictor.from_config(directory / "best.json").step(0.4))


def test_an_edited_export_does_not_verify(finished):
    directory, _ = finished
    config = json.loads(invoke_command(directory, "export", "demo").stdout)
    config["params"]["classifier_rate"] = 0.5
    (directory / "edited.json").write_text(json.dumps(config))
    replayed = invoke_command(directory, "verify", "edited.json")
    assert replayed.returncode == 1
    assert "is recorded" in replayed.stderr


@pytest.mark.usefixtures("without_mlflow")
def test_python_on_one_worker_finds_what_the_command_found_on_two(finished, tmp_path, shared_ray):
    directory, _ = finished
    result = sweeps.run(directory / "demo.yaml", dir=tmp_path, workers=1, quiet=True)
    assert (
        result.best
        == json.loads(invoke_command(directory, "status", "demo", "--json").stdout)["best"]
    )
    table = io.StringIO(invoke_command(directory, "trials", "demo").stdout)
    printed = pd.read_csv(table, dtype=str, keep_default_na=False)
    assert (printed.pop("cpu_seconds").astype(float) > 0).all()
    assert result.trials.drop(columns="cpu_seconds").to_csv(index=False) == printed.to_csv(
        index=False
    )


@pytest.mark.usefixtures("without_mlflow")
def test_a_data_frame_is_swept_and_replayed_from_the_sweeps_copy(tmp_path, shared_ray):
    times = pd.date_range("2024-01-01", periods=400, freq="h")
    frame = pd.DataFrame({"at": times, "kw": times.hour % 7 + np.arange(400) / 50, "volts": 230.5})
    result = sweeps.run(frame, column="kw", trials=3, confirm=False, dir=tmp_path / "cla-runs")
    (tmp_path / "best.json").write_text(json.dumps(result.export()))
    assert invoke_command(tmp_path, "verify", "best.json").returncode == 0
    assert "columns_only" in repr(result)


def test_a_dry_run_prints_a_spec_that_resolves_to_itself(tmp_path):
    options = ("--dry-run", "--address", "slurm")  # With an address, no evaluation is timed.
    first = invoke_command(tmp_path, "run", "benchmark", *options, "--set", "steps=20000").stdout
    (tmp_path / "again.yaml").write_text(first)
    assert invoke_command(tmp_path, "run", "again.yaml", *options).stdout == first
    assert "100 trials, at most 600 evaluations and 12,000,000 steps" in first
    assert not (tmp_path / "cla-runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quickstrat"], "did you mean 'quickstart'"),
        (["run", "absent.csv"], "there is no file absent.csv"),
        (["run", "demo.yaml", "--set", "trials"], "KEY=VALUE"),
        (["run", "demo.yaml", "--set", "seeds=3"], "seeds was 2 and is now 3"),
        (["status", "dmeo"], "did you mean 'demo'"),
        (["export", "demo", "--dataset", "logisitc"], "did you mean 'logistic'"),
        (["export", "demo", "-o", "absent/best.json"], "absent/best.json must be a file in a"),
        (["report", "demo", "-o", "absent/page.html"], "existing, writable directory"),
        (["export", "demo", "-o", "demo.yaml"], "does not hold an export"),
        (["export", "demo", "-o", "load.csv"], "does not hold an export"),
        (["report", "demo", "-o", "load.csv"], "does not hold a report"),
        (["export", "demo", "-o", "cla-runs/demo/sweep.json"], "does not hold an export"),
        (["report", "demo", "-o", "x.pdf"], "must end in .html"),
        (["run", "demo.yaml", "--set", "trials=60", "--address", "127.0.0.1:1"], "no Ray cluster"),
        (["run", "demo.yaml", "--name", "new", "--address", "127.0.0.1:1"], "no Ray cluster"),
        (["verify", "demo.yaml"], "not an exported config"),
    ],
)
def test_invalid_input_exits_2_with_one_message_and_changes_nothing(finished, arguments, message):
    before = read_files(finished[0]), sorted(finished[0].rglob("*"))
    run = run_command if "--address" in arguments else invoke_command  # Joining initializes Ray.
    process = run(finished[0], *arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr.splitlines()[-1]
    assert "Traceback" not in process.stderr
    assert (read_files(finished[0]), sorted(finished[0].rglob("*"))) == before


@pytest.mark.parametrize(("command", "name"), [("export", "out.json"), ("report", "out.html")])
def test_an_output_that_does_not_fit_leaves_the_old_one(finished, command, name, tmp_path):
    arguments = finished[0], command, "demo", "-o", tmp_path / name
    assert invoke_command(*arguments).returncode == 0
    before = read_files(tmp_path)
    failed = run_command(*arguments, under=["prlimit", "--fsize=1000"])
    assert failed.returncode == 1
    assert failed.stderr == f"cla-sweep: cannot write {tmp_path / name}: File too large\n"
    assert read_files(tmp_path) == before


def test_one_damaged_sweep_hides_no_other(finished, tmp_path):
    for name in ("bad", "good"):
        shutil.copytree(finished[0] / "cla-runs" / "demo", tmp_path / "cla-runs" / name)
    (tmp_path / "cla-runs/bad/evaluations.db").write_text("garbage" * 1000)
    listed = invoke_command(tmp_path, "status")
    assert re.search(r"bad +unreadable\ngood +finished", listed.stdout)
    assert "bad/evaluations.db is damaged" in listed.stderr
    synced = invoke_command(tmp_path, "sync")
    assert (synced.returncode, synced.stdout[:14]) == (2, "good: models:/")
    assert "bad/evaluations.db is damaged" in synced.stderr


def test_validating_a_spec_loads_no_heavy_library():
    script = (
        "import sys, sweeps.cli, sweeps.api; sweeps.api.load_spec('benchmark');"
        "heavy = {'ray', 'optuna', 'mlflow', 'keras', 'numba', 'pandas', 'scipy'};"
        "print(*heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
