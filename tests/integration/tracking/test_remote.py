import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests

from sweeps.api import run_inline
from sweeps.errors import SweepError
from sweeps.reporting.mirror import delete_mirror, mirror_sweep, process, sync_sweep
from tests.support.cli import invoke_command
from tests.support.tracking import SINGLE_TRIAL, write_current_report
from tracking.runs.store import silence_mlflow

PASSWORD, TOKEN = "a-long-pa55-w0rd", "t0k3n-t0k3n"
IN_SQLITE = ("--backend-store-uri", "sqlite:///server.db")
SMALL_SPEC = {"datasets": ["sine"], "steps": 300, **SINGLE_TRIAL}
OLDEST_SERVER = Path(__file__).parents[3] / ".uv" / "oldest-mlflow" / "bin"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def run_server(
    directory, wait_until, *options, bin_directory=Path(sys.executable).parent, **variables
):
    """Runs a real `mlflow server`, which also stores the artifacts, and yields its port."""
    silence_mlflow()
    port = find_free_port()
    variables["PATH"] = f"{bin_directory}:{os.environ['PATH']}"
    with subprocess.Popen(
        [bin_directory / "mlflow", "server", "--port", str(port), "--workers", "1", *options],
        cwd=directory,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | variables,
        start_new_session=True,
    ) as server:

        def is_up():
            assert server.poll() is None
            with contextlib.suppress(requests.RequestException):
                return requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok

        try:
            wait_until(is_up)
            yield port
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory, empty_database):
    directory = tmp_path_factory.mktemp("server")
    shutil.copy(empty_database, directory / "server.db")
    return directory


@pytest.fixture(scope="module")
def server_port(server_directory, tmp_path_factory, wait_until):
    """A server with authentication, whose administrator is `me`."""
    (config := tmp_path_factory.mktemp("config") / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = me\nadmin_password = {PASSWORD}\n"
        "auth_cache_ttl_seconds = 600\n"  # Otherwise each request hashes the password.
    )
    settings = {"MLFLOW_AUTH_CONFIG_PATH": str(config), "MLFLOW_FLASK_SERVER_SECRET_KEY": "key"}
    options = [*IN_SQLITE, "--app-name", "basic-auth"]
    with run_server(server_directory, wait_until, *options, **settings) as port:
        yield port


@contextlib.contextmanager
def run_proxy(port, server_port, drops_response=lambda request: False):
    """Forwards `port` to `server_port`, discarding responses where `drops_response(request)`."""

    def forward_bytes(source, sink, is_muted, is_request):
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                if is_request and drops_response(data):
                    is_muted.set()
                if is_request or not is_muted.is_set():
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def accept_connections():
        with contextlib.suppress(OSError):
            while True:
                client_socket, server_socket = (
                    listener.accept()[0],
                    socket.create_connection(("127.0.0.1", server_port)),
                )
                is_muted = threading.Event()
                for arguments in (
                    (client_socket, server_socket, is_muted, True),
                    (server_socket, client_socket, is_muted, False),
                ):
                    threading.Thread(target=forward_bytes, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)


def test_an_absent_then_slow_server_catches_up_once(
    record,
    server_directory,
    server_port,
    read_snapshot,
    reference_snapshot,
    monkeypatch,
    wait_until,
):
    record.directory.with_name("mlflow.db").unlink()
    port = find_free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{PASSWORD}@127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3")
    monkeypatch.setattr(process, "SERVER_TIMEOUT_SECONDS", 180)
    messages, creations = [], []

    def is_third_creation(request):
        if b"/runs/create" not in request:
            return False
        creations.append(request)
        return len(creations) == 3

    with (
        contextlib.ExitStack() as exit_stack,
        mirror_sweep(record.directory, notify=messages.append),
    ):
        assert messages[0].startswith(f"Logging to MLflow at http://127.0.0.1:{port},")
        wait_until(lambda: messages[1:])
        assert f"http://127.0.0.1:{port} (Connection refused)" in messages[1]
        exit_stack.enter_context(run_proxy(port, server_port, is_third_creation))
        wait_until(lambda: "MLflow has caught up." in messages)
    assert messages[-1].startswith("The winner is the MLflow model models:/")

    snapshot = read_snapshot(record, f"http://me:{PASSWORD}@127.0.0.1:{server_port}")
    assert snapshot.collect_checked_points() == reference_snapshot.collect_checked_points()
    run = snapshot.get_run("trial 0").info
    assert run.artifact_uri.startswith("mlflow-artifacts:")
    assert len(pd.read_parquet(snapshot.client.download_artifacts(run.run_id, "curves.parquet")))
    assert not list(record.directory.parent.glob("mlflow*"))
    files = [*record.directory.rglob("*"), *server_directory.rglob("*")]
    written = [file.read_bytes() for file in files if file.is_file()]
    for text in [*written, repr([messages, snapshot.all_runs]).encode()]:
        assert PASSWORD.encode() not in text
        assert TOKEN.encode() not in text


