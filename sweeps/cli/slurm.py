"""`cla-sweep submit --slurm`, and the command that its batch script runs."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweeps.cli.options import format_command
from sweeps.executors.slurm import ADDRESS, DEFAULT_MAX_REQUEUES

if TYPE_CHECKING:
    from sweeps.spec import Spec

JOB_COMMAND = "slurm-job"

UsesSlurm = Annotated[bool, typer.Option("--slurm", help="Submit a Slurm job.")]
SbatchOptions = Annotated[
    list[str] | None,
    typer.Argument(metavar="[-- SBATCH_OPTIONS]", help="With --slurm: options for sbatch."),
]
MaxRequeues = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help=f"With --slurm: how often the job may be requeued; {DEFAULT_MAX_REQUEUES} by default.",
    ),
]
IsDryRun = Annotated[
    bool, typer.Option("--dry-run", help="With --slurm: print the batch script and submit nothing.")
]


def submit_to_slurm(
    spec: Spec,
    cases: Sequence[Any],
    directory: Path,
    sbatch_options: Sequence[str],
    *,
    spec_files: Sequence[Path],
    max_requeues: int | None,
    is_dry_run: bool,
) -> None:
    """Checks a sweep, stores it, submits its job, and prints the job's id."""
    from sweeps import api
    from sweeps.executors.slurm import jobs
    from sweeps.reporting.status import align_columns
    from sweeps.search.driver import create_manifest
    from sweeps.search.dry_run import describe_cpu_hours
    from sweeps.submission.stored import store_sweep

    sweep_directory = directory.expanduser().resolve() / spec.name
    command = [sys.executable, "-P", "-m", "sweeps", JOB_COMMAND, str(sweep_directory)]
    if max_requeues is None:
        max_requeues = DEFAULT_MAX_REQUEUES
    script = jobs.build_batch_script(
        command, sweep_directory, sbatch_options, max_requeues=max_requeues
    )
    api.check_launch(spec, cases, directory, is_local=True)
    if is_dry_run:
        print(script, end="", flush=True)
        print(describe_cpu_hours(create_manifest(spec, cases), cases), file=sys.stderr)
        return
    job = jobs.submit_job(
        script,
        sweep_directory,
        sbatch_options,
        store_sweep=lambda: store_sweep(spec, cases, sweep_directory, sources=spec_files),
        notify=lambda message: print(message, file=sys.stderr),
    )
    print(job.id, flush=True)
    steps = [
        [format_command("status", spec.name, "--watch", directory=directory), "# follow it"],
        [format_command("stop", spec.name, directory=directory), "# cancel it; submit resumes"],
    ]
    print(f"{spec.name} is submitted as Slurm job {job.id}. Next:", file=sys.stderr)
    print(*(f"  {line}" for line in align_columns(steps)), sep="\n", file=sys.stderr)


def run_slurm_job(sweep_directory: Path) -> None:
    """Runs a stored sweep on the current allocation."""
    from sweeps.submission.stored import run_stored_sweep

    run_stored_sweep(sweep_directory, address=ADDRESS)
