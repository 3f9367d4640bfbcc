"""Slurm's command-line programs."""

import dataclasses
import math
import os
import re
import subprocess

from sweeps.errors import SweepError, UserError

# These would filter or reformat the output, or make a command interactive.
_IGNORED_VARIABLE_PREFIXES = ("SQUEUE_", "SINFO_", "SCANCEL_", "SLURM_TIME_FORMAT")
_STATUS_FIELDS = ("State", "Reason", "TimeLimit", "TimeLeft", "PreemptTime", "RestartCnt", "UserID")
_DURATION_PATTERN = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")


class SlurmError(SweepError):
    """A Slurm command failed. The message is its own."""


@dataclasses.dataclass(frozen=True)
class JobStatus:
    """What `squeue` reports of a job.

    Attributes:
        state: Such as PENDING, RUNNING or COMPLETING.
        reason: Why it is pending or has ended, such as Priority or TimeLimit.
        limit_seconds: Its time limit; infinite without one.
        remaining_seconds: The time until that limit.
        is_preempted: Whether it has been selected for preemption.
        restart_count: How often it has been requeued.
        user_id: Its owner.
    """

    state: str
    reason: str
    limit_seconds: float
    remaining_seconds: float
    is_preempted: bool
    restart_count: int
    user_id: int


def run_slurm_command(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a command, and captures its output.

    Raises:
        UserError: The program is not installed.
        SlurmError: It failed.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_IGNORED_VARIABLE_PREFIXES)
    }
    try:
        result = subprocess.run(
            arguments, input=stdin, capture_output=True, text=True, env=environment
        )
    except FileNotFoundError:
        raise UserError(
            f"{arguments[0]}: command not found. Run this on a node of a Slurm cluster, with "
            "Slurm's programs on PATH"
        ) from None
    if result.returncode:
        raise SlurmError(result.stderr.strip() or f"{arguments[0]} exited {result.returncode}")
    return result


def fetch_job_status(job_id: str, *options: str) -> JobStatus | None:
    """Returns a job's status, or None if it has left the queue. `options` are for `squeue`."""
    fields = ",".join(f"{name}:0|" for name in _STATUS_FIELDS)
    try:
        output = run_slurm_command(
            "squeue", "--noheader", "--all", f"--jobs={job_id}", f"--Format={fields}", *options
        ).stdout
    except SlurmError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    # With --clusters there is a heading, even under --noheader.
    if not (rows := [line.split("|") for line in output.splitlines() if "|" in line]):
        return None
    state, reason, limit, remaining, preempt_time, restart_count, user_id, _ = rows[0]
    return JobStatus(
        state=state,
        reason=reason,
        limit_seconds=_parse_duration(limit),
        # INVALID is a negative time: the job has overrun its limit.
        remaining_seconds=0 if remaining == "INVALID" else _parse_duration(remaining),
        is_preempted=preempt_time[:1].isdigit(),
        restart_count=int(restart_count),
        user_id=int(user_id),
    )


def get_current_job_id() -> str:
    """Returns the id of the job that this process is in, or raises a UserError."""
    if "SLURM_JOB_ID" not in os.environ:
        raise UserError(
            "--address slurm needs a Slurm allocation, but SLURM_JOB_ID is not set. Run it in a "
            "batch script or under salloc, or use `cla-sweep submit SPEC --slurm`"
        )
    if "SLURM_ARRAY_TASK_ID" in os.environ:  # One task's SLURM_JOB_ID names the whole array.
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]


def _parse_duration(text: str) -> float:
    """Parses [DAYS-][HOURS:]MINUTES:SECONDS. UNLIMITED and NOT_SET are infinite."""
    if (match := _DURATION_PATTERN.fullmatch(text)) is None:
        return math.inf
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
