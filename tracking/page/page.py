"""A report's content and its HTML rendering. Strings in these records are text, never markup."""

import base64
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import jinja2

from tracking.page.canvas import COLUMN_WIDTH, PAGE_WIDTH, FigureFactory, render_figure


@dataclass(frozen=True)
class Cell:
    """A table cell, with an optional de-emphasised `note` such as an interval."""

    text: str
    note: str = ""
    css_class: Literal["", "good", "bad", "strong"] = ""
    n_columns: int = 1


@dataclass(frozen=True)
class Table:
    """A numbered table. A row that is a string is a heading for the rows below it.

    Attributes:
        is_collapsed: Whether the table is hidden until its caption is clicked.
    """

    kind: ClassVar[str] = "table"
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell] | str]
    is_collapsed: bool = False


@dataclass(frozen=True)
class ReportFigure:
    """A numbered figure. `name` is safe to use as a file name stem."""

    kind: ClassVar[str] = "figure"
    name: str
    title: str
    caption: str
    draw: FigureFactory

    @functools.cached_property
    def png(self) -> bytes:
        """The figure as a PNG image of width `PAGE_WIDTH`."""
        return render_figure(self.draw, PAGE_WIDTH, "png")

    def render_at_column_width(self, file_format: str) -> bytes:
        """Renders the figure at `COLUMN_WIDTH`, which fits a journal column or a phone."""
        return render_figure(self.draw, COLUMN_WIDTH, file_format)


@dataclass(frozen=True)
class Listing:
    """Preformatted text."""

    kind: ClassVar[str] = "listing"
    title: str
    text: str


Block = str | Table | ReportFigure | Listing


@dataclass(frozen=True)
class Section:
    """A section of the page. A block that is a string is a paragraph.

    Attributes:
        has_raw_rows: Whether the section plots or quotes rows of the data. If so, it is uploaded to
            a remote store only on request.
    """

    title: str
    blocks: Sequence[Block]
    has_raw_rows: bool = False


@dataclass(frozen=True)
class Page:
    """A report: the verdict's sentences, followed by the sections that support it.

    Attributes:
        metadata: Short items that are listed under the title.
        revision: Identifies the state of the sweep, so that a stale page can be detected.
    """

    title: str
    metadata: Sequence[str]
    sentences: Sequence[str]
    sections: Sequence[Section]
    notes: Sequence[str] = ()
    revision: str = ""

    @property
    def figures(self) -> list[ReportFigure]:
        """Every figure, in order."""
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, ReportFigure)]

    @property
    def tables(self) -> list[Table]:
        """Every table, in order."""
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, Table)]

    def to_html(self, template_name: str = "page") -> str:
        """Returns HTML with no scripts or external resources. "summary" gives a fragment."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("tracking.page", "templates"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["encode_data_url"] = _encode_data_url
        return environment.get_template(f"{template_name}.html").render(page=self)


def _encode_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
