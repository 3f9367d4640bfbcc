"""A private Ray instance: loopback only, token-authenticated, and with no outside request."""

import contextlib
import gc
import logging
import os
import secrets
import shutil
import signal
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import ray

from sweeps.errors import SweepError, UserError
from sweeps.executors.ray import internals
from sweeps.executors.ray.environment import override_environment
from sweeps.executors.ray.limits import choose_memory_options, count_allowed_cpus
from sweeps.executors.ray.worker import ONE_THREAD

_DIRECTORY_PREFIX = "cla-ray-"
# A socket's path holds 103 bytes on macOS, and Ray's sessions need up to 87 of them.
_MAX_TEMP_PATH_BYTES = 16


@contextlib.contextmanager
def embedded_ray(workers: int | None = None) -> Iterator[None]:
    """Runs Ray on this machine for the duration of a `with` block.

    Unlike a plain `ray.init()`, this listens only on loopback, makes no outside request, prints
    nothing and writes nothing to the home directory. If Ray is already initialised, that instance
    is used and left running.

    Args:
        workers: The number of concurrent tasks. By default, the number of usable CPUs.

    Example:
        >>> with embedded_ray():
        ...     results = tune.Tuner(sweeps.CLATrainable, param_space=space).fit()
    """
    if ray.is_initialized():
        yield
        return
    with start_head(workers or count_allowed_cpus(), token=secrets.token_hex(32)):
        yield


@contextlib.contextmanager
def start_head(cpu_count: int | None, *, token: str, node_ip: str | None = None) -> Iterator[None]:
    """Starts a head with its own ports and directory, and connects this process to it.

    Args:
        cpu_count: The head's CPU resource, or None for all CPUs.
        token: Required on each port.
        node_ip: The address at which other nodes join. Without one, Ray listens only on loopback.
    """
    memory_options = choose_memory_options(has_driver=True)
    with create_session_directory() as directory, contextlib.ExitStack() as stack:
        stack.callback(internals.reload_authentication)
        with override_environment(ONE_THREAD), internals.patch_daemon_startup(token):
            stack.enter_context(
                open_ray_session(
                    address="local",
                    num_cpus=cpu_count,
                    object_store_memory=memory_options.object_store_memory,
                    include_dashboard=False,
                    **internals.get_private_options(directory, node_ip, memory_options.memory),
                )
            )
        yield


@contextlib.contextmanager
def open_ray_session(**options: Any) -> Iterator[None]:
    """Calls `ray.init(**options)` with logging disabled, and shuts Ray down on exit."""
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        # Ray sets PYTHONBREAKPOINT and a SIGTERM handler, and restores neither.
        with internals.patch_ray_init(), override_environment({"PYTHONBREAKPOINT": ""}):
            _initialize_ray(options)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)
        yield
    finally:
        # The next session reuses this one's ids, so a reference freed then would free its object.
        gc.collect()
        ray.shutdown(wait_for_processes=True)


def _initialize_ray(options: dict[str, Any]) -> None:
    job = internals.create_job_config()
    try:
        with warnings.catch_warnings():  # JAX warns of any fork, even one before an exec.
            warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
            ray.init(logging_level=logging.CRITICAL, log_to_driver=False, job_config=job, **options)
    except Exception as error:  # Ray raises plain `Exception` too.
        reason = " ".join(str(error).split())[:500]
        if "Version mismatch" in reason:
            raise UserError(f"the cluster has another Ray or Python. Ray says: {reason}") from None
        raise SweepError(
            "Ray did not start, which can happen on a very busy machine; rerun the command to "
            f"retry. Ray says: {reason}"
        ) from error


@contextlib.contextmanager
def create_session_directory() -> Iterator[str]:
    """Yields a private directory for Ray's files, after deleting those of killed drivers."""
    root = Path(tempfile.gettempdir())
    if len(os.fsencode(root)) > _MAX_TEMP_PATH_BYTES:
        root = Path("/tmp")
    for lock in root.glob(f"{_DIRECTORY_PREFIX}*/running"):
        # A running driver's directory is locked, and another user's is inaccessible.
        with contextlib.suppress(OSError), filelock.FileLock(lock.with_name("lock"), timeout=0):
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(
            prefix=_DIRECTORY_PREFIX, dir=root, ignore_cleanup_errors=True
        ) as directory,
        filelock.FileLock(Path(directory, "lock")),
    ):
        Path(directory, "running").touch()  # After locking, or another driver could delete it.
        # Ray sets its own directory to mode 0777, so the private one must be its parent.
        yield str(Path(directory, "r"))
