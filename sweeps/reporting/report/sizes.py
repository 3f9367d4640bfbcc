"""The score against the model's size."""

from typing import Any

from sweeps.record import Record
from tracking.page import Line, LineStyle, Panel, ReportFigure, Section, draw_panels


def build_size_section(record: Record) -> Section | None:
    """Draws the trials that ran all their evaluations, and their Pareto front."""
    spec = record.manifest.spec
    if not (measure := next(iter([*spec.limits, *spec.model_definition.sizes]), None)):
        return None
    objective = spec.resolved_objective
    n_evaluations = spec.seeds * len(record.manifest.list_case_indices(is_final=False))
    points = sorted(
        (trial.size[measure], trial.rung_scores[-1], trial.number, trial.state == "complete")
        for trial in record.list_trials()
        if measure in trial.size and sum(map(len, trial.keys)) == n_evaluations
        if trial.state == "complete" or spec.find_exceeded_limit(trial.size)
        if trial.rung_scores
    )
    if len({size for size, *_ in points}) < 2:
        return None
    front = [points[0]]
    for point in points:
        if objective.to_loss(point[1]) < objective.to_loss(front[-1][1]):
            front.append(point)
    winners = [
        (trial.size[measure], trial.score)
        for trial in record.get_ranking()[:1]
        if measure in trial.size
    ]
    groups: list[tuple[str, list[Any], int | None, LineStyle]] = [
        ("front", front, None, "steps"),
        ("complete", [point for point in points if point[3]], 0, "dots"),
        ("over the limit", [point for point in points if not point[3]], 9, "rings"),
        ("winner", winners, 1, "star"),
    ]
    lines = [
        Line(name, [point[0] for point in group], [point[1] for point in group], colour, look)
        for name, group, colour, look in groups
        if group
    ]
    drawing = draw_panels(
        [Panel("", lines)], x_label=measure, y_label="search score", is_y_log=objective.is_ratio
    )
    caption = (
        "Each trial at the largest size that it reached. No trial is both smaller and better than "
        "one on the front. Trials that were stopped early are left out."
    )
    return Section(
        "Score against size", [ReportFigure("size", "Score against size", caption, drawing)]
    )
