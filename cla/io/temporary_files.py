"""Hidden temporary files for atomic replacement, and the removal of abandoned ones.

A writer holds an exclusive `flock` on its file, which the kernel releases when the process dies.
"""

import contextlib
import fcntl
import os
import re
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# Version 0.2 wrote no host id, and took no lock.
_NAME_PATTERN = re.compile(r"\.[0-9a-f]{32}(?:-(?P<host_id>[0-9a-f]{8}))?\.draft")
# Another host's lock may be invisible (NFS with `nolock`), so its file must also be this old.
_OTHER_HOST_MIN_AGE_SECONDS = 24 * 3600


@contextlib.contextmanager
def open_temporary_file(directory: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """Yields the path and stream of a new, locked file. It is deleted unless the block renames it.

    Args:
        directory: Where it is created.
        mode: Its permissions, before the umask.
    """
    while True:
        path = directory / f".{uuid.uuid4().hex}-{_get_host_id()}.draft"
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                with contextlib.suppress(OSError):  # Then no other process can lock it either.
                    fcntl.flock(file, fcntl.LOCK_EX)
                try:
                    path.stat()
                except FileNotFoundError:  # Another process removed it before it was locked.
                    continue
                yield path, file
                return
        finally:
            path.unlink(missing_ok=True)


def remove_abandoned_files(directory: Path) -> None:
    """Deletes the temporary files that killed writers left in `directory`. Errors are ignored."""
    try:
        names = os.listdir(directory)  # noqa: PTH208  It builds no Path for each entry.
    except OSError:
        return
    for match in filter(None, map(_NAME_PATTERN.fullmatch, names)):
        with contextlib.suppress(OSError):
            _remove_if_abandoned(directory / match[0], is_local=match["host_id"] == _get_host_id())


def _remove_if_abandoned(path: Path, *, is_local: bool) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        age_seconds = time.time() - os.fstat(descriptor).st_mtime
        if is_local or age_seconds > _OTHER_HOST_MIN_AGE_SECONDS:
            path.unlink()
    finally:
        os.close(descriptor)


def _get_host_id() -> str:
    return f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
