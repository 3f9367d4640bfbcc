"""The figures over time: e(t) and transition counts."""

import functools
from collections.abc import Sequence

import numpy as np

from sweeps.record.verdict import format_number
from sweeps.reporting.report.comparison import build_interval_cell
from sweeps.tasks.forecasting.curves import has_transitions, scale_to_window
from sweeps.tasks.forecasting.objectives import compute_geometric_mean
from sweeps.tasks.forecasting.report.runs import Runs
from sweeps.tasks.series.axes import break_at_gaps, get_row_coordinates, get_x_label, get_y_label
from sweeps.tasks.series.scores import get_scored_span
from sweeps.verdicts.paired import compare
from tracking.curves import Curve as Points
from tracking.page import Block, Cell, Line, Panel, ReportFigure, Section, Table, draw_panels
from tracking.page.canvas import FigureFactory

_MAX_POINTS = 125
# A log axis cannot show 0, and rounding error would stretch it over a dozen empty decades.
_LOWEST_SHARE_OF_FIRST_ERROR = 1e-6
_TRANSITIONS: dict[str, tuple[str, str]] = {
    "case_1": ("Case I", "predictive cells that became active."),
    "case_2": ("Case II", "predictive cells whose column was not a candidate: false predictions."),
    "case_3": ("Case III", "predictive cells whose column was a candidate but lost."),
    "bursts": ("Bursts", "active columns in which no cell was predictive."),
}


def build_error_section(runs: Runs) -> Section | None:
    """Draws every model's e(t) on each dataset, and a small grid's cells by themselves too."""
    if not runs.entries:
        return None
    caption = (
        f"The absolute error summed over 100 steps, on a log scale. {_explain_bands(runs)} "
        "The scored steps are shaded. Errors near 0 are drawn at a millionth of the first error."
    )
    figures = [ReportFigure("error", "Prediction error e(t)", caption, _draw_errors(runs))]
    if cells := runs.select_cells():
        caption = "The same curves, without the compared models."
        figures.append(
            ReportFigure("error_of_cells", "The grid's cells", caption, _draw_errors(cells))
        )
    return Section("Error over time", figures)


def build_transition_section(runs: Runs) -> Section | None:
    """Draws the cell state transitions of every model that has a temporal memory."""
    runs = runs.filter_entries(functools.partial(has_transitions, runs.record))
    if not runs.entries:
        return None
    datasets = runs.record.manifest.plotted_cases
    panels = [
        Panel(
            title,
            _build_lines(runs.select_cells() or runs, index, name),
            y_label=dataset.name,
            x_label=get_x_label(dataset),
        )
        for index, dataset in datasets
        for name, (title, _) in _TRANSITIONS.items()
    ]
    n_columns, height = (2, 1.6) if len(datasets) <= 2 else (4, 1.35)
    drawing = draw_panels(panels, x_label="", y_label="", n_columns=n_columns, height=height)
    meanings = " ".join(f"{title}: {meaning}" for title, meaning in _TRANSITIONS.values())
    caption = f"Counts in 100 steps. {meanings} {_explain_bands(runs)}"
    blocks: list[Block] = [
        ReportFigure("transitions", "Transitions in the first layer", caption, drawing)
    ]
    return Section("Transition counts", [*blocks, _build_transition_table(runs)])


def _draw_errors(runs: Runs) -> FigureFactory:
    panels = []
    for index, dataset in runs.record.manifest.plotted_cases:
        first, stop = get_scored_span(dataset, is_final=runs.is_final)
        scored = tuple(get_row_coordinates(runs.record, index, np.array([first, stop - 1])))
        label = f"e(t), {get_y_label(dataset)}" if dataset.conventions else "e(t)"
        panels.append(
            Panel(
                dataset.name,
                _build_lines(runs, index, "error"),
                [scored],
                label,
                get_x_label(dataset),
            )
        )
    return draw_panels(panels, x_label="", y_label="", is_y_log=True, height=2.4)


def _explain_bands(runs: Runs) -> str:
    smoothing = f"Long runs are averaged down to {_MAX_POINTS} points."
    if all(len(entry.keys[0]) == 1 for entry in runs.entries.values()):
        return f"From {runs.seeds}. {smoothing}"
    return (
        f"Lines are medians over {runs.seeds}, and bands run from the 10th to the 90th "
        f"percentile. {smoothing}"
    )


def _build_lines(runs: Runs, dataset: int, name: str) -> list[Line]:
    thinned = []
    for entry in runs.entries.values():
        curves = [runs.record.get_curves(key) for key in dict.fromkeys(entry.keys[dataset])]
        steps = curves[0]["steps"]
        values = np.array([scale_to_window(arrays, name) for arrays in curves])
        thinned.append(Points(steps, values).downsample_points(_MAX_POINTS))
    lowest = 0.0
    if name == "error":
        first = np.median([values[np.isfinite(values)][0] for _, values in thinned])
        lowest = _LOWEST_SHARE_OF_FIRST_ERROR * (float(first) or 1)
    lines = []
    for (entry, colour, style), (steps, values) in zip(runs, thinned, strict=True):
        bands = np.percentile(np.maximum(values, lowest), [10, 50, 90], axis=0)
        x, (low, middle, high) = break_at_gaps(
            get_row_coordinates(runs.record, dataset, steps - 1), bands
        )
        lines.append(
            Line(entry.name, x, middle, colour, style, (low, high) if len(values) > 1 else None)
        )
    return lines


def _build_transition_table(runs: Runs) -> Table:
    record, (first, *others) = runs.record, runs.entries.values()
    rows: list[Sequence[Cell] | str] = []
    for index, dataset in record.manifest.plotted_cases:
        rows.append(dataset.name)
        for entry in (first, *others):
            cells = [Cell(entry.name)]
            for name in _TRANSITIONS:
                totals = [record.get_curves(key)[name].sum() for key in entry.keys[index]]
                note = ""
                if entry is not first:
                    ratio = build_interval_cell(
                        compare(
                            record, entry, first, curve=name, dataset=index, across_rows=False
                        ).effect
                    )
                    note = f"× {ratio.text} {ratio.note}"
                # One is added, as in the ratio, since a total may be 0.
                typical = compute_geometric_mean(total + 1 for total in totals) - 1
                cells.append(Cell(format_number(typical), note))
            rows.append(cells)
    caption = f"Totals over the whole run, as geometric means over {runs.seeds}."
    if others:
        caption += (
            f" Beside each is its paired ratio to {first.name}, with a 95% interval over seeds."
        )
    header = ["Model", *(title for title, _ in _TRANSITIONS.values())]
    return Table("Transition totals", caption, header, rows, is_collapsed=len(rows) > 16)
