"""The report's chart types, each of which can be drawn at any width."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from tracking.page.canvas import (
    FOREGROUND_COLOUR,
    SHADING_COLOUR,
    FigureFactory,
    get_colour,
    set_numeric_ticks,
    truncate_label,
)

LineStyle = Literal[
    "bold", "solid", "thin", "dashed", "joined", "steps", "dots", "rings", "halo", "crosses", "star"
]

_LINE_STYLES: dict[LineStyle, dict[str, Any]] = {
    "bold": {"linewidth": 1.5, "zorder": 4},
    "solid": {"linewidth": 1.0, "zorder": 3},
    "thin": {"linewidth": 0.6, "zorder": 1.9},
    "dashed": {"linewidth": 0.9, "linestyle": (0, (4, 2))},
    "joined": {"linewidth": 1.3, "marker": "o", "markersize": 3.5},
    "steps": {"linewidth": 1.5, "drawstyle": "steps-post"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3.5, "alpha": 0.7, "mew": 0},
    "rings": {"linestyle": "", "marker": "o", "markersize": 3.5, "fillstyle": "none", "mew": 0.6},
    "halo": {"linestyle": "", "marker": "o", "markersize": 8, "fillstyle": "none"},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 4},
    "star": {"linestyle": "", "marker": "*", "markersize": 11, "mew": 0, "zorder": 5},
}
_CHARACTER_WIDTH = 0.07  # Average width in inches.
_MIN_PANEL_WIDTH = 1.7


@dataclass(frozen=True)
class Line:
    """A curve or a set of points.

    Attributes:
        colour_index: Index into the palette, so that a model has one colour in all figures.
        band: The lower and upper bounds of a shaded band around the curve.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    colour_index: int | None = None
    line_style: LineStyle = "solid"
    band: tuple[ArrayLike, ArrayLike] | None = None


@dataclass(frozen=True)
class Panel:
    """One subplot, whose x values may be dates.

    Attributes:
        shaded_ranges: Ranges of x with a shaded background.
        y_label: If not empty, overrides the figure's y label. `x_label` does the same for x.
        categories: The labels of x = 0, 1, ..., if x is categorical.
    """

    title: str
    lines: Sequence[Line]
    shaded_ranges: Sequence[tuple[Any, Any]] = ()
    y_label: str = ""
    x_label: str = ""
    categories: Sequence[str] = ()
    is_x_log: bool = False


class Score(NamedTuple):
    """A model's score, with the bounds of its interval if it has one."""

    label: str
    colour_index: int | None
    estimate: float
    low: float | None
    high: float | None


def _defer_drawing[**Options](
    draw: Callable[Concatenate[float, Options], Figure],
) -> Callable[Options, FigureFactory]:
    """Curries `draw(width, ...)` into a function of the other arguments, then of `width`."""

    @functools.wraps(draw)
    def bind_arguments(*args: Options.args, **kwargs: Options.kwargs) -> FigureFactory:
        return lambda width: draw(width, *args, **kwargs)

    return bind_arguments


