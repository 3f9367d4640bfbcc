"""A sweep's batch job: its script, its submission, and the file that links the sweep to it."""

import contextlib
import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pydantic

from cla.io.files import write_file
from sweeps.errors import SweepError, UserError
from sweeps.executors.slurm import MAX_REQUEUES_VARIABLE
from sweeps.executors.slurm.commands import (
    JobStatus,
    SlurmError,
    fetch_job_status,
    run_slurm_command,
)

_JOB_FILE = "driver.slurm.json"
_UNSUPPORTED_OPTION_PATTERN = re.compile(r"(--array|--wrap|--wait|--test-only)(=.*)?|-a.*|-W")
_POLL_SECONDS = 1.0


class Job(pydantic.BaseModel):
    """The job that runs a sweep, or is queued to.

    Attributes:
        id: Slurm's job id.
        cluster: Its cluster, if it was submitted with `--clusters`.
        sweep_directory: Resolved. A copy of the directory does not own the job.
    """

    id: str
    cluster: str = ""
    sweep_directory: Path

    @property
    def cluster_options(self) -> list[str]:
        """The options with which Slurm's commands find the job."""
        return [f"--clusters={self.cluster}"] if self.cluster else []

    def write_link(self) -> None:
        """Records the job in its sweep's directory."""
        directory = self.sweep_directory
        write_file(directory / _JOB_FILE, self.model_dump_json().encode(), sources=[directory])

    def fetch_status(self) -> JobStatus | None:
        """Returns None if the job has left the queue, or its id now belongs to another's job."""
        status = fetch_job_status(self.id, *self.cluster_options)
        owner_id = (self.sweep_directory / _JOB_FILE).stat().st_uid
        return status if status and status.user_id == owner_id else None

    def cancel(self, *, timeout_seconds: float) -> None:
        """Runs `scancel`, and waits until the job has left the queue."""
        run_slurm_command("scancel", *self.cluster_options, self.id)
        deadline = time.monotonic() + timeout_seconds
        while status := fetch_job_status(self.id, *self.cluster_options):
            if time.monotonic() > deadline:
                raise SweepError(f"Slurm job {self.id} is still {status.state} after scancel")
            time.sleep(_POLL_SECONDS)


def find_active_job(sweep_directory: Path) -> tuple[Job, JobStatus] | None:
    """Returns the sweep's job if it is in the queue. Slurm is queried only if there was one."""
    try:
        job = Job.model_validate_json((sweep_directory / _JOB_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError, pydantic.ValidationError:
        return None
    if job.sweep_directory != sweep_directory.resolve():
        return None
    with contextlib.suppress(FileNotFoundError):  # The job has just removed its link.
        return (job, status) if (status := job.fetch_status()) else None
    return None


def remove_job_link(sweep_directory: Path) -> None:
    """Detaches a sweep from its job."""
    (sweep_directory / _JOB_FILE).unlink(missing_ok=True)


def build_batch_script(
    command: Sequence[str], sweep_directory: Path, options: Sequence[str], *, max_requeues: int
) -> str:
    """Returns a script that runs `command`. The user's `options` override its own.

    Raises:
        UserError: An option conflicts with running one driver, or cannot be a directive.
    """
    for option in options:
        if _UNSUPPORTED_OPTION_PATTERN.fullmatch(option):
            raise UserError(
                f"sbatch option {option!r} is not supported by submit. Call "
                "`cla-sweep run SPEC --address slurm` from your own batch script instead"
            )
    if options and not options[0].startswith("-"):
        raise UserError(f"{options[0]!r} is not an sbatch option")
    if re.search(r"[\\\r\n]", str(sweep_directory)):
        raise UserError(f"Slurm cannot log to {str(sweep_directory)!r}; choose another --dir")
    if any("\n" in option for option in options):
        raise UserError("an sbatch option must not contain a line break")
    log_pattern = str(sweep_directory).replace("%", "%%") + "/slurm-%j.log"
    directives = [
        [f"--job-name={sweep_directory.name}"],
        [f"--output={log_pattern}"],
        ["--open-mode=append"],
        ["--requeue"],
        ["--no-kill"],  # The job survives the failure of a worker node.
        options,
    ]
    lines = [
        "#!/bin/sh",
        *(f"#SBATCH {shlex.join(directive)}" for directive in directives if directive),
        f"export {MAX_REQUEUES_VARIABLE}={max_requeues}",
        f"exec {shlex.join(command)}",
    ]
    return "\n".join(lines) + "\n"


def submit_job(
    script: str,
    sweep_directory: Path,
    options: Sequence[str],
    *,
    store_sweep: Callable[[], None],
    notify: Callable[[str], None],
) -> Job:
    """Submits a job on hold, stores its sweep, and releases it. So a rejection stores nothing.

    Args:
        script: From `build_batch_script`.
        sweep_directory: Resolved.
        options: Repeated on the command line, where they override SBATCH_* variables too.
        store_sweep: Creates or updates `sweep_directory`.
        notify: Receives the warnings of `sbatch`.

    Raises:
        UserError: The sweep has a job already, or `sbatch` rejects this one.
    """
    if active := find_active_job(sweep_directory):
        raise UserError(
            f"sweep {sweep_directory.name!r} already has Slurm job {active[0].id} "
            f"({active[1].state}); `cla-sweep stop` cancels it"
        )
    try:
        result = run_slurm_command("sbatch", "--parsable", "--hold", *options, stdin=script)
    except SlurmError as error:
        raise UserError(str(error)) from None
    if warning := result.stderr.strip():
        notify(warning)
    if (match := re.search(r"^(\d+)(?:;(\S+))?$", result.stdout, re.MULTILINE)) is None:
        raise UserError(f"sbatch printed no job id: {result.stdout.strip()}")
    job = Job(id=match[1], cluster=match[2] or "", sweep_directory=sweep_directory)
    try:
        store_sweep()
        job.write_link()
        if not {"--hold", "-H"} & set(options):
            run_slurm_command("scontrol", *job.cluster_options, "release", job.id)
    except BaseException:
        run_slurm_command("scancel", *job.cluster_options, job.id)
        raise
    return job
