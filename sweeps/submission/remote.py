"""The client's side of `submit` and `pull`. The `head` module is the cluster's side."""

import contextlib
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from cla.io.permissions import Sources
from sweeps.record import Record
from sweeps.record.permissions import list_input_paths
from sweeps.spec import Spec
from sweeps.submission import transfer
from sweeps.submission.jobs import JobsClient
from sweeps.submission.stored import store_sweep
from sweeps.version import get_code_version

_PART_BYTES = 64 * 2**20  # Ray's limit for a `working_dir` upload is 100 MiB.


def submit_sweep(
    spec: Spec,
    cases: Sequence[Any],
    sweep_directory: Path,
    *,
    address: str,
    remote_directory: str,
    storage_uri: str | None = None,
    sources: Sources = (),
) -> tuple[str, bool]:
    """Starts or resumes a sweep on a cluster, and waits until the head accepts it.

    The upload includes the local copy in `sweep_directory`, if there is one. The copy on the head
    is private unless that one, the spec's input files and `sources` are all world-readable. Only
    the head accesses `storage_uri`.

    Returns:
        The job id, and whether the cluster has a worker.
    """
    client, local_copy = JobsClient(address), Record(sweep_directory)
    sources = [*list_input_paths(spec), *sources]
    with tempfile.TemporaryFile() as archive:
        with tempfile.TemporaryDirectory() as temporary_directory:
            staging_directory = Path(temporary_directory, spec.name)
            if local_copy.exists:
                sources += local_copy.source_paths
                transfer.merge_record(local_copy, staging_directory)
            store_sweep(spec, cases, staging_directory)
            transfer.write_archive(staging_directory, archive, sources)
        archive.seek(0)
        upload: dict[str, Any] = {
            "upload_id": secrets.token_hex(8),
            "code_version": get_code_version(),
        }
        # Each part has its own job, since Ray deletes an unused upload after 10 minutes.
        while (part := archive.read(_PART_BYTES)) and archive.peek(1):
            client.wait_for_status(client.start_job("upload", data=part, **upload))
        job_id = client.start_job(
            "run",
            data=part,
            metadata=_create_metadata(spec.name, remote_directory),
            directory=remote_directory,
            is_copy=local_copy.exists,
            storage_uri=storage_uri,
            **upload,
        )
        return job_id, client.wait_for_status(job_id)["has_workers"]


def pull_sweep(name: str, directory: Path, *, address: str, remote_directory: str) -> bool:
    """Merges the head's copy of a sweep into `directory`, and returns whether it is running."""
    client = JobsClient(address)
    with tempfile.TemporaryFile() as archive:
        job_id = client.start_job("download", directory=remote_directory, name=name)
        try:
            status = client.wait_for_status(job_id)
            client.download_file(job_id, status["file_name"], archive)
        finally:
            with contextlib.suppress(RuntimeError):  # Otherwise it exits after a timeout.
                client.terminate_job(job_id)
        with transfer.open_archive(archive) as (pulled, sources):
            transfer.import_record(pulled, directory / name, sources)
        return status["is_running"]


def stop_remote_sweep(name: str, *, address: str, remote_directory: str) -> bool:
    """Stops a submitted sweep and waits for its exit. Returns whether it had an active job."""
    client, metadata = JobsClient(address), _create_metadata(name, remote_directory)
    job_ids = [
        job.submission_id
        for job in client.list_jobs()
        if job.submission_id
        and not job.status.is_terminal()
        and metadata.items() <= (job.metadata or {}).items()
    ]
    for job_id in job_ids:
        client.terminate_job(job_id)
    return bool(job_ids)


def _create_metadata(name: str, remote_directory: str) -> dict[str, str]:
    """Returns the job metadata that identifies a sweep. `~/runs/` and `runs` are one directory."""
    return {"cla_sweep": str(PurePosixPath("~", remote_directory.removeprefix("~/"), name))}
