"""The `cla-sweep` command. Each command imports what it needs only when it runs."""

import contextlib
import gc
import io
import re
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

import typer

from sweeps.address_space import describe_address_space_limit
from sweeps.cli.cluster import on_head, pull, submit
from sweeps.cli.export import export, verify
from sweeps.cli.lifecycle import delete, stop
from sweeps.cli.outputs import wrap_write_errors
from sweeps.cli.predict import detect, predict
from sweeps.cli.report import report
from sweeps.cli.results import compare, curves
from sweeps.cli.run import run
from sweeps.cli.slurm import JOB_COMMAND, run_slurm_job
from sweeps.cli.status import status, trials
from sweeps.cli.ui import sync, ui
from sweeps.errors import SweepError, UserError

_ALLOCATION_FAILURE_PATTERN = re.compile(
    "failed to map|cannot allocate|can't start new thread", re.I
)

app = typer.Typer(
    name="cla-sweep",
    help="Hyperparameter sweeps of the Cortical Learning Algorithm. Try: cla-sweep run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run)
app.command()(status)
app.command()(stop)
app.command()(delete)
app.command()(trials)
app.command()(curves)
app.command()(compare)
app.command()(export)
app.command()(verify)
app.command()(report)
app.command()(ui)
app.command()(sync)
app.command()(predict)
app.command()(detect)
app.command()(submit)
app.command()(pull)
app.command(hidden=True)(on_head)
app.command(JOB_COMMAND, hidden=True)(run_slurm_job)


def main() -> None:
    """Runs the command. A user error exits 2 and a failed sweep 1, each with one message."""
    gc.set_threshold(50_000)  # The default traverses the libraries' many objects too often.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _buffer_stdout():
            app(prog_name="cla-sweep")
    except (UserError, SweepError, OSError, MemoryError) as error:
        is_user_error = isinstance(
            error, UserError | FileNotFoundError | PermissionError | IsADirectoryError
        )
        _exit_with_error(error, exit_code=2 if is_user_error else 1)
    except (ImportError, RuntimeError) as error:
        # Raised when a library cannot be mapped, and when a thread cannot start.
        if describe_address_space_limit() and _ALLOCATION_FAILURE_PATTERN.search(str(error)):
            _exit_with_error(error, exit_code=1)
        raise


def _exit_with_error(error: Exception, *, exit_code: int) -> NoReturn:
    message = str(error) or "out of memory"
    limit = describe_address_space_limit()
    if limit and exit_code == 1 and limit not in message:
        message += f"\nA possible cause: {limit}."
    print(f"cla-sweep: {message}", file=sys.stderr)
    sys.exit(exit_code)


@contextlib.contextmanager
def _buffer_stdout() -> Iterator[None]:
    """Gives standard output a buffer, without which Python ignores a partial write."""
    stdout = io.TextIOWrapper(
        io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False)),
        encoding=sys.stdout.encoding,
        errors="backslashreplace",  # Not every terminal can show an α.
        line_buffering=True,
    )
    try:
        with contextlib.redirect_stdout(stdout):
            yield
    finally:
        with wrap_write_errors("standard output"):
            stdout.close()
