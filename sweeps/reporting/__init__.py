"""Views of a sweep's record: its status, its report and its MLflow runs."""

import pkgutil
from typing import TYPE_CHECKING

from sweeps.record import Record

if TYPE_CHECKING:
    from sweeps.reporting.presentation import Presentation


def create_presentation(record: Record) -> Presentation:
    """Returns the presentation of a sweep's task."""
    return pkgutil.resolve_name(record.task.presentation_class)(record)
