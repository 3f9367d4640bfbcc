"""Admits one driver to a sweep's directory, on local and network file systems.

The driver holds `flock` on `driver.lock`. Some mounts enforce locks only within one node, so it
also creates `driver.json`, which names its host and whose modification time is a heartbeat. Other
processes send it requests by creating empty files.
"""

import contextlib
import errno
import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import pydantic

from cla.io.files import path_exists
from sweeps.errors import SweepError, UserError
from sweeps.interrupts import interrupt_main_thread

LOCK_FILE = "driver.lock"
_OWNER_FILE = "driver.json"
_STOP_FILE = "driver.stop"
_PAUSE_FILE = "driver.pause"

HEARTBEAT_SECONDS = 1.0
EXPIRY_SECONDS = 60.0
"""A driver on another host counts as dead once its heartbeat is this old."""

# A heartbeat is observed for at least this long before a takeover, in case the clocks differ.
_MIN_OBSERVATION_SECONDS = 5.0
_FLOCK_TIMEOUT_SECONDS = 2.0  # A probe holds the lock for an instant.
_MAX_PAUSE_SECONDS = 30.0
_POLL_SECONDS = 0.1
_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)


class _Owner(pydantic.BaseModel):
    """The content of `driver.json`. The defaults describe a file that is still being written."""

    host: str = "an unknown host"
    pid: int | None = None
    token: str = ""


class _Heartbeat(NamedTuple):
    owner: _Owner
    timestamp: float

    @property
    def age_seconds(self) -> float:
        return time.time() - self.timestamp

    @property
    def is_remote(self) -> bool:
        return self.owner.host != socket.gethostname()


class DriverLock:
    """A held lock; see `hold_driver_lock`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._owner = _Owner(host=socket.gethostname(), pid=os.getpid(), token=uuid.uuid4().hex)
        self._is_on_main_thread = threading.current_thread() is threading.main_thread()
        self._is_stop_requested = False
        self._is_released = threading.Event()

    def wait_until_writable(self) -> None:
        """Blocks while a reader has paused writes. Call it before each transaction.

        Raises:
            SweepError: Another driver has taken over, or a stop request could not be delivered
                as a KeyboardInterrupt.
        """
        if self._is_stop_requested:
            raise SweepError("stopped by `cla-sweep stop`; rerun the sweep to resume it")
        deadline = time.monotonic() + _MAX_PAUSE_SECONDS
        while path_exists(pause_path := self._directory / _PAUSE_FILE):
            if time.monotonic() > deadline:  # The reader was killed.
                pause_path.unlink(missing_ok=True)
            time.sleep(_POLL_SECONDS)
        if not self._is_owner():
            raise SweepError(
                f"this driver no longer holds {self._directory / _OWNER_FILE}, and stops. Another "
                f"driver takes over a sweep after {EXPIRY_SECONDS:g} s without a heartbeat"
            )

    def _is_owner(self) -> bool:
        heartbeat = _read_heartbeat(self._directory)
        return heartbeat is not None and heartbeat.owner == self._owner

    @contextlib.contextmanager
    def _hold_owner_file(self) -> Iterator[None]:
        path = self._directory / _OWNER_FILE
        try:
            file = path.open("xb", buffering=0)
        except FileExistsError:
            raise _create_running_error(self._directory) from None
        thread = threading.Thread(
            target=self._send_heartbeats, args=[file.fileno()], name="heartbeat", daemon=True
        )
        with contextlib.ExitStack() as stack:
            stack.callback(path.unlink, missing_ok=True)
            with contextlib.closing(file):
                for name in (_STOP_FILE, _PAUSE_FILE):
                    (self._directory / name).unlink(missing_ok=True)
                file.write(self._owner.model_dump_json().encode())
                os.fsync(file.fileno())
                thread.start()
                try:
                    yield
                finally:
                    self._is_released.set()
                    thread.join()
                    if not self._is_owner():
                        stack.pop_all()

    def _send_heartbeats(self, descriptor: int) -> None:
        while not self._is_released.wait(HEARTBEAT_SECONDS):
            # `wait_until_writable` reports an error that persists.
            with contextlib.suppress(OSError):
                os.utime(descriptor)
                if self._is_owner():
                    (self._directory / _STOP_FILE).unlink()
                    if self._is_on_main_thread:
                        interrupt_main_thread()
                    else:
                        self._is_stop_requested = True


@contextlib.contextmanager
def hold_driver_lock(directory: Path) -> Iterator[DriverLock]:
    """Excludes other drivers from an existing directory for the duration of a `with` block.

    Raises:
        UserError: Another driver is running, or the file system has no locks.
    """
    with contextlib.ExitStack() as stack:
        flock = filelock.FileLock(directory / LOCK_FILE, fallback_to_soft=False)
        try:
            with _explain_missing_locks(directory):
                stack.enter_context(flock.acquire(_FLOCK_TIMEOUT_SECONDS))
        except filelock.Timeout:
            raise _create_running_error(directory) from None
        _remove_dead_owner(directory)
        lock = DriverLock(directory)
        with lock._hold_owner_file():
            yield lock


def has_driver(directory: Path) -> bool:
    """Returns whether a driver is running, on any host."""
    return _is_flock_held(directory) or has_unlocked_driver(directory)


def has_unlocked_driver(directory: Path) -> bool:
    """Returns whether a driver on another host has a heartbeat, but no lock that is visible here.

    SQLite's locks are then invisible too, so the database must not be opened in place.
    """
    heartbeat = _read_heartbeat(directory)
    return (
        heartbeat is not None
        and heartbeat.is_remote
        and heartbeat.age_seconds < EXPIRY_SECONDS
        and not _is_flock_held(directory)
    )


def get_driver_host(directory: Path) -> str | None:
    """Returns the host of the running driver, or of the last one if that was killed."""
    heartbeat = _read_heartbeat(directory)
    return heartbeat.owner.host if heartbeat else None


def validate_no_driver(directory: Path) -> None:
    """Raises a UserError if a driver is running. It waits for a dead one's heartbeat to expire."""
    if _is_flock_held(directory):
        raise _create_running_error(directory)
    if has_unlocked_driver(directory):
        _remove_dead_owner(directory)


