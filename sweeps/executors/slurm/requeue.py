"""Stops a sweep before its job's time limit or on preemption, and requeues the job."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from cla.io.files import is_directory
from sweeps.errors import SweepError, UserError
from sweeps.executors.slurm import DEFAULT_MAX_REQUEUES, MAX_REQUEUES_VARIABLE
from sweeps.executors.slurm.commands import (
    JobStatus,
    SlurmError,
    fetch_job_status,
    get_current_job_id,
    run_slurm_command,
)
from sweeps.executors.slurm.jobs import Job, remove_job_link
from sweeps.interrupts import interrupt_main_thread

# A limit can be changed, and a batch script gets no signal when its grace time begins.
_POLL_SECONDS = 30.0
_MAX_MARGIN_SECONDS = 120.0
_MARGIN_SHARE_OF_LIMIT = 0.25


@contextlib.contextmanager
def requeue_at_job_end(sweep_directory: Path, notify: Callable[[str], None]) -> Iterator[None]:
    """Interrupts the block shortly before Slurm would, and requeues the job once it has exited.

    Nothing is requeued after `scancel`, `cla-sweep stop` or an error of the sweep.

    Raises:
        UserError: This process is not in a Slurm job.
        SweepError: The job has been requeued too often, or may not be.
        KeyboardInterrupt: The job has been requeued, and Slurm is about to end this process.
    """
    job = Job(id=get_current_job_id(), sweep_directory=sweep_directory.resolve())
    restart_count = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    max_requeues = _get_max_requeues()
    limit_message = (
        f"Slurm job {job.id} has reached its limit of {max_requeues} requeues "
        f"(--max-requeues, {MAX_REQUEUES_VARIABLE}). The sweep is saved; submit it again to resume"
    )
    if restart_count > max_requeues:  # Slurm requeues too, after a node failure or preemption.
        raise SweepError(limit_message)
    is_done, is_interrupted = threading.Event(), threading.Event()
    threading.Thread(
        target=_interrupt_at_job_end, args=(job.id, is_done, is_interrupted), daemon=True
    ).start()
    try:
        try:
            yield
        finally:
            is_done.set()
    # Slurm signals Ray's daemons too, which the driver may notice first.
    except KeyboardInterrupt, SystemExit, SweepError:
        status = None
        with contextlib.suppress(SlurmError):
            status = fetch_job_status(job.id)
        if status is None or status.restart_count > restart_count:
            raise
        if not _needs_requeue(status, is_interrupted=is_interrupted.is_set()):
            raise
        if restart_count == max_requeues:
            raise SweepError(limit_message) from None
        cause = "was preempted" if status.is_preempted else "reached its time limit"
        notify(
            f"Slurm job {job.id} {cause}. Requeueing it ({restart_count + 1} of {max_requeues})."
        )
        _requeue_job(job)
        raise KeyboardInterrupt from None
    remove_job_link(sweep_directory)  # A user's script may continue with other work.


def _interrupt_at_job_end(
    job_id: str, is_done: threading.Event, is_interrupted: threading.Event
) -> None:
    delay_seconds = 0.0
    while not is_done.wait(delay_seconds):
        delay_seconds = _POLL_SECONDS
        with contextlib.suppress(SlurmError, UserError):  # slurmctld may be busy or restarting.
            if (status := fetch_job_status(job_id)) and status.state == "RUNNING":
                margin_seconds = min(
                    _MAX_MARGIN_SECONDS, _MARGIN_SHARE_OF_LIMIT * status.limit_seconds
                )
                delay_seconds = min(delay_seconds, status.remaining_seconds - margin_seconds)
                if (status.is_preempted or delay_seconds <= 0) and not is_done.is_set():
                    is_interrupted.set()
                    interrupt_main_thread()
                    return


def _needs_requeue(status: JobStatus, *, is_interrupted: bool) -> bool:
    if status.state == "RUNNING":
        return is_interrupted or status.is_preempted
    return status.is_preempted or status.reason == "TimeLimit"


def _requeue_job(job: Job) -> None:
    if is_directory(job.sweep_directory):
        job.write_link()
    try:
        run_slurm_command("scontrol", "requeue", job.id)
    except SlurmError as error:
        raise SweepError(
            f"Slurm job {job.id} cannot be requeued: {error}. Only a batch job with --requeue can "
            "be. The sweep is saved; run or submit it again to resume"
        ) from None


def _get_max_requeues() -> int:
    text = os.environ.get(MAX_REQUEUES_VARIABLE, str(DEFAULT_MAX_REQUEUES))
    if not text.isdecimal():
        raise UserError(f"{MAX_REQUEUES_VARIABLE} is {text!r} but must be an integer, 0 or more")
    return int(text)
