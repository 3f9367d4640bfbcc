"""How each search went."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sweeps.evaluation.objective import Objective
from sweeps.record import Confirmation, Record, Trial
from sweeps.record.verdict import format_number
from sweeps.verdicts.naming import format_params
from tracking.page import (
    Block,
    Cell,
    Line,
    Panel,
    ReportFigure,
    Section,
    Table,
    draw_panels,
)

_N_LISTED = 10


def build_history_section(record: Record, confirmation: Confirmation | None) -> Section | None:
    """Draws each search's scores in trial order, and lists its best and its failed trials."""
    searches = {
        name: trials for name in list_search_names(record) if (trials := record.list_trials(name))
    }
    if not searches:
        return None
    objective = record.manifest.spec.resolved_objective
    panels = [_build_panel(name, trials, objective) for name, trials in searches.items()]
    drawing = draw_panels(
        panels, x_label="trial", y_label="search score", is_y_log=objective.is_ratio
    )
    caption = (
        "These scores come from the search's own evaluations, so the best one is optimistic. A "
        "pruned trial is drawn at its last partial score, and a failed one beyond the worst score."
    )
    blocks: list[Block] = [ReportFigure("history", "Search history", caption, drawing)]
    if record.manifest.spec.search and record.get_ranking():
        blocks.append(_build_trial_table(record, confirmation))
    failures = Counter(
        (name, trial.failure)
        for name, trials in searches.items()
        for trial in trials
        if trial.failure
    )
    if failures:
        rows = [
            [Cell(name), Cell(f"{count:,}"), Cell(reason)]
            for (name, reason), count in failures.most_common(_N_LISTED)
        ]
        caption = f"{failures.total():,} in all; the commonest reasons."
        blocks.append(Table("Failed trials", caption, ["Search", "Trials", "Reason"], rows))
    return Section("Search history", blocks)


def list_search_names(record: Record) -> list[str]:
    """The sweep's own name if it searches, then those of the compared models that do."""
    return [model_spec.name for model_spec in record.manifest.spec.searches if model_spec.search]


def _build_panel(name: str, trials: Sequence[Trial], objective: Objective) -> Panel:
    complete = {trial.number: trial.score for trial in trials if trial.score is not None}
    pruned = {t.number: t.rung_scores[-1] for t in trials if t.state == "pruned" and t.rung_scores}
    scores = sorted([*complete.values(), *pruned.values()] or [1], key=objective.to_loss)
    failure_y = 1.5 * scores[-1] if objective.is_ratio else 1.1 * scores[-1] - 0.1 * scores[0]
    failed = {trial.number: failure_y for trial in trials if trial.state == "failed"}
    select_best = np.fmax if objective.direction == "maximize" else np.fmin
    best = select_best.accumulate([complete.get(trial.number, math.nan) for trial in trials])
    lines = [
        Line("pruned", list(pruned), list(pruned.values()), 9, "rings"),
        Line("complete", list(complete), list(complete.values()), 0, "dots"),
        Line("failed", list(failed), list(failed.values()), 1, "crosses"),
        Line("best so far", [trial.number for trial in trials], best, None, "steps"),
    ]
    return Panel(name, [line for line in lines if np.size(line.x)])


def _build_trial_table(record: Record, confirmation: Confirmation | None) -> Table:
    trials = record.get_ranking()[:_N_LISTED]
    names, reruns = [str(trial.number) for trial in trials], [""] * len(trials)
    finalists = confirmation.finalists if confirmation else []
    # The ranking starts with the finalists, in their order.
    for index, entry in enumerate(finalists[: len(trials)]):
        names[index] = entry.name.removeprefix("trial ")
        reruns[index] = (
            "failed"
            if record.find_failure(entry.keys)
            else format_number(record.compute_score(entry.keys))
        )
    rows = [
        [
            Cell(name),
            Cell(format_number(trial.rung_scores[-1])),
            Cell(rerun),
            Cell(format_number(trial.cpu_seconds)),
            Cell(format_params(trial.params)),
        ]
        for trial, name, rerun in zip(trials, names, reruns, strict=True)
    ]
    caption = "By their search scores."
    if confirmation:
        rule = "the best of them there is the winner"
        if confirmation.candidates:
            rule = "the best of them there then competed with the other values of its curve"
        caption = (
            f"The first is the winner. The finalists were run again on fresh seeds, and {rule}. "
            "The comparison above uses further seeds."
        )
    header = ["Trial", "Search score", "Run again", "CPU seconds", "Parameters"]
    return Table("Best trials", caption, header, rows)
