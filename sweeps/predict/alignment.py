"""Matches the rows of new data with the stored rows of the same series."""

from typing import Literal, NamedTuple

import numpy as np

from sweeps.data.parsed import ParsedSeries
from sweeps.data.timeline import HOUR, TIME, Timeline, is_ambiguous_hour
from sweeps.errors import UserError
from sweeps.formatting import format_count
from sweeps.predict.repetition import count_repeated_rows
from sweeps.predict.series_state import SeriesState, compare_cells

Overlap = Literal["refuse", "skip", "ignore", "keep"]

_HOUR = 3_600_000_000  # In microseconds.
# Files often end at midnight, so a repeat of 23:00 or 00:00 is as likely to be a correction.
_INFERRED_CHANGE_HOURS = (1, 2, 3)


class Alignment(NamedTuple):
    """Where each new row belongs among the stored rows.

    Attributes:
        indices: int[new row], the stored row that it repeats, or else the one that it precedes.
        is_matched: bool[new row], whether it repeats a stored row.
        is_too_old: bool[new row], whether it precedes all stored rows that are in order.
        is_ambiguous: bool[new row], whether it may be a correction or a further row with the same
            timestamp, as after a clock change.
    """

    indices: np.ndarray
    is_matched: np.ndarray
    is_too_old: np.ndarray
    is_ambiguous: np.ndarray


def align_rows(state: SeriesState, new: ParsedSeries, overlap: Overlap) -> Alignment:
    """Aligns `new` with a non-empty `state`. Both have timestamps, or neither has.

    Raises:
        UserError: The data has no timestamps, and its values contradict `overlap`.
    """
    values, index = new.rows.values, state.learned_count
    if state.timeline is not None and new.timeline is not None:
        if overlap != "keep":
            stored = state.timeline, state.rows.values
            return _align_by_time(*stored, new.timeline, values, overlap != "refuse")
        times = state.timeline[index:].concatenate_with(new.timeline[:1]).instants
        index += (times[:-1] < times[-1]).sum()
    elif overlap in ("skip", "ignore"):
        return _align_by_position(state, new)
    elif overlap == "refuse":
        learned_values = state.rows.values[:index]
        if count := count_repeated_rows(learned_values, values, is_complete=not state.first_index):
            raise UserError(
                f"{new.origin} has no timestamps, and repeats {format_count(count, 'row')} that "
                "the state has seen, which would be learned twice. Use --overlap skip if it "
                "starts with all the rows seen, or --overlap keep if its rows are new"
            )
    no_rows = np.zeros(len(values), bool)
    return Alignment(np.full(len(values), index), no_rows, no_rows, no_rows)


def _align_by_position(state: SeriesState, new: ParsedSeries) -> Alignment:
    """Aligns data without timestamps, which must start at the first row of the series."""
    values, learned_count = new.rows.values, state.learned_count
    if is_aligned := len(values) >= state.row_count:
        stored = state.rows.values[:learned_count]
        is_equal = stored == values[state.first_index : state.row_count]
        # Corrections are few. The most frequent value also matches in unrelated data.
        is_compared = ~np.isnan(stored)
        distinct, counts = np.unique(stored[is_compared], return_counts=True)
        if len(counts) > 1 and 2 * counts.max() > counts.sum():
            is_compared &= stored != distinct[counts.argmax()]
        is_aligned = not is_compared.any() or is_equal[is_compared].mean() >= 0.9
    if not is_aligned:
        raise UserError(
            f"{new.origin} has no timestamps and does not start with the "
            f"{format_count(state.row_count, 'row')} that the state has seen, so the rows to skip "
            "cannot be identified. If all of its rows are new, omit --overlap"
        )
    indices = np.arange(len(values)) - state.first_index
    is_matched = (indices >= 0) & (indices < learned_count)
    is_ambiguous = np.zeros(len(values), bool)
    return Alignment(indices.clip(0, learned_count), is_matched, indices < 0, is_ambiguous)


