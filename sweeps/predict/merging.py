"""Merges new data into the stored rows of a series, or rejects it."""

import dataclasses
from dataclasses import dataclass
from typing import get_args

import numpy as np

import cla
from sweeps.data.parsed import ParsedSeries
from sweeps.data.summary import format_time
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError
from sweeps.formatting import format_count, format_list
from sweeps.predict.alignment import Overlap, align_rows
from sweeps.predict.series_state import SeriesState, compare_cells, create_blank_column

# If most of the repeated values differ, and more than this many, the data is another series.
_MAX_BULK_CORRECTIONS = 100
_REMEDY = (
    "Pass the whole history with a new state file, or use --overlap ignore to learn only the "
    "rows after the state's last"
)


class CorrectionError(UserError):
    """The data may correct learned rows, but cannot be replayed. `overlap="ignore"` accepts it."""

    def __str__(self) -> str:
        return f"{self.args[0]}. {_REMEDY}"


@dataclass(frozen=True, eq=False)
class Merge:
    """The rows of a series after new data. An index counts from the first row of the series.

    Attributes:
        previous: The state that the data was merged into.
        new: The data, and `overlap` the setting for it, as passed to `merge_rows`.
        series: The retained rows and the new ones, in order.
        row_count: The number of learned rows after the update. The others are pending.
        first_index: The index of the first row of `series`.
        input_index: The index at which the data starts.
        output_index: The index of the first row that gets output.
        valid_count: The number of learned rows that need no replay.
        skipped_count: The number of rows of the data that are not learned again.
        corrected_count: The number of rows of the data that change or precede a learned row.
    """

    previous: SeriesState
    new: ParsedSeries
    overlap: Overlap
    series: ParsedSeries
    row_count: int
    first_index: int = 0
    input_index: int = 0
    output_index: int = 0
    valid_count: int = 0
    skipped_count: int = 0
    corrected_count: int = 0

    def select_output_rows(self) -> ParsedSeries:
        """Returns `series` from `output_index` on."""
        start, timeline = self.output_index - self.first_index, self.series.timeline
        previous_time = timeline[start - 1 : start] if timeline and start else None
        return dataclasses.replace(self.series[start:], previous_time=previous_time)


def merge_rows(state: SeriesState, new: ParsedSeries, overlap: Overlap, horizon: int) -> Merge:
    """Returns the union of the stored and the new rows. Of two versions of a row, the new wins.

    Args:
        state: The series so far.
        new: Its new data, in order of time.
        overlap: What to do with rows that do not come after the learned ones.
        horizon: How many rows ahead the model reads its known inputs.

    Raises:
        UserError: The result could differ from one pass over the union, or `overlap` is `refuse`
            and the data overlaps the learned rows.
    """
    if overlap not in get_args(Overlap):
        choices = format_list(get_args(Overlap))
        raise UserError(f"overlap is {overlap!r} but must be one of {choices}")
    if not len(state.rows):
        return Merge(state, new, overlap, new, _count_rows_to_learn(new))
    if (state.timeline is None) != (new.timeline is None):
        presence = "has timestamps" if state.timeline is None else "has no timestamps"
        raise UserError(f"{new.origin} {presence}, unlike the rows that the state has seen")
    return _Merger(state, new, overlap).build_merge(horizon)


def _count_rows_to_learn(series: ParsedSeries) -> int:
    """Without timestamps or known inputs, a blank row at the end is a missing value."""
    is_future_possible = series.timeline is not None or series.known
    return series.count_to_last_value() if is_future_possible else len(series.rows)


