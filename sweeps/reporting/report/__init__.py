"""A sweep's report: what goes on the page. `tracking.page` draws it."""

from sweeps.reporting.report.outline import build_page
from sweeps.reporting.report.publishing import list_files, log_report

__all__ = ["build_page", "list_files", "log_report"]
