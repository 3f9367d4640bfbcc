"""Runs the `cla-sweep` command line."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from unittest import mock

from sweeps import cli


def run_command(directory, *arguments, under=()):
    """Runs a command in a new interpreter. `under` is a wrapper program with its arguments."""
    program = [*under, sys.executable, "-P", "-m", "sweeps", *arguments]
    return subprocess.run(program, cwd=directory, capture_output=True, text=True)


def invoke_command(directory, *arguments):
    """Runs a command in this process, which saves the start of an interpreter.

    The result is that of `run_command`, except that an exception which would print a traceback
    propagates. Output is captured by file descriptor, so that of child processes is included.
    """
    argv = ["cla-sweep", *map(str, arguments)]
    with contextlib.ExitStack() as stack:
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
        with (
            contextlib.chdir(directory),
            mock.patch.object(sys, "argv", argv),
            _redirect_stream("stdout", 1, stdout),
            _redirect_stream("stderr", 2, stderr),
        ):
            exit_code = _call_main()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(argv, exit_code, stdout.read(), stderr.read())


def _call_main():
    handler = signal.getsignal(signal.SIGTERM)
    try:
        cli.main()
    except SystemExit as system_exit:
        return system_exit.code or 0
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0


@contextlib.contextmanager
def _redirect_stream(name, descriptor, file):
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    # Never closed, since a logging handler that the command creates may keep it.
    stream = open(descriptor, "w", buffering=1, closefd=False)  # noqa: SIM115
    try:
        with mock.patch.object(sys, name, stream):
            yield
    finally:
        stream.flush()
        os.dup2(original, descriptor)
        os.close(original)