class _Merger:
    """One merge. Its indices count from the first retained row."""

    def __init__(self, state: SeriesState, new: ParsedSeries, overlap: Overlap) -> None:
        self._state, self._new, self._overlap = state, new, overlap
        self._learned_count, stored = state.learned_count, state.rows
        inputs = {
            name: stored.inputs.get(name, create_blank_column(column, len(stored)))
            for name, column in new.rows.inputs.items()
        }
        self._stored = cla.Rows(stored.values, stored.times, inputs)
        self._alignment = align_rows(state, new, overlap)
        self._is_overlap = self._alignment.indices < self._learned_count

    def build_merge(self, horizon: int) -> Merge:
        state, new, (indices, is_matched, is_too_old, _) = self._state, self._new, self._alignment
        if self._overlap == "refuse" and self._is_overlap.any():
            raise UserError(self._describe_overlap())
        is_applied = ~(is_matched & self._compare_rows())
        if self._overlap == "ignore":
            is_applied &= ~self._is_overlap
        elif self._is_overlap.any():
            # Blank rows at the end of the data are not yet known, so they erase no value.
            is_applied &= ~self._is_overlap | (np.arange(len(indices)) < new.count_to_last_value())
            if 0 < state.first_index <= state.legacy_row_count:
                is_applied &= ~is_too_old  # Formats 1 and 2 left nothing to compare them with.
            self._check_corrections(is_applied)

        is_correction = is_applied & self._is_overlap
        order, new_indices = self._compute_order(is_applied)
        series = self._build_series(order, new_indices)
        # A whole history restores the rows that were dropped, and is replayed from its start.
        restored_count = int((is_applied & is_too_old).sum()) if state.first_index else 0
        first_index = state.first_index - restored_count
        is_output = ~self._is_overlap | is_applied
        is_output[:restored_count] = is_correction[:restored_count] = False
        output_index = first_index + int(new_indices[is_output].min(initial=len(order)))
        valid_count = min(state.row_count, 0 if restored_count else output_index)
        row_count = max(first_index + _count_rows_to_learn(series), state.row_count)
        if new.known:  # Pending rows had no output, and the model has read their known inputs.
            output_index = min(output_index, state.row_count)
            valid_count = self._limit_by_known_inputs(series, valid_count, row_count, horizon)
        return Merge(
            state,
            new,
            self._overlap,
            series,
            row_count,
            first_index,
            input_index=first_index + int(new_indices[0]),
            output_index=output_index,
            valid_count=valid_count,
            skipped_count=int((self._is_overlap & ~is_correction).sum()),
            corrected_count=int(is_correction.sum()),
        )

    def _compare_rows(self) -> np.ndarray:
        """Returns a mask of the new rows that equal the stored rows at their indices."""
        indices = self._alignment.indices.clip(max=len(self._stored) - 1)
        stored, new = self._stored[indices], self._new.rows
        lacks_inputs = self._state.first_index + indices < self._state.legacy_row_count
        is_equal = compare_cells(stored.values, new.values)
        for name, column in new.inputs.items():
            is_equal &= lacks_inputs | compare_cells(stored.inputs[name], column)
        return is_equal

    def _describe_overlap(self) -> str:
        new, stored = self._new.timeline, self._state.timeline
        assert new and stored
        overlap_count = int(self._is_overlap.sum())
        return (
            f"{self._new.origin} starts at {format_time(new.local[0])}, but the state has seen "
            f"rows up to {format_time(stored.local[self._learned_count - 1])}, so "
            f"{format_count(overlap_count, 'row')} would be learned twice or out of order. Use "
            "--overlap skip to omit the repeated rows and apply the corrected ones, or "
            "--overlap keep to learn them as new rows"
        )

    def _check_corrections(self, is_applied: np.ndarray) -> None:
        """Rejects an overlap that has several interpretations, or that cannot be replayed."""
        state, new = self._state, self._new
        indices, is_matched, is_too_old, is_ambiguous = self._alignment
        if (is_ambiguous := is_ambiguous & is_applied).any():
            raise UserError(
                f"{new.format_location(int(is_ambiguous.argmax()))}: the state has another value "
                "for that timestamp, and the row may be its correction, or a new row at a "
                "repeated timestamp or a clock change. Start the data at an earlier row, or pass "
                "only new rows with --overlap keep"
            )
        stored_values = self._stored.values.take(indices, mode="clip")
        is_compared = is_matched & ~np.isnan(stored_values) & ~np.isnan(new.rows.values)
        # Values in single precision are corrections, but no evidence of another series.
        is_close = np.isclose(stored_values, new.rows.values, rtol=1e-6, atol=0)
        different_count = int((is_compared & ~is_close).sum())
        if different_count > max(is_compared.sum() / 2, _MAX_BULK_CORRECTIONS):
            raise UserError(
                f"{new.origin} differs from the state in {different_count:,} of "
                f"{is_compared.sum():,} values, so it appears to be another series. {_REMEDY}"
            )
        # A row that is absent between a repeated row and the next may have been deleted.
        next_indices = np.minimum(indices[1:], self._learned_count)
        precedes_gap = (is_matched & ~is_applied)[:-1] & (next_indices > indices[:-1] + 1)
        if precedes_gap.any():
            raise CorrectionError(
                f"{new.format_location(int(precedes_gap.argmax()))}: the state has learned a row "
                "between this row and the next, which the data lacks"
            )
        is_correction = is_applied & self._is_overlap
        is_whole_history = 0 < state.first_index == (is_correction & is_too_old).sum()
        if is_correction.any() and not is_whole_history:
            row = int(is_correction.argmax())
            is_uncomparable = is_too_old[row] and state.first_index + indices[row] > 0
            index, needs_inputs = state.first_index + indices[row], bool(new.rows.inputs)
            if is_uncomparable or not state.can_replay_from(index, needs_inputs=needs_inputs):
                problem = "compare" if is_too_old[row] else "apply a correction to"
                raise CorrectionError(
                    f"{new.format_location(row)}: the state retains too few rows to {problem} a "
                    "row this old"
                )

    def _compute_order(self, is_applied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the merged rows as indices into stored + new, and the index of each new row."""
        indices, is_matched, _, _ = self._alignment
        stored_count, is_inserted = len(self._stored), is_applied & ~is_matched
        order, new_rows = np.arange(stored_count), stored_count + np.arange(len(indices))
        order[indices[is_applied & is_matched]] = new_rows[is_applied & is_matched]

        # The data replaces the pending rows in its time range, since it may omit a future row.
        is_kept = np.ones(stored_count, bool)
        if len(future := indices[~self._is_overlap]):
            is_by_time = self._new.timeline is not None and self._overlap != "keep"
            start = future[0] if is_by_time or self._overlap == "keep" else self._learned_count
            is_kept[start : future[-1] if is_by_time else None] = False
            is_kept[indices[is_matched]] = True

        kept_indices = indices - np.concatenate([[0], np.cumsum(~is_kept)])[indices]
        order = np.insert(order[is_kept], kept_indices[is_inserted], new_rows[is_inserted])
        return order, kept_indices + np.cumsum(is_inserted) - is_inserted

    def _build_series(self, order: np.ndarray, new_indices: np.ndarray) -> ParsedSeries:
        new, stored, timeline = self._new, self._state.timeline, None
        if stored is not None and new.timeline is not None:
            if stored.utc is None and new.timeline.utc is not None:  # For the output's offsets.
                offset = new.timeline.local[0] - new.timeline.utc[0]
                stored = Timeline(stored.local, stored.local - offset)
            timeline = stored.concatenate_with(new.timeline)[order]
        # In messages, a stored row has the line of the next new row.
        line_indices = np.searchsorted(new_indices, np.arange(len(order)))
        return dataclasses.replace(
            new,
            rows=self._stored.concatenate_with(new.rows)[order],
            timeline=timeline,
            lines=new.lines[line_indices.clip(max=len(new.rows) - 1)],
        )

    def _limit_by_known_inputs(
        self, merged: ParsedSeries, valid_count: int, row_count: int, horizon: int
    ) -> int:
        """Returns `valid_count`, less the rows that have read a known input that now differs."""
        state = self._state
        if not valid_count:
            return 0
        span = slice(valid_count - state.first_index, self._learned_count + horizon)
        old, new = self._stored[span], merged.rows[span]
        count = min(len(old), len(new))
        is_equal = np.ones(count, bool)
        for name in merged.known:
            is_equal &= compare_cells(old.inputs[name][:count], new.inputs[name][:count])
        if is_equal.all() and len(old) == len(new):
            return valid_count
        changed_index = valid_count + int(np.append(is_equal, False).argmin())
        limit = min(valid_count, max(changed_index - horizon, 0))
        if state.can_replay_from(limit, needs_inputs=True):
            return limit
        if valid_count == state.row_count < row_count and limit < state.legacy_row_count:
            return valid_count  # Formats 1 and 2 stored no earlier model, and must continue.
        raise UserError(
            f"{merged.origin} changes {format_list(merged.known)} in rows that the state's "
            "forecasts have read, and the state retains too few rows to replay them. Pass the "
            "whole history with a new state file"
        )
