"""`cla-sweep report` as a user runs it, on a real sweep and a real MLflow store."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.api import run_inline
from sweeps.cli.outputs import write_directory
from sweeps.errors import UserError
from sweeps.record import Record
from sweeps.reporting.mirror import sync_sweep

SPEC = {
    "name": "demo",
    "datasets": ["sine"],
    "steps": 1000,
    "search": {"update_method": ["conventional", "B"]},
    "sampler": "grid",
    "seeds": 1,
    "compare": ["last_value"],
    "confirm": {"seeds": 2, "selection_seeds": 1},
}


@pytest.fixture
def record(tmp_path):
    return run_inline(SPEC, tmp_path / "runs")


def run_report(record, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "sweeps", "report", *arguments, "--dir", record.directory.parent],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_the_page_and_its_figures_are_logged_to_the_parent_run(record):
    result = run_report(
        record, "demo", "--figures", figure_directory := record.directory.parent / "figures"
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert {"error.svg", "error.pdf", "table_1_all_models.csv", "table_1_all_models.tex"} <= {
        path.name for path in figure_directory.iterdir()
    }
    assert 'width="252pt"' in (figure_directory / "error.svg").read_text()
    page = Path(result.stdout.strip())
    [logged] = (record.directory.parent / "mlflow.artifacts").rglob("report.html")
    assert logged.read_bytes() == page.read_bytes()
    figures = {path.name for path in logged.parent.glob("*.png")}
    assert {"error.png", "transitions.png", "forecasts.png", "history.png"} <= figures

    run_inline(SPEC | {"compare": ["lookup"]}, record.directory.parent)
    sync_sweep(Record(record.directory))
    assert all("This report is out of date" in path.read_text() for path in (page, logged))


def test_the_page_is_written_when_mlflow_is_unreachable(record, tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        result = run_report(
            record, "demo", "-o", tmp_path / "out.html", MLFLOW_TRACKING_URI=address
        )
    assert result.returncode == 0
    assert result.stderr.startswith("Not logged to MLflow")
    assert "Traceback" not in result.stderr
    assert "<h2>Verdict</h2>" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_an_unknown_sweep_is_refused(record):
    result = run_report(record, "demi")
    assert result.returncode == 2
    assert "demo" in result.stderr


def test_figures_replace_only_their_own_earlier_files(tmp_path):
    (tmp_path / "mine.pdf").write_text("mine")
    for content in (b"old", b"new"):
        write_directory(tmp_path, {"error.pdf": content})
    with pytest.raises(UserError, match=r"mine\.pdf"):
        write_directory(tmp_path, {"error.pdf": b"newer", "mine.pdf": b""})
    assert [(tmp_path / name).read_text() for name in ("error.pdf", "mine.pdf")] == ["new", "mine"]
