"""Mirrors a sweep's record to MLflow, alongside the driver or at any later time."""

from sweeps.reporting.mirror.process import mirror_sweep
from sweeps.reporting.mirror.syncing import attach_report, delete_mirror, list_links, sync_sweep

__all__ = ["attach_report", "delete_mirror", "list_links", "mirror_sweep", "sync_sweep"]
