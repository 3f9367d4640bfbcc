"""Atomic, durable file replacement, and path tests that do not hide I/O errors."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cla.io.permissions import Sources, copy_permissions
from cla.io.temporary_files import open_temporary_file, remove_abandoned_files

# /dev/fd is a link to /proc/self/fd on Linux, and a directory on macOS.
_DESCRIPTOR_PATTERN = re.compile(r"(?:/dev|/proc/(?P<pid>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MAX_SYMLINK_DEPTH = 40


@contextlib.contextmanager
def open_atomic(
    path: Path, *, sources: Sources = (), remove_abandoned: bool = True
) -> Iterator[BinaryIO]:
    """Yields a temporary file that atomically replaces `path` when the block succeeds.

    A symbolic link is followed. A stream (see `is_stream`) is written directly, never truncated.

    Args:
        path: The destination. If it exists, its group, ACL and mode are kept.
        sources: The file is made no more readable than these, before its first byte is written.
        remove_abandoned: Whether to delete the temporary files of killed writers in its directory.

    Raises:
        OSError: Its `filename` is `path`, not the temporary file.
    """
    try:
        if is_stream(path):
            yield from _write_stream(path)
        else:
            resolved = path.resolve()
            if remove_abandoned:
                remove_abandoned_files(resolved.parent)
            yield from _replace_file(resolved, sources)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_file(path: Path, content: bytes, *, sources: Sources = ()) -> None:
    """Replaces a file with `content`, as `open_atomic` does."""
    with open_atomic(path, sources=sources) as file:
        file.write(content)


def get_file_status(path: Path) -> os.stat_result | None:
    """Returns `path.stat()`, or None if the path does not exist.

    `Path.exists`, `is_file` and `is_dir` also return False after an I/O or permission error, so a
    caller would replace a file that is only unreadable. This function raises those errors.
    """
    try:
        return path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None


def path_exists(path: Path) -> bool:
    """Returns whether `path` exists. Other errors of `stat` propagate."""
    return get_file_status(path) is not None


def is_regular_file(path: Path) -> bool:
    """Returns whether `path` is a regular file. Errors of `stat` other than absence propagate."""
    return (status := get_file_status(path)) is not None and stat.S_ISREG(status.st_mode)


def is_directory(path: Path) -> bool:
    """Returns whether `path` is a directory. Errors of `stat` other than absence propagate."""
    return (status := get_file_status(path)) is not None and stat.S_ISDIR(status.st_mode)


def list_directory(path: Path) -> list[Path]:
    """Returns the sorted entries of a directory, or none if it does not exist.

    `Path.glob` also returns nothing after an I/O or permission error. This function raises those.
    """
    try:
        return sorted(path.iterdir())
    except FileNotFoundError, NotADirectoryError:
        return []


def is_stream(path: Path) -> bool:
    """Returns whether `path` is a device, a pipe, or a file descriptor such as /dev/stdout."""
    if _match_descriptor(path):
        return True
    return path_exists(path) and not (is_regular_file(path) or is_directory(path))


def find_descriptor(path: Path) -> int | None:
    """Returns the number of this process's file descriptor that `path` names, if it names one."""
    match = _match_descriptor(path)
    # In a PID namespace, the number that /proc uses need not be `os.getpid()`.
    if match and match["pid"] in (None, Path("/proc/self").resolve().name):
        return int(match["number"])
    return None


def _match_descriptor(path: Path) -> re.Match[str] | None:
    """Follows links one at a time, since `resolve` would continue to the descriptor's file."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        path = path.parent.resolve() / path.name
        if match := _DESCRIPTOR_PATTERN.fullmatch(str(path)):
            return match
        try:
            path = path.parent / path.readlink()
        except OSError:  # It is not a link. The caller's `stat` reports any other error.
            break
    return None


def _write_stream(path: Path) -> Iterator[BinaryIO]:
    # The descriptor has the offset and O_APPEND flag that the shell set up, and can be a socket.
    descriptor = find_descriptor(path)
    with path.open("ab") if descriptor is None else open(descriptor, "wb", closefd=False) as file:
        yield file
        file.flush()
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())


def _replace_file(path: Path, sources: Sources) -> Iterator[BinaryIO]:
    # Private at first, since a reader who opened it before `chmod` would keep that access.
    with open_temporary_file(path.parent, 0o600) as (temporary_path, file):
        if path_exists(path):
            copy_permissions(path, temporary_path, sources)
        else:  # An empty file shows what the umask and the directory's default ACL give.
            with open_temporary_file(path.parent, 0o666) as (template, _):
                copy_permissions(template, temporary_path, sources)
        yield file
        file.flush()
        os.fsync(file.fileno())
        temporary_path.replace(path)
    # Otherwise a power failure could keep a later file's replacement and undo this one.
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        directory_descriptor = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, directory_descriptor)
        os.fsync(directory_descriptor)
