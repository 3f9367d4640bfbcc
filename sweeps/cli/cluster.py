"""`cla-sweep submit` and `pull`, and the command that they run on a cluster's head."""

import os
import shlex
import sys
from typing import Annotated

import typer

from sweeps.cli import slurm
from sweeps.cli.options import (
    DEFAULT_DIR,
    Directory,
    Name,
    NewName,
    Overrides,
    SpecSource,
    format_command,
)
from sweeps.errors import UserError

DEFAULT_REMOTE_DIRECTORY = "~/cla-runs"
_NO_WORKER_MESSAGE = (
    "is accepted, but the cluster has no worker yet. If its log shows no trial within minutes, "
    "none could be started: `ray monitor cluster.yaml` shows why. The head is billed meanwhile"
)

DashboardAddress = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265."),
]
RemoteDirectory = Annotated[
    str, typer.Option("--remote-dir", metavar="DIR", help="The directory of sweeps on the head.")
]
StorageUri = Annotated[
    str | None,
    typer.Option(
        "--storage", metavar="URI", help="Where the sweep is backed up, such as s3://bucket/prefix."
    ),
]


def submit(
    source: SpecSource,
    sbatch_options: slurm.SbatchOptions = None,
    address: DashboardAddress = None,
    uses_slurm: slurm.UsesSlurm = False,
    max_requeues: slurm.MaxRequeues = None,
    is_dry_run: slurm.IsDryRun = False,
    name: NewName = None,
    overrides: Overrides = None,
    directory: Directory = DEFAULT_DIR,
    remote_directory: RemoteDirectory = DEFAULT_REMOTE_DIRECTORY,
    storage_uri: StorageUri = None,
) -> None:
    """Run a sweep on a cluster, detached, and print the job's id. The same command resumes it.

    With --address, a copy of the sweep in --dir is uploaded too,
    so that a new cluster continues from it.
    """
    from sweeps import api
    from sweeps.reporting import status
    from sweeps.search.progress import Progress
    from sweeps.submission.storage import validate_storage_uri

    if uses_slurm == (address is not None):
        raise UserError("submit requires either --slurm, or --address with a Ray dashboard's URL")
    if uses_slurm and storage_uri is not None:
        raise UserError("--storage requires --address. A Slurm job writes to --dir")
    if not uses_slurm and (sbatch_options or is_dry_run or max_requeues is not None):
        raise UserError("sbatch options, --dry-run and --max-requeues require --slurm")
    if storage_uri is not None:
        validate_storage_uri(storage_uri)
    progress = Progress()
    spec, cases = api.prepare_sweep(
        source, directory, progress, name=name, overrides=overrides or [], is_local=False
    )
    if address is None:
        slurm.submit_to_slurm(
            spec,
            cases,
            directory,
            sbatch_options or [],
            spec_files=api.list_spec_files(source),
            max_requeues=max_requeues,
            is_dry_run=is_dry_run,
        )
        return

    from sweeps.submission.remote import submit_sweep

    if "MLFLOW_TRACKING_URI" in os.environ:
        progress.notify("MLFLOW_TRACKING_URI is not sent: the sweep logs to the head's MLflow.")
    job_id, has_workers = submit_sweep(
        spec,
        cases,
        directory.expanduser() / spec.name,
        address=address,
        remote_directory=remote_directory,
        storage_uri=storage_uri,
        sources=api.list_spec_files(source),
    )
    print(job_id, flush=True)
    address_option = ["--address", address if "://" in address else f"http://{address}"]
    pull_options = address_option.copy()
    if remote_directory != DEFAULT_REMOTE_DIRECTORY:
        pull_options += ["--remote-dir", remote_directory]
    if storage_uri is not None:
        pull_options = ["--storage", storage_uri]
    steps = [
        [shlex.join(["ray", "job", "logs", "--follow", job_id, *address_option]), "# follow it"],
        [shlex.join(["ray", "job", "stop", job_id, *address_option]), "# stop it; submit resumes"],
        [format_command("pull", spec.name, *pull_options, directory=directory), "# at any time"],
    ]
    state = "is running on the cluster" if has_workers else _NO_WORKER_MESSAGE
    print(f"{spec.name} {state}. Next:", file=sys.stderr)
    print(*(f"  {line}" for line in status.align_columns(steps)), sep="\n", file=sys.stderr)


def pull(
    name: Name,
    address: DashboardAddress = None,
    directory: Directory = DEFAULT_DIR,
    remote_directory: RemoteDirectory = DEFAULT_REMOTE_DIRECTORY,
    storage_uri: StorageUri = None,
) -> None:
    """Download a submitted sweep, also while it runs. Local results are never overwritten.

    With --storage, it reads the backup, and no cluster is contacted.
    """
    from sweeps.record import Record
    from sweeps.reporting import status

    directory = directory.expanduser()
    if storage_uri is not None:
        from sweeps.submission.storage import Storage

        storage = Storage(storage_uri, name)
        if not storage.restore_record(directory / name):
            raise UserError(f"there is no sweep in {storage.location}")
        hint = "Pull again later; if its cluster is gone, submit resumes it."
    elif address is not None:
        from sweeps.submission.remote import pull_sweep

        is_running = pull_sweep(name, directory, address=address, remote_directory=remote_directory)
        state = "still running; pull again later" if is_running else "stopped; submit resumes it"
        hint = f"On the cluster the sweep is {state}."
    else:
        raise UserError("pull requires --address or --storage")
    record = Record(directory / name)
    print(status.describe_sweep(record), flush=True)
    if record.state != "finished":
        print(f"This copy is unfinished. {hint}", file=sys.stderr)


def on_head() -> None:
    """The entry point of the Ray jobs that `submit` and `pull` start."""
    from sweeps.submission.head import handle_request

    handle_request()
