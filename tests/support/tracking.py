"""A finished sweep, MLflow stores and servers, as fixtures for the tracking tests."""

import collections
import contextlib
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from sweeps.record import Record
from sweeps.reporting import staleness
from tracking.runs.store import Store, silence_mlflow

MARKUP_NAME = "load (kW) <b>&![x](/x.png)"
SPEC = {
    "name": "demo",
    "datasets": ["sine", {"series": "logistic", "name": MARKUP_NAME}],
    "steps": 1200,
    "fixed": {"decoder": "regression"},
    "search": {"n_ar": {"low": 8, "high": 19}},
    "trials": 4,
    "seeds": 2,
    "compare": ["last_value", {"name": f"*{MARKUP_NAME}*", "model": "lookup"}],
    "confirm": {"finalists": 2, "selection_seeds": 2, "seeds": 2},
}

SINGLE_TRIAL = {"model": "autoregression", "trials": 1, "compare": [], "confirm": False}
"""Spec keys for the cheapest sweep whose winner depends on its history."""

__all__ = [
    "default_environment",
    "empty_database",
    "finished_sweep",
    "load_model",
    "read_snapshot",
    "record",
    "reference_snapshot",
    "runs_directory",
    "spec",
    "start_python",
    "synced_record",
    "wait_until",
]


class MlflowSnapshot:
    """The runs of one sweep in an MLflow store, as of this object's creation."""

    def __init__(self, record, uri=None, name=None):
        silence_mlflow()
        from mlflow import MlflowClient

        self.record = record
        self.client = MlflowClient(uri or Store.from_environment(record.directory.parent).uri)
        self.experiment = self.client.get_experiment_by_name(name or record.directory.name)
        self.all_runs = self.client.search_runs([self.experiment.experiment_id])
        [self.parent] = self.list_runs("sweep")

    def list_runs(self, kind):
        return [run for run in self.all_runs if run.data.tags.get("kind") == kind]

    def get_run(self, name):
        [run] = [run for run in self.all_runs if run.info.run_name == name]
        return run

    def get_leader_colours(self):
        leaders = (run for run in self.all_runs if "leader" in run.data.tags)
        return {run.info.run_name: run.data.tags["mlflow.runColor"] for run in leaders}

    def get_history(self, run, key):
        points = self.client.get_metric_history(run.info.run_id, key)
        return sorted((point.step, point.value) for point in points)

    def collect_checked_points(self):
        """Returns all points, asserting that no run or point is missing, duplicated or RUNNING."""
        names = collections.Counter(run.info.run_name for run in self.all_runs)
        assert set(names.values()) == {1}
        trials = {run.info.run_name for run in self.list_runs("trial")}
        assert trials == {f"trial {trial.number}" for trial in self.record.list_trials()}
        points_by_metric = {}
        for run in self.all_runs:
            assert run.info.status != "RUNNING"
            if run is not self.parent:
                assert run.data.tags["mlflow.parentRunId"] == self.parent.info.run_id
            for key in run.data.metrics:
                points = points_by_metric[run.info.run_name, key] = self.get_history(run, key)
                assert len(dict(points)) == len(points)
            points_by_metric.pop((run.info.run_name, "cpu_seconds"), None)  # It depends on timing.
        return points_by_metric


