"""Detects and marks outdated reports in a sweep's directory."""

import contextlib
from pathlib import Path

from cla.io.files import write_file
from sweeps.record import Record
from tracking.runs.records import compute_digest

ATTACHMENTS = "artifacts"
"""The subdirectory of a sweep whose files are its parent run's artifacts."""
REDACTED_ATTACHMENTS = f"{ATTACHMENTS}/without-rows"
"""The versions of those files that a remote store gets, unless raw rows are requested."""
REPORT = "report.html"
_NOTICE = (
    b'<body>\n<p role="alert" style="padding: 1rem; background: #fff3cd"><b>This report is out of '
    b"date.</b> The sweep has changed; <code>cla-sweep report</code> regenerates it.</p>"
)
PLACEHOLDER = b"<!DOCTYPE html><p>There is no report yet; <code>cla-sweep report</code> writes it."


def compute_revision(record: Record) -> str:
    """Returns a digest that changes whenever the report would."""
    counts = [record.count_trials(search.name) for search in record.manifest.spec.searches]
    return compute_digest(repr([record.state, counts, record.confirmation]))


def has_current_report(record: Record) -> bool:
    """Returns whether both versions of the report that MLflow gets are up to date."""
    revision = compute_revision(record).encode()
    try:
        return all(
            revision in (record.directory / directory / REPORT).read_bytes()
            for directory in (ATTACHMENTS, REDACTED_ATTACHMENTS)
        )
    except FileNotFoundError:
        return False


def mark_stale(sweep_directory: Path) -> None:
    """Inserts a notice at the top of each stored report, and deletes their figures."""
    directories = [sweep_directory / ATTACHMENTS, sweep_directory / REDACTED_ATTACHMENTS]
    for path in (directory / REPORT for directory in [sweep_directory, *directories]):
        with contextlib.suppress(FileNotFoundError):
            if _NOTICE not in (page := path.read_bytes()):
                write_file(path, page.replace(b"<body>", _NOTICE, 1))
    for directory in directories:
        for path in directory.glob("*.png"):
            path.unlink()
