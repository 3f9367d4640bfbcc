"""The jobs that `submit` and `pull` run on a Ray head."""

import contextlib
import json
import os
import stat
import sys
import time
from pathlib import Path
from typing import Any

import ray

from cla.io.permissions import get_private_temporary_directory
from cla.io.temporary_files import open_temporary_file, remove_abandoned_files
from sweeps.errors import SweepError, UserError
from sweeps.executors.ray.internals import JOB_CONFIG_VARIABLE
from sweeps.record import Record
from sweeps.submission import jobs, transfer
from sweeps.submission.backup import back_up_sweep
from sweeps.submission.storage import Storage
from sweeps.submission.stored import run_stored_sweep
from sweeps.version import format_version_mismatch, get_code_version

# A download need only start within this time: Ray keeps the file open until it ends.
_DOWNLOAD_TIMEOUT_SECONDS = 600


def handle_request() -> None:
    """Runs the command in the working directory's request, and reports its error to the client."""
    request = json.loads(Path(jobs.REQUEST_FILE).read_bytes())
    try:
        match request.pop("command"):
            case "upload":
                _append_part(**request)
                _print_status()
            case "run":
                _run_sweep(**request)
            case "download":
                _serve_archive(**request)
    except (UserError, SweepError, OSError) as error:
        _print_status(error=str(error), is_user_error=isinstance(error, UserError))
        raise


def _run_sweep(
    upload_id: str, code_version: str, directory: str, is_copy: bool, storage_uri: str | None
) -> None:
    """Runs the uploaded sweep. If `is_copy`, it is the client's copy, whose results are merged."""
    runs_directory = Path.home() / Path(directory).expanduser()
    archive = _append_part(upload_id, code_version)
    with contextlib.ExitStack() as upload, contextlib.ExitStack() as backup:
        upload.callback(archive.unlink)
        uploaded, sources = upload.enter_context(transfer.open_archive(archive))
        if sources and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)  # The job's log, in which results are printed.
        sweep_directory = runs_directory / uploaded.manifest.spec.name
        storage = Storage(storage_uri, sweep_directory.name) if storage_uri else None
        if storage:
            storage.create_directory(sources)
            storage.restore_record(sweep_directory)
        # If the ids differ, the spec alone determines whether the head's sweep may continue.
        if is_copy and not transfer.is_other_sweep(uploaded, sweep_directory):
            transfer.merge_record(uploaded, sweep_directory, sources=sources)

        def accept_sweep() -> None:
            upload.close()
            if storage:
                backup.enter_context(back_up_sweep(sweep_directory, storage, print))
            is_waiting = ray.is_initialized() and "CPU" not in ray.cluster_resources()
            _print_status(has_workers=not is_waiting)

        # Tasks would inherit the job's `working_dir`, which each node would then download.
        job_config = json.loads(os.environ[JOB_CONFIG_VARIABLE])
        os.environ[JOB_CONFIG_VARIABLE] = json.dumps(job_config | {"runtime_env": {}})
        run_stored_sweep(
            uploaded.directory,
            runs_directory=runs_directory,
            address=os.environ["RAY_ADDRESS"],
            spec_files=sources,
            on_start=accept_sweep,
        )


def _serve_archive(directory: str, name: str) -> None:
    """Keeps a snapshot of a sweep in Ray's log directory until the client stops this job."""
    runs_directory = Path.home() / Path(directory).expanduser()
    if not Record.list_all(runs_directory):
        raise UserError(f"there is no sweep in {runs_directory}; check --remote-dir")
    record = Record.from_name(name, runs_directory)
    is_running = record.state == "running"
    log_directory = Path(os.environ[jobs.LOG_DIRECTORY_VARIABLE])
    remove_abandoned_files(log_directory)
    with open_temporary_file(log_directory, 0o600) as (path, file):
        transfer.write_snapshot(record, file)
        file.flush()
        _print_status(file_name=path.name, is_running=is_running)
        time.sleep(_DOWNLOAD_TIMEOUT_SECONDS)


def _append_part(upload_id: str, code_version: str) -> Path:
    """Moves the job's part of an upload to the end of the archive, and returns that path."""
    if code_version != get_code_version():
        raise UserError(
            format_version_mismatch("the head", there=get_code_version(), here=code_version)
        )
    archive = get_private_temporary_directory() / f"upload-{upload_id}.zip"
    with archive.open("ab") as file:
        file.write(Path(jobs.DATA_FILE).read_bytes())
    Path(jobs.DATA_FILE).unlink()  # Ray would keep it in its cache.
    return archive


def _print_status(**status: Any) -> None:
    print(jobs.STATUS_PREFIX + json.dumps(status), flush=True)
