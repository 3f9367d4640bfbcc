"""A sweep's state and results, as plain data and as text."""

import collections
import contextlib
from typing import Any

from sweeps.errors import UserError
from sweeps.executors.slurm.commands import SlurmError
from sweeps.executors.slurm.jobs import find_active_job
from sweeps.formatting import format_count
from sweeps.record import Record, Trial
from sweeps.record.contents import Activity
from sweeps.record.lock import get_driver_host
from sweeps.record.winner import list_adjusted_params
from sweeps.reporting import create_presentation


def summarise_sweep(record: Record) -> dict[str, Any]:
    """Returns what `status --json` prints."""
    spec, verdict = record.manifest.spec, record.verdict
    states = collections.Counter(trial.state for trial in record.list_trials())
    check_failure = outcome.check_failure if (outcome := record.outcome) else None
    best = None
    if not check_failure and (ranking := record.get_ranking()):
        confirmed = verdict and verdict.winner.score
        best = {
            "number": ranking[0].number,
            "score": ranking[0].score,
            "params": ranking[0].params,
            "adjusted": list_adjusted_params(record, ranking[0]),
            "confirmed": confirmed and confirmed.model_dump(),
        }
        best |= create_presentation(record).summarize_best(ranking[0].keys)
    return {
        "name": record.directory.name,
        **_summarise_state(record),
        "trials": {state: states[state] for state in ("complete", "pruned", "failed")},
        "planned_trials": spec.count_trials(spec.main),
        "best": best,
        "verdict": verdict and verdict.model_dump(mode="json"),
    } | ({"check_failure": check_failure} if check_failure else {})


def _summarise_state(record: Record) -> dict[str, Any]:
    summary: dict[str, Any] = {"state": record.state}
    with contextlib.suppress(UserError, SlurmError):  # Slurm is absent here, or unreachable.
        if summary["state"] != "finished" and (active := find_active_job(record.directory)):
            job, status = active
            summary["slurm_job"] = {"id": job.id, "state": status.state, "reason": status.reason}
            if summary["state"] == "interrupted":
                summary["state"] = "queued"
    spec, activity = record.manifest.spec, record.activity
    summary["rival_trials"] = {
        search.name: {
            "finished": record.count_trials(search.name),
            "planned": spec.count_trials(search),
        }
        for search in spec.searches
        if search.name != spec.name
    }
    if summary["state"] == "finished":
        phase = "finished"
    elif record.count_trials(spec.name) < spec.count_trials(spec.main):
        phase = "search"
    else:
        phase = "confirmation" if record.has_all_trials(spec) else "rival_search"
    summary |= {"phase": phase, "elapsed_seconds": activity and activity.elapsed_seconds}
    if activity and summary["state"] == "running":
        return summary | activity.model_dump() | {"host": get_driver_host(record.directory)}
    eta_seconds = 0 if phase == "finished" else None
    return summary | {"eta_seconds": eta_seconds, "busy_workers": 0, "workers": 0, "host": None}


def _describe_activity(summary: dict[str, Any]) -> list[str]:
    """Returns the lines about an unfinished sweep's phase, driver and job."""
    rivals = [
        f"{name} {counts['finished']} of {counts['planned']} trials"
        for name, counts in summary["rival_trials"].items()
    ]
    lines = ["; ".join([f"Phase: {summary['phase'].replace('_', ' ')}", *rivals])]
    if summary["workers"]:
        lines.append(f"On {summary['host']}: {Activity.model_validate(summary).format_clauses()}")
    if job := summary.get("slurm_job"):
        reason = "" if job["reason"] == "None" else f" ({job['reason']})"
        lines.append(f"Slurm job {job['id']}: {job['state']}{reason}")
    return lines


def compute_case_scores(record: Record, trial: Trial) -> dict[str, float | None]:
    """Returns a trial's score on each dataset, over the seeds that it got to, or None."""
    return {
        dataset.name: record.compute_score([keys])
        if record.has_score(keys) and not record.find_failure([keys])
        else None
        for dataset, keys in zip(record.manifest.cases, trial.keys, strict=True)
    }


def list_trial_rows(record: Record, study: str | None = None) -> list[dict[str, Any]]:
    """Returns a flat row for each trial. An inactive parameter is None."""
    trials, presentation = record.list_trials(study), create_presentation(record)
    sizes = dict.fromkeys(name for trial in trials for name in trial.size)
    rows = []
    for trial in trials:
        row: dict[str, Any] = {"number": trial.number, "state": trial.state, "score": trial.score}
        for name in trial.proposal:  # A function's parameter may have the name of a column.
            row[f"params/{name}" if name in (*row, "failure", "cpu_seconds") else name] = (
                trial.params.get(name)
            )
        row |= {"failure": trial.failure, "cpu_seconds": trial.cpu_seconds}
        if trial.state == "complete":
            row |= presentation.summarize_evaluations(trial.keys)
        row |= {f"score/{name}": x for name, x in compute_case_scores(record, trial).items()}
        rows.append(row | {f"size/{name}": trial.size.get(name) for name in sizes})
    return rows


def describe_sweep(record: Record, summary: dict[str, Any] | None = None) -> str:
    """Returns the state, the best trial and the verdict as text, from the record's `summary`."""
    summary, presentation = summary or summarise_sweep(record), create_presentation(record)
    counts = summary["trials"]
    lines = [
        f"{summary['name']}: {summary['state']}, {sum(counts.values())} of "
        f"{summary['planned_trials']} trials "
        f"({', '.join(f'{count} {state}' for state, count in counts.items())})"
    ]
    if summary["state"] != "finished":
        lines += _describe_activity(summary)
    if faults := record.find_faults():
        crashes = record.find_faults(retried_under=record.manifest.spec.timeout)
        remedy = "The same command" if crashes == faults else "A larger --set timeout"
        lines.append(
            f"{format_count(len(faults), 'evaluation')} crashed or timed out, which may have "
            f"changed the winner. {remedy} tries again."
        )
    if "check_failure" in summary:
        lines.append(f"There is no winner: {summary['check_failure']}")
    if best := summary["best"]:
        title = "Winner" if summary["verdict"] else "Best so far"
        origin = f"trial {best['number']}"
        if best["adjusted"]:
            origin += f" with another {', '.join(best['adjusted'])}"
        lines += ["", f"{title}: {origin}, search score {presentation.format_score(best['score'])}"]
        lines += align_columns(
            [[f"  {name}", str(value)] for name, value in best["params"].items()]
        )
    if verdict := record.verdict:
        heading, rows = presentation.tabulate_verdict(verdict)
        lines += ["", *filter(None, [heading]), *(f"  {line}" for line in align_columns(rows)), ""]
        lines += [*verdict.sentences, *(f"  Note: {note}" for note in verdict.notes)]
    return "\n".join(lines)


def align_columns(rows: list[list[str]]) -> list[str]:
    """Returns rows of cells as lines with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
