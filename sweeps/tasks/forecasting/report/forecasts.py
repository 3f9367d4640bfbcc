"""Forecasts against the truth."""

import numpy as np

from sweeps.evaluation.request import Result
from sweeps.tasks.forecasting.report.runs import Runs
from sweeps.tasks.series.axes import break_at_gaps, get_row_coordinates, get_x_label, get_y_label
from sweeps.tasks.series.record import SeriesRecord
from tracking.page import Line, Panel, ReportFigure, Section, draw_panels

_MAX_STEPS_IN_A_SHARED_ROW = 150


def build_forecast_section(runs: Runs) -> Section | None:
    """Draws the last forecasts of the first model on each dataset."""
    if not runs.entries:
        return None
    record, first = runs.record, next(iter(runs.entries.values()))
    keys = [first.keys[index][0] for index, _ in record.manifest.plotted_cases]
    seed = "as predict gives them"
    if runs.is_final:
        exported = record.confirmation.exported if record.confirmation and 0 in runs.entries else []
        if exported and all(isinstance(record.get_result(key), Result) for key in exported):
            keys = exported
        else:
            seed = "under the first fresh seed"
    panels = [build_forecast_panel(record, index, key) for index, key in enumerate(keys)]
    caption = f"The last forecasts of {first.name}, {seed}. Each is drawn at its target."
    drawing = draw_panels(panels, x_label="", y_label="", height=1.6)
    figure = ReportFigure("forecasts", "Forecast against truth", caption, drawing)
    return Section("Forecasts", [figure], has_raw_rows=True)


def build_forecast_panel(record: SeriesRecord, index: int, key: str) -> Panel:
    """Returns one dataset's truth, and an evaluation's nearest and furthest forecasts."""
    curves = record.get_curves(key)
    series = record.load_case(index)
    horizons = record.manifest.spec.horizons
    stop, n_rows = int(curves["steps"][-1]), len(curves["forecasts"])
    if record.manifest.cases[1:]:
        n_rows = min(n_rows, _MAX_STEPS_IN_A_SHARED_ROW)
    rows = np.arange(stop - n_rows, stop)
    x, truth = break_at_gaps(get_row_coordinates(record, index, rows), series.truth[rows])
    lines = [Line("truth", x, truth, None, "thin")]
    for colour, (name, horizon) in enumerate(
        [("forecasts", horizons[0]), ("furthest", horizons[-1])]
    ):
        if name in curves:
            target_rows = rows[-len(curves[name]) :]
            forecasts = np.where(
                np.isnan(series.rows.values[target_rows - horizon]),
                np.nan,
                curves[name][-len(target_rows) :],
            )
            lines.append(
                Line(
                    f"{horizon:,} ahead",
                    get_row_coordinates(record, index, target_rows),
                    forecasts,
                    colour,
                    "dots",
                )
            )
    dataset = record.manifest.cases[index]
    return Panel(series.name, lines, y_label=get_y_label(dataset), x_label=get_x_label(dataset))
