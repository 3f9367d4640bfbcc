"""The driver lock, also on emulated mounts whose locks hold for one node only, or do not exist."""

import concurrent.futures
import errno
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from sweeps.api import run_inline
from sweeps.errors import SweepError, UserError
from sweeps.record import Record, lock
from sweeps.record.writer import RecordWriter
from tests.support.cli import invoke_command
from tests.support.cluster.faults import wait_until
from tests.support.records import execute_sql

SPEC = {
    "name": "shared",
    "datasets": ["sine"],
    "steps": 200,
    "model": "lookup",
    "search": {},
    "compare": [],
    "confirm": False,
}

# A driver on another node: it has another host name, and takes no lock that this one can see.
# It keeps two documents equal, in transactions that spill to the database before they commit.
REMOTE_DRIVER_SCRIPT = """
import fcntl, itertools, pathlib, socket, sqlite3, sys, time
from sweeps.record import Record
from sweeps.record.writer import RecordWriter

socket.gethostname = lambda: "node7"
fcntl.flock = lambda *arguments: None
connect = sqlite3.connect
sqlite3.connect = lambda path, **options: connect(f"file:{path}?nolock=1", uri=True, **options)

directory = pathlib.Path(sys.argv[1])
with RecordWriter.open(directory, Record(directory).manifest, []) as writer:
    for index in itertools.count():
        with writer._database.open_transaction() as database:
            database.execute("PRAGMA cache_size = 1")
            for name in "ab":
                row = [name, str(index).ljust(100_000)]
                database.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", row)
                time.sleep(0.01)
        if index == 0:
            print("ready", flush=True)
"""


@pytest.fixture
def directory(tmp_path):
    """The directory of an interrupted sweep."""
    directory = run_inline(SPEC, tmp_path / "cla-runs").directory
    execute_sql(directory, "DELETE FROM documents WHERE name = 'outcome'")
    return directory


@pytest.fixture
def remote_driver(directory):
    command = [sys.executable, "-c", REMOTE_DRIVER_SCRIPT, directory]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        yield process
        process.kill()


def test_concurrent_probes_do_not_report_a_driver(directory):
    with (directory / "driver.lock").open() as other_probe:
        fcntl.flock(other_probe, fcntl.LOCK_SH)
        assert Record(directory).state == "interrupted"
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(lock.has_driver, [directory] * 2000))


def test_a_remote_driver_is_seen_and_undisturbed_with_node_local_locks(directory, remote_driver):
    status = invoke_command(directory.parents[1], "status", "shared", "--json")
    assert json.loads(status.stdout)["state"] == "running"
    with pytest.raises(UserError, match=f"already running.* pid {remote_driver.pid} on node7"):
        run_inline(SPEC, directory.parent)

    query = "SELECT trim(content) FROM documents WHERE name IN ('a', 'b')"
    counters = set()
    while len(counters) < 10:
        first, second = Record(directory)._database.query(query)
        assert first == second
        counters.add(first)
        assert remote_driver.poll() is None, remote_driver.stderr.read()
        time.sleep(0.03)

    assert lock.stop_driver(directory, timeout_seconds=300)
    assert remote_driver.wait(300) == -signal.SIGINT
    assert execute_sql(directory, "PRAGMA integrity_check") == [("ok",)]
    assert Record(directory).state == "interrupted"
    assert [path.name for path in directory.glob("driver.*")] == ["driver.lock"]


def test_an_expired_driver_is_replaced_and_writes_no_more(directory, remote_driver, monkeypatch):
    with lock.pause_driver(directory):  # So that it is suspended between transactions.
        journal = directory / "evaluations.db-journal"
        wait_until(
            lambda: time.time() - journal.stat().st_mtime > 1 and not journal.read_bytes()[0]
        )
        remote_driver.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 0.5)
    monkeypatch.setattr(lock, "_MIN_OBSERVATION_SECONDS", 0.2)
    wait_until(lambda: Record(directory).state == "interrupted")
    with RecordWriter.open(directory, Record(directory).manifest, []):
        content = (directory / "evaluations.db").read_bytes()
        remote_driver.send_signal(signal.SIGCONT)
        assert "this driver no longer holds" in remote_driver.communicate(timeout=300)[1]
        assert (directory / "evaluations.db").read_bytes() == content
        assert json.loads((directory / "driver.json").read_text())["pid"] == os.getpid()


def test_a_live_driver_is_not_replaced_when_clocks_differ(directory, remote_driver, monkeypatch):
    get_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_time() + 3600)
    monkeypatch.setattr(lock, "_MIN_OBSERVATION_SECONDS", 300)  # For a loaded machine.
    with pytest.raises(UserError, match="already running"), lock.hold_driver_lock(directory):
        pass


def test_a_driver_on_another_thread_is_stopped_without_a_signal(directory):
    is_locked = threading.Event()

    def write_until_stopped():
        with lock.hold_driver_lock(directory) as driver_lock:
            is_locked.set()
            while True:
                driver_lock.wait_until_writable()
                time.sleep(0.05)

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        future = thread.submit(write_until_stopped)
        assert is_locked.wait(300)
        assert lock.stop_driver(directory, timeout_seconds=300)
        with pytest.raises(SweepError, match="stopped by `cla-sweep stop`"):
            future.result()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_mount_without_locks_is_named(directory, monkeypatch, code):
    def fail_to_lock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    for name in ("shared", "new"):
        with pytest.raises(UserError, match="Mount Lustre with `flock`"):
            run_inline(SPEC, directory.parent, name=name)
    assert not (directory.parent / "new" / "evaluations.db").exists()
