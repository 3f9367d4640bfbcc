"""`status` during a run, `stop`, `delete` and the CPU hours of `--dry-run`."""

import io
import itertools
import json
import re
import subprocess
import sys

import pytest

from sweeps.api import run_inline
from sweeps.record import Record
from sweeps.reporting.mirror import sync_sweep
from tests.support.cli import invoke_command
from tests.support.cluster.faults import wait_until
from tests.support.records import read_files
from tests.support.tracking import MlflowSnapshot, default_environment  # noqa: F401

FUNCTION_SOURCE = """
import pathlib, time

def evaluate(config):
    pathlib.Path(f"started-{config['x']}").touch()
    is_last = all(pathlib.Path(f"started-{x}").exists() for x in (1, 2, 3))
    while is_last and pathlib.Path("blocked").exists():
        pathlib.Path("waiting").touch()
        time.sleep(0.05)
    return config["x"] ** 2
"""
SPEC = {"function": "f.py:evaluate", "search": {"x": [1, 2, 3]}, "sampler": "grid", "compare": []}


@pytest.fixture
def directory(tmp_path, monkeypatch):
    (tmp_path / "f.py").write_text(FUNCTION_SOURCE)
    (tmp_path / "square.yaml").write_text(json.dumps(SPEC))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def start_command(*arguments):
    # As under `nohup ... &`, SIGINT is ignored.
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-P", "-m", "sweeps"]
    return subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.usefixtures("without_mlflow")
def test_a_running_sweep_is_stopped_resumably_and_not_deleted(directory):
    (directory / "blocked").touch()
    with start_command("run", "square.yaml", "--workers", "0") as driver:
        try:
            wait_until((directory / "waiting").exists, driver)
            result = invoke_command(directory, "delete", "square", "--yes")
            assert result.returncode == 2
            assert "is running. First run: cla-sweep stop square" in result.stderr

            assert invoke_command(directory, "stop", "square").stderr == "square is stopped.\n"
            assert Record(directory / "cla-runs" / "square").state == "interrupted"
            assert driver.communicate(timeout=300)[1].endswith("The same command resumes.\n")
            assert driver.returncode == 130
        finally:
            driver.kill()
    assert invoke_command(directory, "stop", "square").stderr == "square is not running.\n"
    (directory / "blocked").unlink()
    assert run_inline("square.yaml", directory / "cla-runs").state == "finished"


@pytest.mark.usefixtures("without_mlflow")
def test_watch_follows_a_rivals_search_to_the_end(directory):
    rival = {"name": "wide", "search": {"x": [1, 2, 3]}}
    (directory / "square.yaml").write_text(
        json.dumps(SPEC | {"search": {"x": [0]}, "trials": 3, "compare": [rival]})
    )
    (directory / "blocked").touch()
    with start_command("run", "square.yaml", "--workers", "0") as driver:
        try:
            wait_until((directory / "waiting").exists, driver)
            watcher = start_command("status", "square", "--watch", "--json")
            summary = next(
                summary
                for summary in map(json.loads, itertools.islice(watcher.stdout, 30))
                if summary["eta_seconds"] and summary["rival_trials"]["wide"]["finished"] == 2
            )
            text = invoke_command(directory, "status", "square").stdout
        finally:
            (directory / "blocked").unlink()
        log = driver.communicate(timeout=300)[1]
    assert (summary["state"], summary["phase"]) == ("running", "rival_search")
    assert (summary["busy_workers"], summary["workers"]) == (1, 1)
    assert "Phase: rival search; wide 2 of 3 trials\n" in text
    assert re.search(r"\d:\d\d:\d\d elapsed, about \d:\d\d:\d\d left, 1 of 1 workers busy", text)
    assert re.search(r"wide: 3/3 trials, best 1; .* elapsed, about .* left", log)

    last_summary = json.loads(watcher.stdout.readlines()[-1])
    assert watcher.wait(300) == 0
    assert (last_summary["phase"], last_summary["eta_seconds"]) == ("finished", 0)
    assert last_summary["elapsed_seconds"] >= summary["elapsed_seconds"] > 0


def test_a_dry_run_estimates_cpu_hours_and_stores_nothing(directory, monkeypatch):
    (directory / "f.py").write_text(
        "import time\n\ndef evaluate(config):\n    time.sleep(0.72)\n    return config['x']\n"
    )
    arguments = ["run", "square.yaml", "--dry-run", "--set", "sampler=random"]
    arguments += ["--set", "search.x={low: 0.0, high: 1.0}", "--set", "trials=5000"]
    result = invoke_command(directory, *arguments)
    assert 1 <= float(re.search(r"About (\S+) CPU hours", result.stderr)[1]) < 2
    monkeypatch.setattr("sweeps.search.dry_run._TIMEOUT_SECONDS", 0.18)
    assert "More than 0.25 CPU hours" in invoke_command(directory, *arguments).stderr
    assert not (directory / "cla-runs").exists()


def test_delete_removes_only_the_sweep_and_its_mlflow_runs(directory, monkeypatch):
    runs_directory = directory / "cla-runs"
    deleted, kept = (run_inline("square.yaml", runs_directory, name=name) for name in ("a", "ab"))
    sync_sweep(deleted)
    sync_sweep(kept)
    (deleted.directory / "link").symlink_to(kept.directory)
    kept_files, kept_runs = read_files(kept.directory), MlflowSnapshot(kept).all_runs

    for answer in ("n\n", ""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        assert invoke_command(directory, "delete", "a").returncode == 1
    assert Record(deleted.directory).state == "finished"
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert invoke_command(directory, "delete", "a").returncode == 0

    assert not deleted.directory.exists()
    assert read_files(kept.directory) == kept_files
    snapshot = MlflowSnapshot(kept)
    assert len(snapshot.all_runs) == len(kept_runs)
    assert {experiment.name for experiment in snapshot.client.search_experiments()} == {
        "Default",
        "ab",
    }


def test_delete_refuses_what_is_not_a_sweep_directory(directory):
    runs_directory = directory / "cla-runs"
    record = run_inline("square.yaml", runs_directory)
    (runs_directory / "alias").symlink_to(record.directory)
    (runs_directory / "project").mkdir()
    (runs_directory / "project" / "sweep.json").write_text(json.dumps(SPEC))
    files = read_files(directory)
    for name in ("alias", "project", "..", ".", "", "squar"):
        assert invoke_command(directory, "delete", name, "--yes").returncode == 2, name
    assert read_files(directory) == files
