"""`cla-sweep stop` and `cla-sweep delete`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sweeps.cli.cluster import DEFAULT_REMOTE_DIRECTORY, RemoteDirectory
from sweeps.cli.options import DEFAULT_DIR, Directory, Name, format_command
from sweeps.errors import UserError

_STOP_TIMEOUT_SECONDS = 300.0


def stop(
    name: Name,
    address: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The dashboard of the Ray cluster that it was sent to."),
    ] = None,
    directory: Directory = DEFAULT_DIR,
    remote_directory: RemoteDirectory = DEFAULT_REMOTE_DIRECTORY,
) -> None:
    """Stop a sweep's driver or job, and wait for it. Running or submitting it again resumes."""
    if address is None:
        was_running = _stop_local_sweep(name, directory.expanduser())
    else:
        from sweeps.submission.remote import stop_remote_sweep

        was_running = stop_remote_sweep(name, address=address, remote_directory=remote_directory)
    print(f"{name} is stopped." if was_running else f"{name} is not running.", file=sys.stderr)


def delete(
    name: Name,
    is_confirmed: Annotated[bool, typer.Option("--yes", help="Do not ask to confirm.")] = False,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Delete a sweep's directory and its MLflow runs. A running or queued sweep is refused."""
    from sweeps.executors.slurm.jobs import find_active_job
    from sweeps.record import Record
    from sweeps.record.deletion import delete_record
    from sweeps.record.lock import has_driver
    from sweeps.reporting.mirror import delete_mirror

    record = Record.from_name(name, directory.expanduser())
    path = record.directory
    if path.is_symlink():
        raise UserError(f"{path} is a symbolic link. Remove it, or delete {path.resolve()} itself")
    # Reading the record also refuses a user's directory that merely has a file named sweep.json.
    trial_count = record.count_trials(record.manifest.spec.name)
    stop_hint = f"First run: {format_command('stop', name, directory=directory)}"
    if active := find_active_job(path):
        job, status = active
        raise UserError(f"sweep {name!r} has Slurm job {job.id} ({status.state}). {stop_hint}")
    if has_driver(path):
        raise UserError(f"sweep {name!r} is running. {stop_hint}")
    if not is_confirmed:
        question = f"Delete {path} ({trial_count} trials) and its MLflow runs?"
        typer.confirm(question, abort=True, err=True)
    delete_record(record, delete_mirror)
    print(f"{name} is deleted.", file=sys.stderr)


def _stop_local_sweep(name: str, directory: Path) -> bool:
    from sweeps.executors.slurm.jobs import find_active_job
    from sweeps.record import Record
    from sweeps.record.lock import stop_driver

    sweep_directory = Record.from_name(name, directory).directory
    if active := find_active_job(sweep_directory):
        active[0].cancel(timeout_seconds=_STOP_TIMEOUT_SECONDS)
    return stop_driver(sweep_directory, timeout_seconds=_STOP_TIMEOUT_SECONDS) or bool(active)
