"""What the commands' outputs replace or append to, and who can read them."""

import contextlib
import errno
import io
import json
import math
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sweeps
from cla.io.formats import FORMAT
from sweeps.api import run_inline
from sweeps.cli import outputs
from sweeps.record import Record
from sweeps.submission import transfer
from tests.support.cli import invoke_command

FORMAT_2_SAMPLES = Path(__file__).parents[2] / "formats" / "2"
VALUES = [10 + math.sin(index / 3) + index * 7 % 5 / 10 for index in range(500)]
SPEC = {"name": "load", "model": "lookup", "search": {}, "compare": [], "confirm": False}
RELEASED_REPORT_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
{revision}<link rel="icon" href="data:,">
<title>load · cla-sweep report</title>
<style>
"""


@pytest.fixture(autouse=True)
def _isolate_commands(monkeypatch):
    monkeypatch.setattr("sweeps.reporting.report.log_report", lambda *args, **kwargs: None)
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def write_data(directory, mode=0o644):
    path = directory / "load.csv"
    path.write_text("\n".join(["kw", *map(str, VALUES), ""]))
    path.chmod(mode)
    return path


def run_sweep(directory, *datasets):
    return run_inline(SPEC | {"datasets": [*map(str, datasets)]}, directory / "cla-runs")


def get_modes(*paths):
    """Returns the distinct modes of these paths and all below them, without the execute bits."""
    descendants = [child for path in paths for child in path.rglob("*")]
    return {stat.S_IMODE(path.stat().st_mode) & 0o666 for path in (*paths, *descendants)}


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_outputs_have_the_permissions_of_the_data_and_replace_themselves(
    tmp_path, monkeypatch, mode
):
    monkeypatch.setattr(
        "sweeps.reporting.report.list_files", lambda page: [("error.svg", b"<svg/>")]
    )
    record = run_sweep(tmp_path, write_data(tmp_path, mode))
    commands = {
        "best.json": ("export", "load"),
        "curves.csv": ("curves", "load"),
        "page.html": ("report", "load", "--figures", "figures"),
        "forecasts.csv": ("predict", "best.json", "load.csv"),
        "alarms.csv": ("detect", "load.csv"),
    }
    kinds = [outputs.EXPORT, outputs.CURVES, outputs.REPORT, outputs.FORECASTS, outputs.ALARMS]
    for (name, command), kind in zip(commands.items(), kinds, strict=True):
        result = invoke_command(tmp_path, *command, "-o", name)
        assert result.returncode == 0, result.stderr
        assert get_modes(tmp_path / name) == {mode}, name
        outputs.check_output(tmp_path / name, kind, {})
    assert get_modes(record.directory, *tmp_path.glob("figures/*")) == {mode}


def test_one_private_input_restricts_an_existing_sweep(tmp_path):
    public = write_data(tmp_path)
    (tmp_path / "home").mkdir()
    hidden = write_data(tmp_path / "home").rename(tmp_path / "home" / "other.csv")
    assert get_modes(run_sweep(tmp_path, public, hidden).directory) == {0o644}
    hidden.parent.chmod(0o700)
    assert get_modes(run_sweep(tmp_path, public, hidden).directory) == {0o600}


def test_globbed_and_in_memory_data_give_private_sweeps(tmp_path):
    write_data(tmp_path, 0o600)
    assert get_modes(run_sweep(tmp_path, tmp_path / "*.csv").directory) == {0o600}
    spec = SPEC | {"name": "memory", "datasets": [np.array(VALUES)]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "sweeps.reporting.mirror.mirror_sweep", lambda *a, **k: contextlib.nullcontext()
        )
        record = sweeps.run(spec, dir=tmp_path, workers=0, quiet=True).record
    assert get_modes(record.directory) == {0o600}


@pytest.mark.parametrize(("sources", "expected_mode"), [([], 0o644), ([None], 0o600)])
def test_transferred_sweep_is_private_unless_its_source_was_public(
    tmp_path, sources, expected_mode
):
    record = run_sweep(tmp_path, data := write_data(tmp_path))
    transfer.write_archive(record.directory, archive := io.BytesIO(), sources)
    data.unlink()
    with transfer.open_archive(archive) as (copy, copy_sources):
        transfer.merge_record(copy, tmp_path / "copy", sources=copy_sources)
    assert get_modes(tmp_path / "copy") == {expected_mode}


def test_dev_stdout_appends(tmp_path):
    write_data(tmp_path)
    expected = invoke_command(tmp_path, "detect", "load.csv").stdout
    (tmp_path / "all.csv").write_text("earlier rows\n")
    script = '"$0" -P -m sweeps detect load.csv -o /dev/stdout >> all.csv'
    subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, check=True)
    assert (tmp_path / "all.csv").read_text() == f"earlier rows\n{expected}"
    assert invoke_command(tmp_path, "detect", "load.csv", "-o", "/dev/stderr").stderr.endswith(
        expected
    )
    closed = invoke_command(tmp_path, "detect", "load.csv", "-o", "/dev/fd/987")
    assert (closed.returncode, "not open for writing" in closed.stderr) == (2, True)


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        (outputs.REPORT, "<!DOCTYPE html><title>Notes</title><p>We tried cla-sweep."),
        (
            outputs.REPORT,
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            "<title>Notes · cla-sweep report</title>\n",
        ),
        (outputs.CURVES, "model,dataset,seed,step,loss\n"),
        (outputs.ALARMS, "time,value,anomaly_score,alarm,signal,comment\n"),
        (outputs.FORECASTS, "time,value,target_time,forecast,planner\n"),
        (outputs.EXPORT, '{"format": "csv", "sweep": 1}'),
    ],
)
def test_similar_file_of_the_user_is_refused(tmp_path, kind, content):
    (path := tmp_path / "notes").write_text(content)
    with pytest.raises(sweeps.UserError, match="does not hold"):
        outputs.check_output(path, kind, {})


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        (outputs.REPORT, RELEASED_REPORT_HEAD.format(revision="")),
        (outputs.REPORT, RELEASED_REPORT_HEAD.format(revision='<meta name="revision">\n')),
        (outputs.FORECASTS, "time,value,target_time,forecast,anomaly_score,anomaly_likelihood\n"),
        (outputs.ALARMS, "time,value,anomaly_score,alarm,signal\n"),
        *((outputs.EXPORT, path.read_text()) for path in FORMAT_2_SAMPLES.glob("exports/*.json")),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_output_of_a_released_version_is_replaceable(tmp_path, kind, content):
    (path := tmp_path / "output").write_text(content)
    outputs.check_output(path, kind, {})
    path.write_text(f"edited {content}")
    with pytest.raises(sweeps.UserError, match="does not hold"):
        outputs.check_output(path, kind, {})


def test_figure_that_the_user_edited_is_refused(tmp_path):
    (tmp_path / ".cla-sweep-files").write_text("error.svg")  # As version 0.2 wrote it.
    (tmp_path / "error.svg").write_text("released")
    outputs.write_directory(tmp_path, {"error.svg": b"new"})
    assert (tmp_path / "error.svg").read_text() == "new"
    (tmp_path / "error.svg").write_text("retouched")
    with pytest.raises(sweeps.UserError, match="modified since"):
        outputs.write_directory(tmp_path, {"error.svg": b"newer"})
    assert (tmp_path / "error.svg").read_text() == "retouched"


@pytest.mark.parametrize(
    ("name", "output"), [("notes.html", "notes.html"), ("evaluations.db", "page.html")]
)
def test_stat_error_is_not_taken_for_absence(tmp_path, monkeypatch, name, output):
    run_sweep(tmp_path, write_data(tmp_path))
    (tmp_path / "notes.html").write_text("mine")
    real_stat = os.stat

    def stat_with_fault(path, **options):
        if str(path).endswith(name):
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))
        return real_stat(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat_with_fault)
        result = invoke_command(tmp_path, "report", "load", "-o", output)
    assert (result.returncode, "Input/output error" in result.stderr) == (1, True)
    assert (tmp_path / "notes.html").read_text() == "mine"


KILLED_AT_FSYNC = """
import os, signal, sweeps.cli
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
sweeps.cli.main()
"""


def test_next_run_removes_the_draft_of_a_killed_predict(tmp_path):
    run_sweep(tmp_path, write_data(tmp_path))
    invoke_command(tmp_path, "export", "load", "-o", "best.json")
    arguments = ("predict", "best.json", "load.csv", "--state", "state.npz")
    command = [sys.executable, "-P", "-c", KILLED_AT_FSYNC, *arguments]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".*.draft"))
    assert invoke_command(tmp_path, *arguments).returncode == 0
    assert not list(tmp_path.glob(".*.draft"))


def test_writing_to_a_format_2_sweep_raises_its_format(tmp_path):
    def read_formats():
        with contextlib.closing(sqlite3.connect(directory / "evaluations.db")) as database:
            [(user_version,)] = database.execute("PRAGMA user_version")
        view, manifest = (
            json.loads((directory / "sweep.json").read_text()),
            Record(directory).manifest,
        )
        return user_version, view["format"], manifest.format, manifest.first_format

    directory = shutil.copytree(FORMAT_2_SAMPLES / "cla-runs" / "finished", tmp_path / "finished")
    source = Record(shutil.copytree(directory, tmp_path / "source"))
    assert read_formats() == (2, 2, 2, 2)
    transfer.merge_record(source, directory)
    assert read_formats() == (FORMAT, FORMAT, FORMAT, 2)
