"""The sections on detectors."""

from sweeps.record import Confirmation
from sweeps.reporting.report.comparison import build_comparison_cells, build_config_table
from sweeps.tasks.detection.alarm_plots import draw_alarms
from sweeps.tasks.detection.metrics import (
    describe_test_data,
    format_metrics,
    format_nab_score,
    summarise_detection,
)
from sweeps.tasks.series.record import SeriesRecord, SeriesVerdict
from tracking.page import Cell, Section, Table

_FIGURES = (
    "Precision is the share of alarms that lie in a window, recall the share of windows with an "
    "alarm, and delay the mean rows from such a window's start to its first alarm."
)


def build_detector_section(
    record: SeriesRecord, confirmation: Confirmation, verdict: SeriesVerdict
) -> Section:
    """Lists the measured detectors, and the winner on each series."""
    rows = [
        [
            Cell(model.name, css_class="strong" if model is verdict.winner else ""),
            Cell(format_nab_score(model.score) if model.score else f"Failed: {model.failure}"),
            *map(Cell, format_metrics(model.detection).values()),
            *build_comparison_cells(model.versus_winner),
        ]
        for model in verdict.models
    ]
    headings = [heading[0].upper() + heading[1:] for heading in format_metrics({})]
    header = ["Model", "NAB score", *headings, "Cost over the winner's", "Against the winner"]
    caption = (
        f"On {describe_test_data(record)}. NAB's score is 100 for a perfect detector and 0 for one "
        f"that never alarms; the cost is what it lacks of 100. {_FIGURES} range_rule alarms at a "
        "value 5% beyond the range of all earlier ones."
    )
    tables = [Table("All detectors", caption, header, rows)]
    if not verdict.winner.failure:
        by_series = [
            [
                Cell(dataset.name),
                *map(Cell, format_metrics(summarise_detection(record, [keys])).values()),
            ]
            for dataset, keys in zip(
                record.manifest.cases, confirmation.measured[0].keys, strict=True
            )
            if keys
        ]
        caption = "A series without a window has no score."
        tables.append(
            Table(
                "The winner by series", caption, ["Series", *headings], by_series, is_collapsed=True
            )
        )
    return Section("Comparison", [*tables, build_config_table(record, confirmation)])


def build_alarm_section(record: SeriesRecord) -> Section | None:
    """Draws the series."""
    figures = draw_alarms(record)
    return Section("Alarms", figures, has_raw_rows=True) if figures else None
