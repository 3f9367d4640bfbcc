"""`cla-sweep report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cla.io.files import is_stream
from sweeps.cli.options import DEFAULT_DIR, Directory, Name, Output
from sweeps.cli.outputs import REPORT, check_output, open_output, write_directory


def report(
    name: Name,
    output: Output = None,
    figures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also figures as SVG and PDF, tables as CSV and LaTeX."),
    ] = None,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Write one self-contained HTML page, by default in the sweep's folder, and print its path."""
    from sweeps.record import Record

    record = Record.from_name(name, directory)
    path = output or record.directory / "report.html"
    check_output(path, REPORT, {})
    from sweeps.reporting.report import build_page, list_files, log_report

    page = build_page(record)
    if figures:
        write_directory(figures, dict(list_files(page)), sources=record.source_paths)
    with open_output(path, sources=record.source_paths) as file:
        file.write(html := page.to_html().encode())
    if not is_stream(path):  # It could be standard output, which must hold only the page.
        print(path, flush=True)
    log_report(record, page, html, notify=lambda message: print(message, file=sys.stderr))
