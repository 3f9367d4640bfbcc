"""A self-contained HTML report, rendered from plain records."""

from tracking.page.charts import (
    Line,
    LineStyle,
    Panel,
    Score,
    draw_bars,
    draw_heat_map,
    draw_panels,
    draw_scores,
)
from tracking.page.page import Block, Cell, Listing, Page, ReportFigure, Section, Table

__all__ = [
    "Block",
    "Cell",
    "Line",
    "LineStyle",
    "Listing",
    "Page",
    "Panel",
    "ReportFigure",
    "Score",
    "Section",
    "Table",
    "draw_bars",
    "draw_heat_map",
    "draw_panels",
    "draw_scores",
]
