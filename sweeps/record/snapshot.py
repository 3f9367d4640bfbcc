"""Reads a database that a driver on another node is writing, where locks hold for one node only.

Opened in place, SQLite would take the driver's open transaction for that of a crashed process, and
roll it back. So the reader works on a private copy.
"""

import shutil
import time
from pathlib import Path

from sweeps.errors import SweepError
from sweeps.record import lock

# Offsets are from https://www.sqlite.org/fileformat.html.
_CHANGE_COUNTER = slice(24, 28)
_TIMEOUT_SECONDS = 2 * lock.EXPIRY_SECONDS
_RETRY_SECONDS = 0.05


def copy_live_database(source: Path, destination: Path) -> bool:
    """Copies `source` between two transactions, without any lock.

    Returns:
        False if the driver ended first. `source` can then be opened in place.

    Raises:
        SweepError: Each attempt overlapped a transaction.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while lock.has_unlocked_driver(source.parent):
        if time.monotonic() > deadline:
            raise SweepError(
                f"cannot read {source} while the driver on {lock.get_driver_host(source.parent)} "
                "writes to it, since locks hold for one node only (mount option `nolock`, "
                "`local_lock` or `localflock`). Run the command on that host"
            )
        with lock.pause_driver(source.parent):
            time.sleep(_RETRY_SECONDS)
            counter = _read_prefix(source)[_CHANGE_COUNTER]
            if _is_committing(source):
                continue
            shutil.copyfile(source, destination)
            if not _is_committing(source) and _read_prefix(source)[_CHANGE_COUNTER] == counter:
                return True
    return False


def _is_committing(database: Path) -> bool:
    """SQLite modifies a database only while the first byte of its rollback journal is not zero."""
    try:
        return any(_read_prefix(database.with_name(f"{database.name}-journal"))[:1])
    except FileNotFoundError:
        return False


def _read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_CHANGE_COUNTER.stop)
