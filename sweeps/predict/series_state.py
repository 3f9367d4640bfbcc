"""The state of one deployed series: its recent rows, and its model at some of them."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

import cla
from sweeps.data.input_ranges import InputRanges
from sweeps.data.timeline import Timeline

Arrays = dict[str, np.ndarray]

# Relative. Two exports of one row differ by less through JSON, a spreadsheet or a database's sum.
_ROUNDING_TOLERANCE = 1e-10


class Learner(Protocol):
    """A model that learns the rows of one series in order."""

    def process_rows(self, rows: cla.Rows, origin: str, first_index: int) -> Arrays:
        """Learns `rows`, which start at `first_index`, and returns arrays indexed by row."""

    def fork_for_pending_rows(self) -> Learner:
        """Returns a learner that gives the output for rows without a value, instead of this one."""

    def get_state_arrays(self) -> Arrays:
        """Returns the serialized model."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A serialized learner that has learned the first `row_count` rows of its series."""

    row_count: int
    arrays: Arrays


@dataclass(eq=False)
class SeriesState:
    """The whole state of one series. An index counts from the first row of the series.

    The rows are the source of truth. The model at any row is rebuilt by replaying them from the
    nearest earlier snapshot, or from index 0, which is how a corrected row takes effect.

    Attributes:
        rows: The retained rows. Those from index `row_count` on are pending: they come after the
            last value and may get one later, so they are not learned yet.
        timeline: The timestamps of `rows`, or None.
        first_index: The index of the first of `rows`.
        row_count: The number of learned rows.
        checkpoint: An older model, from which the rows after it can be replayed.
        head: The model after `row_count` rows, if it is serialized.
        legacy_row_count: The number of rows that a state of format 1 or 2 had learned. Those
            formats stored no inputs, and no model before the last row.
        input_ranges: The minimum and maximum of each numeric input over the learned rows.
        learner: The model after `row_count` rows, if it is in memory.
    """

    rows: cla.Rows = field(default_factory=lambda: cla.Rows(np.empty(0)))
    timeline: Timeline | None = None
    first_index: int = 0
    row_count: int = 0
    checkpoint: Snapshot | None = None
    head: Snapshot | None = None
    legacy_row_count: int = 0
    input_ranges: InputRanges = field(default_factory=dict)
    learner: Any = None

    @property
    def learned_count(self) -> int:
        """The number of retained rows that are learned."""
        return self.row_count - self.first_index

    def serialize_learner(self) -> None:
        """Sets `head` from `learner`, if that is in memory."""
        if self.learner is not None and self.row_count and not self.head:
            self.head = Snapshot(self.row_count, self.learner.get_state_arrays())

    def find_snapshot(self, index: int) -> Snapshot | None:
        """Returns the latest snapshot that has learned no row from `index` on."""
        snapshots = (self.head, self.checkpoint)
        return next((item for item in snapshots if item and item.row_count <= index), None)

    def can_replay_from(self, index: int, *, needs_inputs: bool) -> bool:
        """Returns whether the model can be rebuilt after a change to the row at `index`."""
        is_complete = self.first_index == 0 and not (needs_inputs and self.legacy_row_count)
        return is_complete or index >= self.row_count or self.find_snapshot(index) is not None


def create_blank_column(template: np.ndarray, row_count: int) -> np.ndarray:
    """Returns `row_count` missing cells for an input column of the type of `template`."""
    return np.full(row_count, np.nan if template.dtype.kind == "f" else "")


def compare_cells(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns a mask of the cells that are equal up to `_ROUNDING_TOLERANCE`. NaN equals NaN."""
    if first.dtype.kind == second.dtype.kind == "f":
        return np.isclose(first, second, rtol=_ROUNDING_TOLERANCE, atol=0, equal_nan=True)
    return first == second
