"""Each labelled series with its windows and the best detector's alarms."""

import numpy as np

from sweeps.tasks.series.axes import get_x_label, get_y_label
from sweeps.tasks.series.record import SeriesRecord
from tracking.page import Line, Panel, ReportFigure, draw_panels

_PER_PICTURE, _MAX_SERIES, _N_POINTS = 12, 60, 1000


def draw_alarms(record: SeriesRecord) -> list[ReportFigure]:
    """Draws the first series, those that were held out before the others."""
    if not (ranking := record.get_ranking()):
        return []
    keys, datasets = ranking[0].keys, record.manifest.cases
    if (confirmation := record.confirmation) and not record.find_failure(
        confirmation.measured[0].keys
    ):
        keys = [
            final or searched
            for final, searched in zip(confirmation.measured[0].keys, keys, strict=True)
        ]
    shown = sorted(
        (i for i in range(len(keys)) if keys[i]), key=lambda i: datasets[i].test_from > 0
    )
    panels = [_build_panel(record, index, keys[index][0]) for index in shown[:_MAX_SERIES]]
    caption = "Labelled windows are shaded. Alarms in the warm-up do not count, and are left out."
    if len(shown) > _MAX_SERIES:
        caption += f" Of {len(shown):,} series, the first {_MAX_SERIES} are drawn."
    return [
        ReportFigure(
            f"alarms_{start // _PER_PICTURE + 1}",
            f"The alarms of trial {ranking[0].number}",
            caption,
            draw_panels(panels[start : start + _PER_PICTURE], x_label="", y_label="", height=1.0),
        )
        for start in range(0, len(panels), _PER_PICTURE)
    ]


def _build_panel(record: SeriesRecord, index: int, key: str) -> Panel:
    series, alarms = record.load_case(index), record.get_curves(key)["alarms"]
    alarms, values = alarms[alarms >= series.score_from], series.rows.values
    windows = series.get_overlapping_windows(0, series.n_rows)
    is_true = np.searchsorted((windows + np.array([0, 1])).ravel(), alarms, "right") % 2 == 1
    # The least and the greatest of each stretch, so that no spike is lost.
    starts = np.arange(0, len(values), -(-len(values) // _N_POINTS))
    ends = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    x = np.arange(1, len(values) + 1) if series.rows.times is None else series.rows.times
    lines = [
        Line("value", x[starts].repeat(2), ends.ravel(), None, "thin"),
        Line("alarm in a window", x[alarms[is_true]], values[alarms[is_true]], 2, "star"),
        Line("false alarm", x[alarms[~is_true]], values[alarms[~is_true]], 1, "crosses"),
    ]
    prefix = f"Held out from row {series.test_from:,}" if series.test_from else "Held out"
    title = f"{prefix}: {series.name}" if series.test_from < series.n_rows else series.name
    dataset = record.manifest.cases[index]
    return Panel(
        title,
        lines,
        list(map(tuple, x[windows])),
        get_y_label(dataset),
        get_x_label(dataset, has_times=series.rows.times is not None),
    )