@pytest.fixture(autouse=True)
def default_environment(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("CLA_SWEEP_UPLOAD_ROWS", raising=False)


@pytest.fixture(scope="session")
def spec():
    return SPEC


@pytest.fixture(scope="session")
def read_snapshot():
    return MlflowSnapshot


@pytest.fixture(scope="session")
def finished_sweep(tmp_path_factory):
    return run_inline(SPEC, tmp_path_factory.mktemp("finished"))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """A migrated database that tests copy to avoid repeating MLflow's migrations."""
    directory = tmp_path_factory.mktemp("empty")
    Store(f"sqlite:///{directory}/mlflow.db", directory).create_client()
    return directory / "mlflow.db"


@pytest.fixture
def runs_directory(empty_database, tmp_path):
    """A directory for sweeps, with an empty database."""
    (directory := tmp_path / "runs").mkdir()
    shutil.copy(empty_database, directory)
    return directory


@pytest.fixture
def record(finished_sweep, runs_directory):
    """A finished sweep that is not yet logged to MLflow."""
    return Record(shutil.copytree(finished_sweep.directory, runs_directory / "demo"))


@pytest.fixture(scope="session")
def reference_snapshot(finished_sweep, empty_database, tmp_path_factory):
    """The snapshot of the same sweep after an uninterrupted sync. Tests must not modify it."""
    from sweeps.reporting.mirror import sync_sweep

    directory = tmp_path_factory.mktemp("synced")
    shutil.copy(empty_database, directory)
    record = Record(shutil.copytree(finished_sweep.directory, directory / "demo"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        sync_sweep(record)
        return MlflowSnapshot(record)


@pytest.fixture
def synced_record(reference_snapshot, tmp_path):
    """A copy of the synced sweep with its store, which a test may change."""
    return Record(
        shutil.copytree(reference_snapshot.record.directory.parent, tmp_path / "copy") / "demo"
    )


def write_current_report(record):
    """Stores a one-line report of the current revision, so that `ui` renders no figures."""
    for subdirectory in (staleness.ATTACHMENTS, staleness.REDACTED_ATTACHMENTS):
        (record.directory / subdirectory).mkdir(exist_ok=True)
        (record.directory / subdirectory / staleness.REPORT).write_text(
            staleness.compute_revision(record)
        )


def attach_file(record, name="notes.txt"):
    """Adds an artifact to the parent run, which changes the revision and so forces a full sync."""
    from sweeps.reporting.mirror import sync_sweep

    (record.directory / staleness.ATTACHMENTS).mkdir(exist_ok=True)
    (record.directory / staleness.ATTACHMENTS / name).write_text(name)
    sync_sweep(record)


def assert_tables_equal(actual, expected):
    """Compares a logged model's table exactly, except that it has NA in place of NaN."""
    assert len(expected)
    actual = actual.astype(dict.fromkeys(actual.select_dtypes("Float64"), float))
    pd.testing.assert_frame_equal(actual, expected.reset_index(drop=True), check_exact=True)


def write_load_file(path, row_count=240):
    """Writes an hourly series with a daily cycle to `path`, and returns the parsed file."""
    rng = np.random.default_rng(0)
    cycle = 9 * np.sin(np.arange(row_count) * np.pi / 12)
    values = (50 + cycle + rng.normal(size=row_count)).round(6)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=row_count, freq="h")})
    frame.assign(kw=values).to_csv(path, index=False)
    return pd.read_csv(path)


@pytest.fixture
def load_model(monkeypatch):
    """Loads a logged model into this process, where the kernels are already compiled."""
    silence_mlflow()
    import mlflow

    def load_logged_model(record, model_uri, **options):
        monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow prepends the model's code.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", Store.from_environment(record.directory.parent).uri)
            return mlflow.pyfunc.load_model(model_uri, **options)

    return load_logged_model


@pytest.fixture(scope="session")
def wait_until():
    def poll_condition(condition):
        deadline = time.monotonic() + 180
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    return poll_condition


@pytest.fixture
def start_python():
    with manage_processes() as start_python:
        yield start_python


@contextlib.contextmanager
def manage_processes():
    """Yields a function that starts Python as a user would, with no setting to silence MLflow."""
    processes = []

    def start_python(*arguments, **environment):
        silencing_prefixes = ("MLFLOW_", "_MLFLOW_", "PYTEST_", "DO_NOT_TRACK", "CI", "GITHUB_")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(silencing_prefixes)
        }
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

    try:
        yield start_python
    finally:
        for process in processes:
            with process:
                process.kill()
