"""The score against the studied parameter."""

import math
from collections.abc import Mapping, Sequence

from sweeps.evaluation.model import CurveParameter
from sweeps.record import Confirmation, Record
from sweeps.record.verdict import (
    CurvePoint,
    ParameterCurve,
    Value,
    Verdict,
    format_number,
    format_value,
)
from sweeps.reporting.report.comparison import build_comparison_cells, build_interval_cell
from tracking.page import Block, Cell, Line, Panel, ReportFigure, Section, Table, draw_panels
from tracking.page.canvas import FigureFactory


def build_curve_section(
    record: Record, confirmation: Confirmation, verdict: Verdict
) -> Section | None:
    """Draws and lists the score at each value, overall and on each dataset."""
    spec = record.manifest.spec
    parameter = record.manifest.spec.curve_parameter
    curve_verdict = verdict.study
    if not (parameter and curve_verdict):
        return None
    symbol = parameter.symbol
    off = parameter.off_name
    stem = parameter.name if parameter.off else "curve"
    label = spec.resolved_objective.label[0].upper() + spec.resolved_objective.label[1:]
    is_ratio = spec.resolved_objective.is_ratio
    title = f"{label} against {symbol}"
    header = [
        symbol,
        "Same model for",
        "Score",
        f"{label} {'over' if is_ratio else 'minus'} {off}'s",
        f"Against {off}",
        "Against the best",
    ]
    figure_caption = (
        f"The winner's config at each {symbol}, on the same seeds and rows, with a pointwise 95% "
        f"band. The star is the best {symbol}, which is exported. The selection chose it, so it "
        "need not look best here. Values that are not significantly different are ringed."
    )
    caption = (
        f"{parameter.explain_equivalence(confirmation.measured[0].params)} The paired intervals "
        f"hold at 95% for all the {symbol} of a curve together."
    )
    selection_scores = {
        entry.params[parameter.name]: record.compute_score(entry.keys)
        for entry in confirmation.candidates
    }
    overall_header = header
    if selection_scores:
        overall_header = [*header, "Selection score"]
        caption += " The selection score, on the search and selection seeds, chose the best."
    is_alone = len(curve_verdict.datasets) == 1
    blocks: list[Block] = [
        ReportFigure(
            stem,
            title,
            figure_caption,
            _draw_curves(
                curve_verdict.datasets if is_alone else [curve_verdict.overall], parameter, is_ratio
            ),
        ),
        Table(
            f"Score at each {symbol}",
            caption,
            overall_header,
            _build_rows(curve_verdict.overall, selection_scores),
        ),
    ]
    if not is_alone:
        curves = curve_verdict.datasets[: len(record.manifest.plotted_cases)]
        rows: list[Sequence[Cell] | str] = []
        for curve in curves:
            rows += [curve.dataset or "", *_build_rows(curve, {})]
        caption = (
            f"A dataset's best {symbol} is the one that export --dataset writes. The intervals of "
            "the comparisons hold for all the datasets together."
        )
        blocks += [
            ReportFigure(
                f"{stem}_by_dataset",
                f"{title}, by dataset",
                caption,
                _draw_curves(curves, parameter, is_ratio),
            ),
            Table(f"Score at each {symbol}, by dataset", caption, header, rows, is_collapsed=True),
        ]
    return Section(title, blocks)


def _draw_curves(
    curves: Sequence[ParameterCurve], parameter: CurveParameter, is_ratio: bool
) -> FigureFactory:
    return draw_panels(
        [build_curve_panel(curve, parameter) for curve in curves],
        x_label=parameter.symbol,
        y_label="score",
        is_y_log=is_ratio,
        is_x_integer=False,
        n_columns=2 if len(curves) in (2, 4) else 3,
        height=1.8,
    )


def build_curve_panel(curve: ParameterCurve, parameter: CurveParameter) -> Panel:
    """Returns one curve's panel. With a keyword such as `auto`, the axis lists the values."""
    values = list(dict.fromkeys(point.alpha for point in [*curve.points, curve.best]))
    numbers = sorted(value for value in values if not isinstance(value, str))
    is_categorical = len(numbers) < len(values)

    def get_x(point: CurvePoint) -> float:
        return values.index(point.alpha) if is_categorical else float(point.alpha)

    xs, scores = [get_x(point) for point in curve.points], [point.score for point in curve.points]
    band = (
        [math.nan if score.low is None else score.low for score in scores],
        [math.nan if score.high is None else score.high for score in scores],
    )
    reference = next(point for point in curve.points if not point.versus_one_layer).score.estimate
    tied = [point for point in curve.points if point.is_like_best and point.versus_best]
    lines = [
        Line("score", xs, [score.estimate for score in scores], 0, "joined", band),
        Line(parameter.off_name, [xs[0], xs[-1]], [reference] * 2, None, "dashed"),
        Line("best", [get_x(curve.best)], [curve.best.score.estimate], 1, "star"),
        Line(
            "tied with the best",
            [get_x(point) for point in tied],
            [point.score.estimate for point in tied],
            1,
            "halo",
        ),
    ]
    title = curve.dataset or "Overall"
    if is_categorical:
        return Panel(title, lines, categories=[format_value(value) for value in values])
    return Panel(title, lines, is_x_log=0 < 30 * numbers[0] <= numbers[-1])


def _build_rows(
    curve: ParameterCurve, selection_scores: Mapping[Value, float]
) -> list[Sequence[Cell]]:
    rows: list[Sequence[Cell]] = []
    for point in curve.points if curve.best_trial is None else [*curve.points, curve.best]:
        is_other_trial = curve.best_trial is not None and not point.versus_best
        row = [
            Cell(
                format_value(point.alpha), f"(trial {curve.best_trial})" if is_other_trial else ""
            ),
            Cell(str(point.same_model or "")),
            build_interval_cell(point.score),
            *build_comparison_cells(point.versus_one_layer),
            build_comparison_cells(point.versus_best)[1]
            if point.versus_best
            else Cell("the best", css_class="strong"),
        ]
        if selection_scores:
            score = selection_scores.get(point.alpha)
            row.append(Cell("not eligible" if score is None else format_number(score)))
        rows.append(row)
    return rows
