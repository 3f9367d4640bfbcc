"""Compiles the kernels once per machine. As a script, it exits at EOF on standard input."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

import filelock

from cla.io.permissions import get_private_temporary_directory
from sweeps.tasks import get_task


def compile_once(task_name: str) -> None:
    """Fills the kernel cache, or waits for the process on this machine that is filling it."""
    with filelock.FileLock(get_private_temporary_directory() / "compile.lock"):
        if not (task := get_task(task_name)).is_compiled():
            task.compile_kernels()


@contextlib.contextmanager
def compile_in_background(task_name: str) -> Iterator[None]:
    """Runs `compile_once` in a process that ends with the block, or with this process.

    Its exit code is ignored: after a failure the workers compile, and raise the same error.
    """
    with subprocess.Popen(
        [sys.executable, "-P", __file__, task_name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield
        finally:
            process.kill()


def _exit_on_eof() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_on_eof, daemon=True).start()
    compile_once(sys.argv[1])