def _align_by_time(
    stored: Timeline,
    stored_values: np.ndarray,
    new: Timeline,
    new_values: np.ndarray,
    expects_overlap: bool,
) -> Alignment:
    """Matches rows with equal timestamps in order.

    Args:
        expects_overlap: If False, new rows that could be the repetition of the last stored hour
            at a clock change are treated as that, and not as its correction.
    """
    is_undecided = np.zeros(len(new), bool)
    if stored.utc is not None and new.utc is not None:
        stored_keys, new_keys = _to_integers(stored.utc), _to_integers(new.utc)
    else:
        stored_keys, new_keys = _compute_clock_keys(stored.local), _compute_clock_keys(new.local)
        is_repetition, is_change_stored = _find_repetition(
            stored_keys, stored_values, new_keys, new_values
        )
        hour = new_keys[0] // (2 * _HOUR) % 24
        if is_change_stored or (hour in _INFERRED_CHANGE_HOURS and not expects_overlap):
            new_keys = new_keys + _HOUR * is_repetition
        else:
            is_undecided = is_repetition
    # After `--overlap keep` the stored timestamps may go back. Only the last sorted run is used.
    start = int(np.flatnonzero(np.diff(stored_keys) < 0).max(initial=-1)) + 1
    lefts = start + np.searchsorted(stored_keys[start:], new_keys, "left")
    rights = start + np.searchsorted(stored_keys[start:], new_keys, "right")
    new_lefts = np.searchsorted(new_keys, new_keys, "left")
    new_counts = np.searchsorted(new_keys, new_keys, "right") - new_lefts

    indices, is_first = lefts + np.arange(len(new_keys)) - new_lefts, new_lefts == 0
    indices[is_first] += _find_offset(stored_values[lefts[0] : rights[0]], new_values[is_first])
    is_matched, indices = indices < rights, np.minimum(indices, rights)

    is_ambiguous = (rights - lefts != new_counts) | (is_first & (new_counts > 1))
    if (np.diff(stored_keys) == 0).any():
        is_ambiguous |= is_first & (new_keys == stored_keys[-1])
    is_conflict = _find_conflicts(stored_values.take(indices, mode="clip"), new_values)
    is_ambiguous = (is_ambiguous & is_matched & is_conflict) | is_undecided
    return Alignment(indices, is_matched, new_keys < stored_keys[start], is_ambiguous)


def _to_integers(times: np.ndarray) -> np.ndarray:
    return times.astype(TIME, copy=False).view(np.int64)


def _find_conflicts(stored_values: np.ndarray, new_values: np.ndarray) -> np.ndarray:
    """Returns a mask of the stored values that differ from the new ones, and are not missing."""
    return ~np.isnan(stored_values) & ~compare_cells(stored_values, new_values)


def _find_offset(stored_values: np.ndarray, new_values: np.ndarray) -> int:
    """Returns at which of the stored rows with one timestamp the new rows start; by default 0."""
    for offset in range(len(stored_values)):
        count = min(len(stored_values) - offset, len(new_values))
        if not _find_conflicts(stored_values[offset:][:count], new_values[:count]).any():
            return offset
    return 0


def _compute_clock_keys(local: np.ndarray) -> np.ndarray:
    """Returns sort keys for wall clock times. Each hour has a second range, for its repetition."""
    hours, offsets = np.divmod(_to_integers(local), _HOUR)
    keys = 2 * _HOUR * hours + offsets
    for index in Timeline(local).find_clock_changes():
        keys[index + 1 :][hours[index + 1 :] == hours[index]] += _HOUR
    # Hourly rows repeat one timestamp, between those of the adjacent hours.
    steps = np.diff(local, prepend=local[0] - HOUR, append=local[-1] + HOUR)
    is_repeat = (steps[1:-1] == 0 * HOUR) & (steps[:-2] >= HOUR) & (steps[2:] >= HOUR)
    for index in np.flatnonzero(is_repeat):
        if is_ambiguous_hour(local[index]):
            keys[index + 1] += _HOUR
    return keys


def _find_repetition(
    stored_keys: np.ndarray, stored_values: np.ndarray, new_keys: np.ndarray, new_values: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Finds the first new rows that appear to lie in the repetition of an hour.

    Returns:
        A mask of those rows, and whether the stored rows contain that clock change.
    """
    hour = new_keys[0] // (2 * _HOUR)
    is_leading = new_keys // (2 * _HOUR) == hour
    keys, values = new_keys[is_leading], new_values[is_leading]
    if (keys // _HOUR % 2).any():  # The new rows contain the clock change.
        return np.zeros(len(new_keys), bool), False

    def count_conflicts(candidate_keys: np.ndarray) -> int:
        indices = np.searchsorted(stored_keys, candidate_keys).clip(max=len(stored_keys) - 1)
        is_stored = stored_keys[indices] == candidate_keys
        return int((is_stored & _find_conflicts(stored_values[indices], values)).sum())

    if is_change_stored := bool((stored_keys // _HOUR == 2 * hour + 1).any()):
        matches_better = count_conflicts(keys + _HOUR) < count_conflicts(keys)
        is_repetition = matches_better or not is_leading.all()
    else:
        last_hours, last_offsets = np.divmod(stored_keys[-2:], 2 * _HOUR)
        last_step = np.ptp(last_hours * _HOUR + last_offsets)
        is_repetition = (
            stored_keys[-1] // _HOUR == 2 * hour
            and keys[0] + _HOUR - stored_keys[-1] < 1.5 * last_step <= 2 * _HOUR
            and 2 * count_conflicts(keys) > len(keys)
            and is_ambiguous_hour(np.datetime64(int(hour), "h"))
        )
    return is_leading & is_repetition, is_change_stored
