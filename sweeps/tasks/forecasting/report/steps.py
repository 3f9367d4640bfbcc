"""The error at each step ahead."""

import numpy as np

from sweeps.tasks.forecasting.objectives import find_objective
from sweeps.tasks.forecasting.report.runs import Runs
from tracking.page import Line, Panel, ReportFigure, Section, draw_panels


def build_step_section(runs: Runs) -> Section | None:
    """Draws each model's error against the horizon, if there are several."""
    spec = runs.record.manifest.spec
    if not (runs.entries and spec.horizons[1:]):
        return None
    if not (indices := runs.record.list_scored_cases(next(iter(runs.entries.values())).keys)):
        return None
    lines = []
    for entry, colour, style in runs:
        losses = np.array(
            [runs.record.get_curves(key)["by_step"] for n in indices for key in entry.keys[n]]
        )
        scales = np.nanmean(losses[..., 1], axis=1, keepdims=True)
        ratios = (
            np.nanmean(losses[..., 0] / scales, axis=0)
            ** find_objective(spec.objective, spec.code).power
        )
        lines.append(Line(entry.name, np.array(spec.horizons), ratios, colour, style))
    caption = (
        f"The {spec.resolved_objective.label} at each step, over that of repeating the last "
        "value at all steps together, as a mean over seeds and series."
    )
    drawing = draw_panels(
        [Panel("", lines)],
        x_label="rows ahead",
        y_label=f"relative {spec.resolved_objective.label}",
        height=2.4,
    )
    return Section(
        "Error by step", [ReportFigure("steps", "Error by step ahead", caption, drawing)]
    )
