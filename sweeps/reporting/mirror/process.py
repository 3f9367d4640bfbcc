"""The driver's side of the mirror: a child process whose failure does not affect the sweep."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from sweeps.record import Record
from sweeps.reporting.mirror.privacy import describe_omissions
from tracking.runs.store import Store

SERVER_TIMEOUT_SECONDS = 30.0
"""The maximum time that a finished sweep waits for a remote store."""

_NOTICE_DELAY_SECONDS = 8.0
_STOP_TIMEOUT_SECONDS = 7.0


@contextlib.contextmanager
def mirror_sweep(sweep_directory: Path, *, notify: Callable[[str], None]) -> Iterator[None]:
    """Mirrors a sweep's record to MLflow while the block runs, and finishes when it exits.

    Args:
        sweep_directory: The sweep's directory, in which the manifest must already exist.
        notify: Receives messages for the user, possibly from another thread.
    """
    store = Store.from_environment(sweep_directory.parent)
    if not store.is_default:
        notify(f"Logging to MLflow at {store.redacted_uri}, as MLFLOW_TRACKING_URI specifies.")
    if omissions := describe_omissions(Record(sweep_directory), store):
        notify(omissions)
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "sweeps.reporting.mirror.follower", str(sweep_directory)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # The libraries' tracebacks quote URLs, passwords included.
        bufsize=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C must not interrupt it while it writes a run.
    )
    assert child.stdin is not None
    reader_thread = threading.Thread(target=_read_messages, args=(child, notify), daemon=True)
    reader_thread.start()
    try:
        yield
        with contextlib.suppress(BrokenPipeError):
            child.stdin.write(b"\n")
        reader_thread.join(_NOTICE_DELAY_SECONDS)
        if reader_thread.is_alive():
            notify("Waiting for MLflow to catch up.")
            reader_thread.join(
                None if store.file else SERVER_TIMEOUT_SECONDS - _NOTICE_DELAY_SECONDS
            )
    finally:
        # After a second Ctrl-C, the child is left to mark the parent run KILLED and exit.
        child.stdin.close()
        reader_thread.join(_STOP_TIMEOUT_SECONDS)
        if reader_thread.is_alive():
            child.kill()
        child.wait()
    if child.returncode != 0:
        command = shlex.join(
            ["cla-sweep", "sync", sweep_directory.name, "--dir", str(sweep_directory.parent)]
        )
        notify(f"MLflow lacks part of this sweep. Nothing is lost; to catch up: {command}")


def _read_messages(child: subprocess.Popen[bytes], notify: Callable[[str], None]) -> None:
    assert child.stdout is not None
    with child.stdout as lines:
        for line in lines:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                notify(json.loads(line)["message"])  # An MLflow plug-in may print other lines.
