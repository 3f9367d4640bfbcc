import collections
import os
import shutil
import subprocess
import sys
import time

import pytest

from sweeps.api import run_inline
from sweeps.record import Record
from tracking.runs.store import Store, silence_mlflow

ODD_NAME = "load (kW) <b>&![x](/x.png)"
SPEC = {
    "name": "demo",
    "datasets": ["sine", {"series": "logistic", "name": ODD_NAME}],
    "steps": 1200,
    "fixed": {"decoder": "regression"},
    "search": {"n_ar": {"low": 8, "high": 19}},
    "trials": 4,
    "seeds": 2,
    "compare": ["last_value", {"name": f"*{ODD_NAME}*", "model": "lookup"}],
    "confirm": {"finalists": 2, "selection_seeds": 2, "seeds": 2},
}


class View:
    """What a store holds of one sweep."""

    def __init__(self, record, uri=None):
        silence_mlflow()
        from mlflow import MlflowClient

        self.record = record
        self.client = MlflowClient(uri or Store.of(record.folder.parent).uri)
        self.experiment = self.client.get_experiment_by_name(record.folder.name)
        self.all = self.client.search_runs([self.experiment.experiment_id])
        [self.parent] = self.runs("sweep")

    def runs(self, kind):
        return [run for run in self.all if run.data.tags.get("kind") == kind]

    def run(self, name):
        [run] = [run for run in self.all if run.info.run_name == name]
        return run

    def history(self, run, key):
        points = self.client.get_metric_history(run.info.run_id, key)
        return sorted((point.step, point.value) for point in points)

    def contents(self):
        """Checks that nothing is missing, doubled or RUNNING, and returns every point."""
        names = collections.Counter(run.info.run_name for run in self.all)
        assert set(names.values()) == {1}
        trials = {run.info.run_name for run in self.runs("trial")}
        assert trials == {f"trial {trial.number}" for trial in self.record.trials()}
        contents = {}
        for run in self.all:
            assert run.info.status != "RUNNING"
            if run is not self.parent:
                assert run.data.tags["mlflow.parentRunId"] == self.parent.info.run_id
            for key in run.data.metrics:
                points = contents[run.info.run_name, key] = self.history(run, key)
                assert len(dict(points)) == len(points)
        return contents


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def spec():
    return SPEC


@pytest.fixture(scope="session")
def view():
    return View


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    return run_inline(SPEC, tmp_path_factory.mktemp("finished"))


@pytest.fixture
def record(_finished, tmp_path):
    """A finished sweep that MLflow has not seen."""
    return Record(shutil.copytree(_finished.folder, tmp_path / "runs" / "demo"))


@pytest.fixture(scope="session")
def synced(_finished, tmp_path_factory):
    """The view of the same sweep, written undisturbed; not to be changed."""
    from sweeps.views.mirror import sync

    record = Record(shutil.copytree(_finished.folder, tmp_path_factory.mktemp("synced") / "demo"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        sync(record)
        return View(record)


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 180
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    return wait


@pytest.fixture
def start():
    """Starts Python as a user would: with nothing that tells MLflow to keep quiet."""
    processes = []

    def start(*arguments, **environment):
        hushing = ("MLFLOW_", "_MLFLOW_", "PYTEST_", "DO_NOT_TRACK", "CI", "GITHUB_")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(hushing)}
        processes.append(
            subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env=inherited | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
