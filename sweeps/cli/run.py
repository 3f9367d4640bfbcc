"""`cla-sweep run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeps.cli.options import (
    DEFAULT_DIR,
    Directory,
    NewName,
    Overrides,
    SpecSource,
    format_command,
)

if TYPE_CHECKING:
    from sweeps.record import Manifest, Record


def run(
    source: SpecSource,
    name: NewName = None,
    overrides: Overrides = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0, help="Evaluations at once: by default one for each CPU; 0 runs without Ray."
        ),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(help="A Ray cluster to join (HOST:PORT), or slurm for this job's nodes."),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="TIME", help="Stop proposing after 90s, 30m or 2h, then confirm."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the resolved spec, the work and its CPU hours.")
    ] = False,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Run a sweep. The same command resumes it, and a larger `trials` extends it."""
    from sweeps import api
    from sweeps.record.winner import require_winner
    from sweeps.reporting import status
    from sweeps.search.budget import parse_duration
    from sweeps.search.driver import create_manifest
    from sweeps.search.progress import Progress
    from sweeps.usercode import isolate_imports

    progress, seconds = Progress(), None if duration is None else parse_duration(duration)
    with isolate_imports():
        spec, cases = api.prepare_sweep(
            source,
            directory,
            progress,
            name=name,
            overrides=overrides or [],
            is_local=address is None,
            is_timed=bool(seconds),
        )
        if dry_run:
            api.check_launch(spec, cases, directory, is_local=address is None)
            manifest = create_manifest(spec, cases)
            print(_describe_plan(manifest), flush=True)
            if address is None:
                from sweeps.search.dry_run import describe_cpu_hours

                progress.notify(describe_cpu_hours(manifest, cases))
            return
        try:
            record = api.launch_sweep(
                spec,
                cases,
                directory,
                progress,
                workers=workers,
                address=address,
                seconds=seconds,
                spec_files=api.list_spec_files(source),
            )
        except KeyboardInterrupt:
            progress.notify("Stopped. The same command resumes.")
            raise typer.Exit(130) from None
    require_winner(record)
    print(status.describe_sweep(record), flush=True)
    print(
        "\nNext:",
        *status.align_columns(_list_next_steps(record, directory)),
        sep="\n",
        file=sys.stderr,
    )


def _describe_plan(manifest: Manifest) -> str:
    """Returns the spec as YAML that runs the same sweep, with the work in comments."""
    from sweeps.search.workload import count_confirmation_evaluations
    from sweeps.spec.writing import write_spec

    spec, case_count = manifest.spec, len(manifest.cases)
    step_count = sum(case.count_steps(is_final=False) for case in manifest.cases)
    lines = [write_spec(spec)]
    for search in spec.searches:
        run_count = spec.count_trials(search) * spec.seeds
        steps = f" and {run_count * step_count:,} steps" if step_count else ""
        lines.append(
            f"# {search.model} search: {spec.count_trials(search):,} trials, at most "
            f"{run_count * case_count:,} evaluations{steps}"
        )
    count = count_confirmation_evaluations(manifest).total()
    return "\n".join([*lines, f"# confirmation: about {count:,} evaluations"])


def _list_next_steps(record: Record, directory: Path) -> list[list[str]]:
    from sweeps.reporting import create_presentation

    spec = record.manifest.spec
    names = [name for name in (spec.model, spec.objective) if name in spec.code]
    options = [word for name in names for word in ("--model", name)]
    steps = [
        (format_command("ui", spec.name, directory=directory), "the runs in MLflow"),
        (format_command("report", spec.name, directory=directory), "one HTML page"),
        (format_command("export", spec.name, "-o", "best.json", directory=directory), "the winner"),
        (format_command("verify", "best.json", *options), "replay it"),
    ]
    if suggestion := create_presentation(record).suggest_command():
        steps.append((format_command(*suggestion[0]), suggestion[1]))
    return [[f"  {command}", f"# {purpose}"] for command, purpose in steps]
