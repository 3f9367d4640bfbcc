"""Where a report goes beyond its page: to MLflow, and into files for a paper."""

import re
from collections.abc import Callable, Iterator

from sweeps.record import Record
from tracking.page import Page
from tracking.page.tables import to_csv, to_latex


def log_report(record: Record, page: Page, html: bytes, *, notify: Callable[[str], None]) -> None:
    """Adds the page and its figures to the sweep's MLflow run. A fault there is only notified."""
    from sweeps.reporting.mirror import attach_report

    attach_report(record, page, html, notify=notify)


def list_files(page: Page) -> Iterator[tuple[str, bytes]]:
    """Yields every figure as SVG and PDF, and every table as CSV and LaTeX, by name."""
    for figure in page.figures:
        yield from (
            (f"{figure.name}.{suffix}", figure.render_at_column_width(suffix))
            for suffix in ("svg", "pdf")
        )
    for number, table in enumerate(page.tables, 1):
        words = re.findall(r"[a-z0-9]+", table.title.lower())
        stem = "_".join(["table", str(number), *words])[:80]
        yield f"{stem}.csv", to_csv(table).encode()
        yield f"{stem}.tex", to_latex(table).encode()
