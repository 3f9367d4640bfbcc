"""A sweep's directory: the one source of truth, from which every view is built."""

from sweeps.record.contents import (
    Case,
    Confirmation,
    Entry,
    Manifest,
    Outcome,
    Trial,
    get_trial_sort_key,
)
from sweeps.record.reader import Record

__all__ = [
    "Case",
    "Confirmation",
    "Entry",
    "Manifest",
    "Outcome",
    "Record",
    "Trial",
    "get_trial_sort_key",
]
