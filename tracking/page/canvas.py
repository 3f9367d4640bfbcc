"""The style and rendering that all figures share."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# In inches. At the page's width and at a phone's, one typographic point is then 1.4 pixels.
PAGE_WIDTH, COLUMN_WIDTH = 9.6, 3.5
FigureFactory = Callable[[float], Figure]
"""Creates a figure of the given width in inches."""
FOREGROUND_COLOUR = "#1c2128"
SHADING_COLOUR = "#eef1f5"
# The Okabe-Ito palette followed by Tol's. Both are distinguishable with colour blindness.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#882255", "#999933", "#332288", "#8c8c8c", "#44aa99", "#663300"),
)
_TICK_UNITS = ((1_000_000, "M"), (1000, "k"))

_STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "text.parse_math": False,  # A dollar sign in a name must not start mathtext.
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Automatic positioning would measure every tick label.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#59636e",
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#dde1e6",
    "grid.linewidth": 0.5,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # Journals reject Type 3 fonts.
    "svg.hashsalt": "",
}


@contextlib.contextmanager
def apply_style() -> Iterator[None]:
    """Applies the report's Matplotlib style, and restores the user's settings on exit."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Missing glyphs are tolerable, since the page's text contains every name in full.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def get_colour(index: int | None) -> str:
    """Returns the palette colour at `index`. None denotes a reference, such as actual values."""
    return FOREGROUND_COLOUR if index is None else _COLOURS[index % len(_COLOURS)]


def truncate_label(name: str, max_length: int) -> str:
    """Collapses whitespace in `name`, and elides its middle if it exceeds `max_length`."""
    name = " ".join(name.split())
    half_length = (max_length - 1) // 2
    return name if len(name) <= max_length else f"{name[:half_length]}…{name[-half_length:]}"


def set_numeric_ticks(axis: Axis, n_ticks: int = 6, *, is_integer: bool = False) -> None:
    """Sets about `n_ticks` decimal ticks on a linear or log `axis`, whose limits must be final."""
    low, high = sorted(axis.get_view_interval())
    locator: ticker.Locator = ticker.MaxNLocator(
        n_ticks, steps=[1, 2, 5, 10], integer=is_integer, min_n_ticks=1 if is_integer else 2
    )
    if axis.get_scale() == "log" and high > 6 * low:
        multiples = (1, 2, 5) if high < 60 * low else (1, 3) if high < 1000 * low else (1,)
        locator = ticker.LogLocator(subs=multiples, numticks=n_ticks + 3)
    axis.set_major_locator(locator)
    ticks = [tick for tick in locator() if low <= tick <= high]
    divisor, suffix = next(
        (unit for unit in _TICK_UNITS if high < 1e9 and all(tick % unit[0] == 0 for tick in ticks)),
        (1, ""),
    )
    axis.set_major_formatter(lambda tick, _: f"{tick / divisor:,.8g}{suffix}" if tick else "0")
    axis.set_minor_locator(ticker.NullLocator())


@apply_style()
def render_figure(draw: FigureFactory, width: float, file_format: str) -> bytes:
    """Renders a figure as png, svg or pdf. Equal figures give identical bytes."""
    variable_metadata_key = {"png": "Software", "svg": "Date", "pdf": "CreationDate"}[file_format]
    draw(width).savefig(
        file := io.BytesIO(), format=file_format, metadata={variable_metadata_key: None}
    )
    return file.getvalue()
