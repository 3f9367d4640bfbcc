"""`cla-sweep status` and `cla-sweep trials`."""

import contextlib
import csv
import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from sweeps.cli.options import DEFAULT_DIR, AsJson, Directory, Name
from sweeps.errors import SweepError, UserError, create_unknown_name_error
from tracking.spreadsheet import escape_formula

_WATCH_SECONDS = 2.0
_SLURM_WATCH_SECONDS = 10.0  # Each update then queries slurmctld, which all users share.


def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The sweep.")] = None,
    as_json: AsJson = False,
    is_watched: Annotated[
        bool, typer.Option("--watch", help="Follow the sweep until it has finished or stopped.")
    ] = False,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """List the sweeps, or show one, also while it runs."""
    from sweeps.record import Record
    from sweeps.reporting.status import describe_sweep, summarise_sweep

    if is_watched:
        if name is None:
            raise UserError("--watch requires the NAME of a sweep")
        _watch_sweep(Record.from_name(name, directory).directory, as_json=as_json)
    elif name is not None:
        record = Record.from_name(name, directory)
        print(json.dumps(summarise_sweep(record), indent=2) if as_json else describe_sweep(record))
    else:
        _list_sweeps(directory, as_json=as_json)


def _watch_sweep(sweep_directory: Path, *, as_json: bool) -> None:
    """Redraws the status on a terminal. Elsewhere it is repeated, and JSON takes one line."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from sweeps.record import Record
    from sweeps.reporting.status import describe_sweep, summarise_sweep

    console = Console()
    display = Live(console=console, auto_refresh=False, transient=True)
    with display if console.is_terminal and not as_json else contextlib.nullcontext():
        while True:
            record = Record(sweep_directory)  # A time budget changes the manifest.
            summary = summarise_sweep(record)
            text = json.dumps(summary) if as_json else describe_sweep(record, summary)
            if summary["state"] not in ("running", "queued"):
                break
            if display.is_started:
                display.update(Text(text), refresh=True)
            else:
                print(text, end="\n" if as_json else "\n\n", flush=True)
            time.sleep(_SLURM_WATCH_SECONDS if "slurm_job" in summary else _WATCH_SECONDS)
    print(text)


def _list_sweeps(directory: Path, *, as_json: bool) -> None:
    from sweeps.record import Record
    from sweeps.reporting.status import align_columns, summarise_sweep

    summaries = []
    for record in Record.list_all(directory):
        try:
            summaries.append(summarise_sweep(record))
        except (UserError, SweepError) as error:
            summaries.append(
                {"name": record.directory.name, "state": "unreadable", "error": str(error)}
            )
            print(f"cla-sweep: {error}", file=sys.stderr)
    if as_json:
        print(json.dumps(summaries, indent=2))
    elif summaries:
        header = ["name", "state", "trials", "search score", "confirmed"]
        print(*align_columns([header, *map(_format_overview_row, summaries)]), sep="\n")
    else:
        print(f"There is no sweep in {directory}.", file=sys.stderr)


def trials(
    name: Name,
    as_json: AsJson = False,
    model: Annotated[
        str | None, typer.Option(help="List the search of this compared model instead.")
    ] = None,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Print every finished trial, as CSV or JSON."""
    from sweeps.record import Record
    from sweeps.reporting.status import compute_case_scores, list_trial_rows

    record = Record.from_name(name, directory)
    searches = [search.name for search in record.manifest.spec.searches]
    if model is not None and model not in searches:
        raise create_unknown_name_error("searched model", model, searches)
    if as_json:
        fields = {"number", "state", "params", "score", "failure", "size"}
        trial_dicts = [
            trial.model_dump(include=fields) | {"scores": compute_case_scores(record, trial)}
            for trial in record.list_trials(model)
        ]
        print(json.dumps(trial_dicts, indent=2))
        return
    rows = list_trial_rows(record, model)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        map(escape_formula, rows[0]) if rows else ["number", "state", "score", "failure"]
    )
    writer.writerows(map(escape_formula, row.values()) for row in rows)


def _format_overview_row(summary: dict[str, Any]) -> list[str]:
    from sweeps.record.verdict import Interval, format_number

    if "error" in summary:
        return [summary["name"], summary["state"], "", "", ""]
    best = summary["best"]
    return [
        summary["name"],
        summary["state"],
        f"{sum(summary['trials'].values())}/{summary['planned_trials']}",
        format_number(best["score"]) if best else "",
        str(Interval(**best["confirmed"])) if best and best["confirmed"] else "",
    ]
