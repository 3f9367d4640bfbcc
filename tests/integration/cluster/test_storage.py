"""Backups of a running sweep, in a local directory and on an S3-compatible server on loopback."""

import contextlib
import itertools
import os
import shutil
import stat
import threading

import pyarrow.fs
import pytest
from moto.server import ThreadedMotoServer

from sweeps.api import run_inline
from sweeps.errors import SweepError, UserError
from sweeps.executors.inline import InlineExecutor
from sweeps.record import Record
from sweeps.submission import backup
from sweeps.submission.storage import Storage
from tests.support.cli import invoke_command
from tests.support.cluster.faults import wait_until
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample
from tests.support.records import execute_sql

pytestmark = pytest.mark.usefixtures("short_interval")


@pytest.fixture
def short_interval(monkeypatch):
    monkeypatch.setattr(backup, "BACKUP_INTERVAL_SECONDS", 0.05)


@pytest.fixture
def s3_query(monkeypatch):
    """The query of a URI on a new server, which has no bucket."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&scheme=http"
    server.stop()


def run_with_backup(directory, uri, on_evaluation, notify=pytest.fail):
    """Runs the sample sweep, and calls `on_evaluation` with the index of each evaluation."""
    storage, indices = Storage(uri, "sample"), itertools.count()
    storage.create_directory([])

    class BackedUpExecutor(InlineExecutor):
        async def evaluate(self, request):
            if (index := next(indices)) == 0:
                stack.enter_context(backup.back_up_sweep(directory / "sample", storage, notify))
            on_evaluation(index)
            return await super().evaluate(request)

    with contextlib.ExitStack() as stack:
        run_inline(write_sample(directory), directory, pool=BackedUpExecutor)


def restore_copy(uri, sweep_directory):
    assert Storage(uri, "sample").restore_record(sweep_directory)
    return sweep_directory


def read_rows(sweep_directory):
    tables = ("evaluations", "trials", "documents")
    return [sorted(execute_sql(sweep_directory, f"SELECT * FROM {table}")) for table in tables]


def wait_for_backup(uri, directory):
    """Waits until a restored copy has every row of the sweep in `directory`."""
    expected = read_rows(directory / "sample")
    copy = directory / "copies" / "sample"
    wait_until(lambda: read_rows(restore_copy(uri, copy)) == expected, timeout_seconds=60)


def test_s3_follows_a_running_sweep_and_ends_with_one_file(tmp_path, s3_query, reference_outcome):
    uri = f"s3://bucket/some%20prefix?{s3_query}&allow_bucket_creation=true"

    copy = tmp_path / "copies" / "sample"

    def check_backup(_):
        if not copy.exists() and Record(tmp_path / "sample").list_trials():
            wait_for_backup(uri, tmp_path)

    run_with_backup(tmp_path, uri, check_backup)
    assert Record(copy).state == "interrupted"
    assert Record(copy).list_trials()
    filesystem, path = pyarrow.fs.FileSystem.from_uri(uri)
    assert len(filesystem.get_file_info(pyarrow.fs.FileSelector(f"{path}/sample"))) == 1
    result = invoke_command(tmp_path, "pull", "sample", "--storage", uri, "--dir", "copies")
    assert (result.returncode, result.stderr) == (0, "")
    assert load_outcome(copy) == reference_outcome


def test_a_backup_survives_an_outage_and_a_truncated_file(tmp_path, reference_outcome):
    root, has_failed = tmp_path / "storage", threading.Event()

    def inject_faults(index):
        if index == 10:
            wait_for_backup(str(root), tmp_path)
            root.rename(tmp_path / "unmounted")
        elif index == 20:
            assert has_failed.wait(60)
            (tmp_path / "unmounted").rename(root)
            wait_for_backup(str(root), tmp_path)
        elif index == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_with_backup(tmp_path, str(root), inject_faults, lambda _: has_failed.set())
    complete = restore_copy(str(root), tmp_path / "complete")
    assert read_rows(complete) == read_rows(tmp_path / "sample")

    paths = sorted((root / "sample").iterdir(), key=lambda path: int(path.stem.split("-")[1]))
    os.truncate(paths[-1], paths[-1].stat().st_size // 2)
    shutil.copy(paths[-1], root / "sample" / f"{'0' * 16}-0.zip")
    (root / "sample" / "notes.txt").write_text("mine")
    shutil.rmtree(tmp_path / "sample")
    storage = Storage(str(root), "sample")
    storage.restore_record(tmp_path / "sample")
    assert 15 < count_evaluations(tmp_path / "sample") < count_evaluations(complete)
    with backup.back_up_sweep(tmp_path / "sample", storage, pytest.fail):
        run_inline(tmp_path / "sample.yaml", tmp_path)
    assert sorted(path.suffix for path in (root / "sample").iterdir()) == [".txt", ".zip"]
    assert load_outcome(restore_copy(str(root), tmp_path / "final")) == reference_outcome


def test_a_private_sweep_stays_private_and_a_different_one_is_refused(tmp_path):
    spec, root = write_sample(tmp_path, trials=2, confirm=False), tmp_path / "storage"
    other = run_inline(spec, tmp_path / "other").directory
    (tmp_path / "load.csv").chmod(0o600)
    private = run_inline(spec, tmp_path).directory
    storage = Storage(root.as_uri(), "sample")
    storage.create_directory([private])
    with backup.back_up_sweep(private, storage, pytest.fail):
        pass
    copy = restore_copy(str(root), tmp_path / "copy")
    for path in (*root.rglob("*"), copy, *copy.rglob("*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path

    expected = read_rows(other)
    with pytest.raises(UserError, match="hold different sweeps of the same name"):
        storage.restore_record(other)
    assert read_rows(other) == expected


def test_a_missing_bucket_is_named_without_the_query(s3_query):
    with pytest.raises(SweepError, match="cannot write to storage s3://missing/sample: ") as error:
        Storage(f"s3://missing?{s3_query}", "sample").create_directory([])
    assert s3_query not in str(error.value)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "pull requires --address or --storage"),
        (["--storage", "backups"], "must be a URI such as s3://bucket/prefix"),
        (["--storage", "s4://bucket"], "Unrecognized filesystem type"),
        (["--storage", "s4://key:hunter2/x@bucket"], "must not contain a password"),
        (["--storage", "{directory}"], "there is no sweep in"),
    ],
)
def test_pull_refuses_an_invalid_storage(tmp_path, options, expected):
    options = [option.format(directory=tmp_path) for option in options]
    result = invoke_command(tmp_path, "pull", "sample", *options)
    assert result.returncode == 2
    assert expected in result.stderr
    assert "hunter2" not in result.stderr
    assert not list(tmp_path.iterdir())
