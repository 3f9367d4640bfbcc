"""The score against each searched parameter, and against a grid's two."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweeps.record import Record, Trial
from sweeps.record.verdict import Verdict, format_number, format_value
from sweeps.reporting import create_presentation
from sweeps.spec import ModelSpec, Range
from sweeps.verdicts.importance import count_needed_trials, find_importances
from sweeps.verdicts.naming import join_names
from tracking.page import (
    Block,
    Cell,
    Line,
    LineStyle,
    Panel,
    ReportFigure,
    Section,
    Table,
    draw_bars,
    draw_heat_map,
    draw_panels,
)

_MAX_PANELS = 24


def build_parameter_section(record: Record) -> Section | None:
    """Shows each search's scores by parameter, and which parameters mattered."""
    blocks: list[Block] = []
    for search_index, search in enumerate(record.manifest.spec.searches):
        trials = [trial for trial in record.list_trials(search.name) if trial.rung_scores]
        varied = [
            name
            for name in search.dimensions
            if len({t.params[name] for t in trials if name in t.params}) > 1
        ]
        suffix = f"_{search_index + 1}" if search_index else ""
        if len(varied) > 1 and record.manifest.spec.get_sampler_name(search) != "grid":
            blocks.append(_build_importance_block(record, search, trials, varied, suffix))
        if varied:
            panels = [_build_slice_panel(search, name, trials) for name in varied[:_MAX_PANELS]]
            drawing = draw_panels(
                panels,
                x_label="",
                y_label="first score",
                is_y_log=record.manifest.spec.resolved_objective.is_ratio,
                is_x_integer=False,
                n_columns=3,
                height=1.4,
            )
            caption = "Each trial at its first score, which the pruned have too."
            blocks.append(
                ReportFigure(
                    f"slices{suffix}", f"Score by parameter for {search.name}", caption, drawing
                )
            )
    return Section("Parameters", blocks) if blocks else None


def _build_importance_block(
    record: Record, search: ModelSpec, trials: Sequence[Trial], varied: list[str], suffix: str
) -> Block:
    spec, n_needed = record.manifest.spec, count_needed_trials(len(varied))
    if len(trials) < n_needed:
        return f"{search.name} needs {n_needed} scored trials to rank its parameters."
    objective = spec.resolved_objective
    best = min(
        trials,
        key=lambda trial: (-len(trial.rung_scores), objective.to_loss(trial.rung_scores[-1])),
    )
    params = spec.build_params(search, best.params)
    ignored = [
        *best.inactive,
        *create_presentation(record).list_ineffective_params(search.model, params),
    ]
    if not (shares := find_importances(trials, [name for name in varied if name not in ignored])):
        return f"No parameter of {search.name} had a clear effect over its {len(trials):,} trials."
    caption = (
        f"The share of the variance in the ranks of {len(trials):,} trials that each explains, "
        "beyond those above it. Parameters without a clear effect are left out, as are those that "
        "the best trial ignores."
    )
    title = f"Parameter importance for {search.name}"
    return ReportFigure(
        f"importance{suffix}", title, caption, draw_bars(shares, x_label="importance")
    )


def _build_slice_panel(search: ModelSpec, name: str, trials: Sequence[Trial]) -> Panel:
    dimension = search.dimensions[name]
    names = [] if isinstance(dimension, Range) else dimension
    lines = []
    groups: list[tuple[str, int, LineStyle]] = [
        ("complete", 0, "dots"),
        ("stopped early", 9, "rings"),
    ]
    for label, colour, style in groups:
        group = [
            t
            for t in trials
            if name in t.params and (t.state == "complete") == (label == "complete")
        ]
        x = [names.index(t.params[name]) if names else t.params[name] for t in group]
        if group:
            lines.append(Line(label, x, [t.rung_scores[0] for t in group], colour, style))
    is_log = isinstance(dimension, Range) and dimension.log
    return Panel("", lines, x_label=name, categories=[*map(format_value, names)], is_x_log=is_log)


def build_grid_section(record: Record, verdict: Verdict | None) -> Section | None:
    """Draws a grid over two parameters. Only the verdict's winner is called the best."""
    spec, trials = record.manifest.spec, record.list_ranked_trials()
    if spec.sampler != "grid" or len(spec.main.dimensions) != 2 or spec.conditions or not trials:
        return None
    parameter = spec.curve_parameter
    x_name, y_name = sorted(
        spec.main.dimensions, key=lambda n: not parameter or n != parameter.name
    )
    winner = record.get_ranking()[0] if verdict else None
    if winner:  # Its trial may have been pruned, or not yet run.
        trials = [*trials, winner]
    xs, ys = (_list_values(record, trials, name) for name in (x_name, y_name))
    scores = np.full((len(ys), len(xs)), np.nan)
    for trial in trials:
        scores[ys.index(trial.params[y_name]), xs.index(trial.params[x_name])] = trial.score
    symbol = parameter.symbol if parameter else x_name
    star = (xs.index(winner.params[x_name]), ys.index(winner.params[y_name])) if winner else None
    rows, dots, objective = [], [], spec.resolved_objective
    find_best = np.nanargmax if objective.direction == "maximize" else np.nanargmin
    for y_index in np.flatnonzero(np.isfinite(scores).any(axis=1)).tolist():
        if verdict and star and star[1] == y_index:
            x_index, status = star[0], _describe_winner_cell(verdict, symbol)
        else:
            x_index = int(find_best(scores[y_index]))
            status = Cell(f"best search score of this row; not tested against its other {symbol}")
            dots.append((x_index, y_index))
        cells = (
            format_value(ys[y_index]),
            format_value(xs[x_index]),
            format_number(scores[y_index, x_index]),
        )
        rows.append([*map(Cell, cells), status])
    caption = "These are the search's own scores, so a row's best is partly chance."
    marks = "A dot marks each row's best search score."
    if star:
        marks = "The star is the winner. A dot marks the best search score of each other row."
    drawing = draw_heat_map(
        scores,
        [symbol, y_name],
        [[*map(format_value, xs)], [*map(format_value, ys)]],
        star_cell=star,
        dot_cells=dots,
        is_log=objective.is_ratio,
    )
    header = [y_name, symbol, "Search score", "Status"]
    return Section(
        "The grid",
        [
            ReportFigure(
                "heat_map", f"Score by {symbol} and {y_name}", f"{marks} {caption}", drawing
            ),
            Table(f"{symbol} at each {y_name}", caption, header, rows),
        ],
    )


def _describe_winner_cell(verdict: Verdict, symbol: str) -> Cell:
    text = "the winner"
    if verdict.best_value and (tied := verdict.best_value.tied):
        text += (
            f"; not significantly different from {symbol} = {join_names(map(format_value, tied))}"
        )
    return Cell(text, css_class="strong")


def _list_values(record: Record, trials: Sequence[Trial], name: str) -> list[Any]:
    dimension = record.manifest.spec.main.dimensions[name]
    tried = {trial.params[name] for trial in [*record.list_trials(), *trials]}
    return sorted(tried, key=float if isinstance(dimension, Range) else dimension.index)