def validate_lock_support(directory: Path) -> None:
    """Raises a UserError that names the mount option if the file system has no locks."""
    _is_flock_held(directory)


def stop_driver(directory: Path, *, timeout_seconds: float) -> bool:
    """Makes the driver stop as it does on Ctrl-C, waits for it, and returns whether there was one.

    Raises:
        SweepError: It is still running after `timeout_seconds`.
    """
    if not has_driver(directory):
        return False
    deadline = time.monotonic() + timeout_seconds
    (directory / _STOP_FILE).touch()
    while has_driver(directory):
        if time.monotonic() > deadline:
            raise SweepError(
                f"{_describe_driver(directory)} did not stop within {timeout_seconds:g} s"
            )
        time.sleep(_POLL_SECONDS)
    (directory / _STOP_FILE).unlink(missing_ok=True)
    return True


@contextlib.contextmanager
def pause_driver(directory: Path) -> Iterator[None]:
    """Asks the driver to begin no transaction during the block, if this account may."""
    with contextlib.suppress(OSError):
        (directory / _PAUSE_FILE).touch()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (directory / _PAUSE_FILE).unlink()


def _remove_dead_owner(directory: Path) -> None:
    """Deletes `driver.json` unless its heartbeat advances. Its owner must not hold `flock`."""
    if (heartbeat := _read_heartbeat(directory)) is None:
        return
    if heartbeat.is_remote:
        remaining_seconds = min(EXPIRY_SECONDS, EXPIRY_SECONDS - heartbeat.age_seconds)
        deadline = time.monotonic() + max(remaining_seconds, _MIN_OBSERVATION_SECONDS)
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if (latest := _read_heartbeat(directory)) is None:
                return
            if latest != heartbeat:
                raise _create_running_error(directory)
    (directory / _OWNER_FILE).unlink(missing_ok=True)


def _read_heartbeat(directory: Path) -> _Heartbeat | None:
    try:
        # An NFS client revalidates its cached lookups and attributes on `open`, but not on `stat`.
        os.close(os.open(directory, os.O_RDONLY))
        with (directory / _OWNER_FILE).open("rb") as file:
            content, timestamp = file.read(), os.fstat(file.fileno()).st_mtime
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE):
            return None
        raise
    try:
        return _Heartbeat(_Owner.model_validate_json(content), timestamp)
    except pydantic.ValidationError:
        return _Heartbeat(_Owner(), timestamp)


def _is_flock_held(directory: Path) -> bool:
    """Probes with a shared lock, so that concurrent probes do not detect each other."""
    if not path_exists(directory / LOCK_FILE):
        return False
    with (directory / LOCK_FILE).open("rb") as file, _explain_missing_locks(directory):
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextlib.contextmanager
def _explain_missing_locks(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
        raise UserError(
            f"the file system of {directory} has no file locks ({error.strerror}), which SQLite "
            "requires. Mount Lustre with `flock` or `localflock`, and NFS with a running lock "
            "service or `nolock`; or choose another file system with --dir"
        ) from None


def _describe_driver(directory: Path) -> str:
    heartbeat = _read_heartbeat(directory)
    if heartbeat is None or heartbeat.owner.pid is None:
        return "another driver"
    return f"the driver with pid {heartbeat.owner.pid} on {heartbeat.owner.host}"


def _create_running_error(directory: Path) -> UserError:
    driver = _describe_driver(directory)
    return UserError(f"sweep {directory.name!r} is already running: {driver} has {directory}")
