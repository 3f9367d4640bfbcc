"""Copies a running sweep's record to its `Storage`."""

import contextlib
import secrets
import threading
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from sweeps.errors import SweepError, UserError
from sweeps.record import Record, increments
from sweeps.submission import transfer
from sweeps.submission.storage import INCREMENT_MEMBER, Storage

BACKUP_INTERVAL_SECONDS = 30.0


@contextlib.contextmanager
def back_up_sweep(
    sweep_directory: Path, storage: Storage, notify: Callable[[str], None]
) -> Iterator[None]:
    """Backs up a record when a block starts, periodically while it runs, and when it exits.

    Args:
        sweep_directory: A sweep whose driver has opened it. It must include what `storage` holds.
        storage: The destination.
        notify: Receives the errors of periodic backups, which are retried and stop nothing.

    Raises:
        SweepError: The first or the last backup failed.
    """
    generation, stop_event = _Generation(sweep_directory, storage), threading.Event()

    def try_increment() -> None:
        try:
            generation.write_increment()
        except (SweepError, UserError, OSError) as error:
            notify(f"The backup is out of date: {error}")

    def write_increments() -> None:
        while not stop_event.wait(BACKUP_INTERVAL_SECONDS):
            try_increment()

    thread = threading.Thread(target=write_increments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        try_increment()
    _Generation(sweep_directory, storage)  # A finished sweep is one file.


class _Generation:
    """A snapshot, which the constructor writes in place of earlier files, and its increments."""

    def __init__(self, sweep_directory: Path, storage: Storage) -> None:
        self._record, self._storage = Record(sweep_directory), storage
        self._id, self._file_count = secrets.token_hex(8), 1
        self._cursor = increments.read_cursor(sweep_directory)
        with storage.create_file(name := f"{self._id}-0.zip", self._record.source_paths) as file:
            transfer.write_snapshot(self._record, file)
        storage.delete_merged_files(name)

    def write_increment(self) -> None:
        """Writes the rows that were added since the last successful write, if there are any."""
        increment, cursor = increments.read_increment(self._record.directory, self._cursor)
        if cursor == self._cursor:
            return
        name = f"{self._id}-{self._file_count}.zip"
        with (
            self._storage.create_file(name, self._record.source_paths) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            archive.writestr(INCREMENT_MEMBER, increment)
        self._cursor, self._file_count = cursor, self._file_count + 1