@_defer_drawing
def draw_panels(
    width: float,
    panels: Sequence[Panel],
    *,
    x_label: str,
    y_label: str,
    is_y_log: bool = False,
    is_x_integer: bool = True,
    n_columns: int = 2,
    height: float = 2.0,
) -> Figure:
    """Draws a grid of panels, each `height` inches high, under one legend."""
    is_narrow = width < 3 * _MIN_PANEL_WIDTH
    n_columns = min(max(n_columns // 2, 1) if is_narrow else n_columns, len(panels))
    n_rows, n_characters = math.ceil(len(panels) / n_columns), int((width - 0.8) / _CHARACTER_WIDTH)
    height *= 0.75 if is_narrow else 1.35 if len(panels) == 1 else 1
    legend_lines = {line.label: line for panel in panels for line in panel.lines}
    labels = [truncate_label(label, min(n_characters, 58)) for label in legend_lines]
    n_legend_columns = _count_legend_columns(labels, width)
    # Margins are fixed in inches, since a layout engine would take longer than the drawing.
    top, bottom = 0.4 + 0.19 * math.ceil(len(labels) / n_legend_columns), 0.48
    gap = 0.7 if any(panel.x_label for panel in panels) else 0.55
    total_height = top + n_rows * (height + gap) - gap + bottom
    figure, panel_width = Figure((width, total_height)), (width - 0.9) / n_columns
    grid = figure.add_gridspec(
        n_rows,
        n_columns,
        left=0.72 / width,
        right=1 - 0.18 / width,
        top=1 - top / total_height,
        bottom=bottom / total_height,
        hspace=gap / height,
        wspace=0.6 / panel_width,
    )
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(grid[index])
        _draw_panel(axes, panel, is_y_log)
        _set_x_ticks(axes, panel, min(int(1.2 * panel_width) + 1, 10), is_x_integer)
        axes.set_title(truncate_label(panel.title, int(0.85 * n_characters) // n_columns))
        panel_x_label = truncate_label(panel.x_label, 32)
        panel_y_label = truncate_label(panel.y_label, 32)
        is_bottom_panel = index + n_columns >= len(panels)
        axes.set_xlabel(panel_x_label or (x_label if is_bottom_panel else ""))
        has_new_y_label = panel_y_label not in ("", truncate_label(panels[index - 1].y_label, 32))
        axes.set_ylabel(
            (panel_y_label or y_label) if index % n_columns == 0 or has_new_y_label else ""
        )
    # Explicit handles, since a legend omits lines whose label starts with an underscore.
    handles = [
        Line2D([], [], color=get_colour(line.colour_index), **_LINE_STYLES[line.line_style])
        for line in legend_lines.values()
    ]
    legend = figure.legend(
        handles, ["-"] * len(labels), loc="upper center", ncols=n_legend_columns, columnspacing=1
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return figure


def _count_legend_columns(labels: Sequence[str], width: float) -> int:
    """Returns the largest column count at which a legend of `labels` fits in `width` inches."""
    for n_columns in range(len(labels), 1, -1):
        columns = np.array_split([len(label) for label in labels], n_columns)
        if sum(0.45 + _CHARACTER_WIDTH * column.max() for column in columns) < width:
            return n_columns
    return 1


def _set_x_ticks(axes: Axes, panel: Panel, n_ticks: int, is_integer: bool) -> None:
    if panel.categories:
        max_length = 9 * n_ticks // len(panel.categories)
        axes.set_xticks(
            range(len(panel.categories)),
            [truncate_label(name, max(max_length, 5)) for name in panel.categories],
        )
        axes.set_xlim(-0.5, len(panel.categories) - 0.5)
    elif panel.lines and np.asarray(panel.lines[0].x).dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=max(n_ticks + 2, 6))
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        set_numeric_ticks(axes.xaxis, n_ticks, is_integer=is_integer)


def _draw_panel(axes: Axes, panel: Panel, is_y_log: bool) -> None:
    axes.set_yscale("log" if is_y_log else "linear")
    axes.set_xscale("log" if panel.is_x_log else "linear")
    axes.margins(x=0.02)
    for line in panel.lines:
        options = {"color": get_colour(line.colour_index), **_LINE_STYLES[line.line_style]}
        if np.size(line.x) == 1:
            options.setdefault("marker", "o")
        axes.plot(line.x, line.y, **options)
        if line.band is not None:
            axes.fill_between(line.x, *line.band, color=options["color"], alpha=0.16, linewidth=0)
    for low, high in panel.shaded_ranges:
        axes.axvspan(low, high, color=SHADING_COLOUR, linewidth=2, zorder=0)
    axes.grid(axis="y")
    set_numeric_ticks(axes.yaxis)


@_defer_drawing
def draw_scores(width: float, scores: Sequence[Score], *, x_label: str, is_ratio: bool) -> Figure:
    """Draws each score with its interval. Ratios get a log axis and a reference line at 1."""
    axes = _create_row_axes(width, [score.label for score in scores], x_label)
    if is_ratio:
        axes.set_xscale("log")
        axes.axvline(1, color=FOREGROUND_COLOUR, **_LINE_STYLES["dashed"])
    for row, score in enumerate(scores):
        if score.low is not None and score.high is not None:
            axes.plot(
                [score.low, score.high],
                [row, row],
                color=get_colour(score.colour_index),
                linewidth=2,
            )
        axes.plot(score.estimate, row, "o", color=get_colour(score.colour_index), markersize=5.5)
    set_numeric_ticks(axes.xaxis, int(width / 1.2))
    return axes.figure  # type: ignore[return-value]


@_defer_drawing
def draw_bars(width: float, fractions: Mapping[str, float], *, x_label: str) -> Figure:
    """Draws `fractions` as horizontal bars labelled in percent, with the first at the top."""
    axes = _create_row_axes(width, list(fractions), x_label)
    bars = axes.barh(
        range(len(fractions)), list(fractions.values()), height=0.62, color=get_colour(0)
    )
    axes.bar_label(bars, fmt="{:.0%}", padding=3)
    axes.margins(x=0.8 / width)
    axes.locator_params(axis="x", nbins=int(width))
    axes.xaxis.set_major_formatter("{x:.0%}")
    return axes.figure  # type: ignore[return-value]


def _create_row_axes(width: float, labels: Sequence[str], x_label: str) -> Axes:
    labels = [truncate_label(label, int(6 * width)) for label in labels]
    height = 0.24 * len(labels)
    left, total_height = 0.2 + _CHARACTER_WIDTH * max(map(len, labels)), height + 0.6
    axes = Figure((width, total_height)).add_axes(
        (left / width, 0.5 / total_height, (width - left - 0.2) / width, height / total_height)
    )
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0, labelsize=8.5)
    axes.set_xlabel(x_label, loc="right")
    axes.grid(axis="x")
    return axes


@_defer_drawing
def draw_heat_map(
    width: float,
    scores: np.ndarray,
    axis_names: Sequence[str],
    ticks: Sequence[Sequence[str]],
    *,
    star_cell: tuple[int, int] | None,
    dot_cells: Sequence[tuple[int, int]],
    is_log: bool,
) -> Figure:
    """Draws `scores[y, x]` in colour, with markers at `star_cell` and `dot_cells`.

    Cells are (x, y) pairs. `axis_names` and `ticks` also list x first.
    """
    figure = Figure((width, min(1.3 + 0.35 * len(scores), 6)), layout="constrained")
    axes = figure.add_subplot()
    mesh = axes.pcolormesh(
        *(np.arange(n + 1) - 0.5 for n in scores.shape[::-1]),
        scores,
        norm=LogNorm() if is_log else None,
    )
    marker_style: dict[str, Any] = {
        "color": "white",
        "mec": FOREGROUND_COLOUR,
        "mew": 0.5,
        "alpha": 1,
    }
    axes.plot(
        [x for x, _ in dot_cells], [y for _, y in dot_cells], **_LINE_STYLES["dots"] | marker_style
    )
    if star_cell:
        axes.plot(*star_cell, **_LINE_STYLES["star"] | marker_style)
    for axis, name, labels, max_ticks in zip(
        (axes.xaxis, axes.yaxis), axis_names, ticks, (int(1.6 * width), 16), strict=True
    ):
        stride = math.ceil(len(labels) / max_ticks)
        axis.set_ticks(
            range(0, len(labels), stride), [truncate_label(label, 12) for label in labels[::stride]]
        )
        axis.set_label_text(truncate_label(name, 28))
    set_numeric_ticks(figure.colorbar(mesh, label="search score").ax.yaxis, 4)
    return figure