def test_an_unresponsive_server_does_not_block_the_sweep(
    tmp_path, server_port, read_snapshot, monkeypatch
):
    record, port = run_inline(SMALL_SPEC, tmp_path, name="blocked"), find_free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "100000")
    for limit in ("SERVER_TIMEOUT_SECONDS", "_NOTICE_DELAY_SECONDS", "_STOP_TIMEOUT_SECONDS"):
        monkeypatch.setattr(process, limit, 1)
    messages = []
    with (
        run_proxy(port, server_port, lambda _: True),
        mirror_sweep(record.directory, notify=messages.append),
    ):
        pass
    assert "cla-sweep sync blocked" in messages[-1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{PASSWORD}@127.0.0.1:{server_port}")
    assert sync_sweep(record).startswith("models:/")
    assert read_snapshot(record).collect_checked_points()


def test_a_failed_sync_names_the_server_but_not_the_password(record, start_python):
    address = f"127.0.0.1:{find_free_port()}"
    command = ["-m", "sweeps", "sync", "--dir", record.directory.parent]
    sync_process = start_python(*command, MLFLOW_TRACKING_URI=f"http://me:{PASSWORD}@{address}")
    assert sync_process.communicate() == (
        "",
        f"cla-sweep: cannot log to MLflow at http://{address} (Connection refused)\n",
    )
    assert sync_process.returncode == 1


@pytest.mark.skipif(not OLDEST_SERVER.exists(), reason=".ci/run installs it")
def test_the_oldest_server_with_a_file_store_receives_every_run(
    record, reference_snapshot, read_snapshot, tmp_path, wait_until, monkeypatch
):
    with run_server(tmp_path, wait_until, bin_directory=OLDEST_SERVER) as port:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        model_uri = sync_sweep(record)
        snapshot = read_snapshot(record)
        for expected in reference_snapshot.all_runs:
            run = snapshot.get_run(expected.info.run_name)
            metrics = {k.replace("score.", "score/"): v for k, v in run.data.metrics.items()}
            assert (metrics, run.data.params) == (expected.data.metrics, expected.data.params)
            assert run.info.status == expected.info.status
        assert "python_function" in mlflow.models.Model.load(model_uri).flavors


def test_a_server_with_authentication(runs_directory, server_port, read_snapshot, monkeypatch):
    record = run_inline(SMALL_SPEC, runs_directory, name="taken")
    sync_sweep(record)
    reference_snapshot = read_snapshot(record)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{server_port}")
    with pytest.raises(SweepError, match="denied; set MLFLOW_TRACKING_USERNAME"):
        sync_sweep(record)

    # The name belongs to an experiment that the user may not read.
    for path, body in [
        ("users/create", {"username": "user", "password": PASSWORD}),
        ("experiments/create", {"name": "taken"}),
    ]:
        url = f"{uri}/api/2.0/mlflow/{path}"
        requests.post(url, json=body, auth=("me", PASSWORD), timeout=60).raise_for_status()
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "user")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    model_uri = sync_sweep(record)
    assert model_uri.startswith("models:/")
    assert sync_sweep(record) == model_uri
    snapshot = read_snapshot(record, name=f"taken ({record.manifest.id[:8]})")
    assert snapshot.parent.data.metrics == reference_snapshot.parent.data.metrics
    assert len(snapshot.all_runs) == len(reference_snapshot.all_runs)

    write_current_report(record)
    result = invoke_command(runs_directory, "ui", "--dir", ".")
    experiment_url = f"{uri}/#/experiments/{snapshot.experiment.experiment_id}"
    assert result.stdout.startswith(f"{experiment_url}/runs?viewStateShareKey=comparison&")
    assert f"Verdict: {experiment_url}/runs/{snapshot.parent.info.run_id}?" in result.stderr
    assert f"{experiment_url}?searchFilter=tags.leader" in result.stderr

    delete_mirror(record)
    assert (
        snapshot.client.get_experiment(snapshot.experiment.experiment_id).lifecycle_stage
        == "deleted"
    )


@pytest.mark.parametrize(
    ("uri", "expected_message"),
    [
        (f"postgresql://me:{PASSWORD}@127.0.0.1:1/runs", "needs the Python package psycopg"),
        ("./mlruns", "no longer writes to a plain directory; unset"),
    ],
)
def test_an_unusable_store_error_has_a_cause_and_a_remedy(
    uri, expected_message, record, monkeypatch
):
    monkeypatch.chdir(record.directory.parent)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(SweepError, match=expected_message) as error_info:
        sync_sweep(record)
    assert PASSWORD not in str(error_info.value)
