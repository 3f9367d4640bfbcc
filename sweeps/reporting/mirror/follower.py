"""The child process that mirrors a running sweep to MLflow.

The driver writes a line to this process's standard input when the sweep ends. EOF without that line
means that the driver was interrupted or killed. Each line of standard output is a JSON message for
the user. The exit status is 0 only if MLflow has the whole record.
"""

import contextlib
import gc
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from sweeps.record import Record
from sweeps.reporting.mirror.syncing import Syncer, describe_store_error, get_mirror_lock
from tracking.runs.store import Store

_POLL_SECONDS = 2.0
_MAX_BACKOFF_SECONDS = 30.0
_MAX_FINAL_ATTEMPTS = 2

# Both are measured from EOF on standard input. After the first, no new run is started; after the
# second, the process exits unconditionally.
_WRITE_TIMEOUT_SECONDS = 2.0
_EXIT_TIMEOUT_SECONDS = 6.0


class _DriverConnection:
    """The pipes to the driver, and its state as observed by a thread that reads standard input."""

    def __init__(self) -> None:
        self.is_done = threading.Event()
        self.is_timed_out = False
        threading.Thread(target=self._watch_stdin, daemon=True).start()

    def send_message(self, message: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), json.dumps({"message": message}).encode() + b"\n")

    def _watch_stdin(self) -> None:
        while os.read(sys.stdin.fileno(), 1):
            self.is_done.set()
        self.is_done.set()
        time.sleep(_WRITE_TIMEOUT_SECONDS)
        self.is_timed_out = True
        time.sleep(_EXIT_TIMEOUT_SECONDS - _WRITE_TIMEOUT_SECONDS)
        os._exit(1)


def follow_sweep(sweep_directory: Path, driver: _DriverConnection) -> bool:
    """Mirrors the sweep until `driver` is done, and returns whether MLflow has all of it."""
    store = Store.from_environment(sweep_directory.parent)
    backoff_seconds, n_final_attempts, is_behind = _POLL_SECONDS, 0, False

    def iterate_writes(syncer: Syncer) -> Iterator[None]:
        nonlocal backoff_seconds, is_behind
        if syncer.is_current():
            return
        while not driver.is_done.is_set():
            yield from syncer.write_new_trials()
            if is_behind:
                driver.send_message("MLflow has caught up.")
            backoff_seconds, is_behind = _POLL_SECONDS, False
            driver.is_done.wait(_POLL_SECONDS)
        yield from syncer.write_all()

    with get_mirror_lock(sweep_directory):
        while n_final_attempts < _MAX_FINAL_ATTEMPTS and not driver.is_timed_out:
            n_final_attempts += driver.is_done.is_set()
            try:
                syncer = Syncer(Record(sweep_directory), store)
                if any(driver.is_timed_out for _ in iterate_writes(syncer)):
                    syncer.mark_killed()
                    return False
                if uri := syncer.get_model_uri():
                    driver.send_message(
                        f"The winner is the MLflow model {uri} in {store.redacted_uri}"
                    )
                return True
            except Exception as error:
                if not is_behind:
                    driver.send_message(
                        f"The sweep is not affected: {describe_store_error(store, error)}."
                    )
                is_behind = True
                driver.is_done.wait(backoff_seconds)
                backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
    return False


if __name__ == "__main__":
    # The default threshold traverses MLflow's many objects repeatedly.
    gc.set_threshold(50_000)
    is_complete = follow_sweep(Path(sys.argv[1]), _DriverConnection())
    os._exit(0 if is_complete else 1)  # Interpreter shutdown would delay the driver.
