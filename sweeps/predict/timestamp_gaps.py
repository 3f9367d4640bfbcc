"""Rejects a large timestamp gap before the last few rows, as after a typo in the year."""

from collections.abc import Iterable, Sequence

import numpy as np

from sweeps.data.parsed import ParsedSeries
from sweeps.data.schema import Spacing
from sweeps.data.spacing import compute_relative_steps
from sweeps.data.summary import format_time
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError
from sweeps.formatting import format_count
from sweeps.predict.series_state import SeriesState

# Such a gap is longer than any month, and this many times longer than the rows that follow it.
_MIN_GAP_DAYS, _MIN_GAP_RATIO = 31, 20


def validate_timestamp_gap(
    all_series: Sequence[ParsedSeries], states: Iterable[SeriesState], spacing: Spacing
) -> None:
    """Raises `UserError` at a gap after which every correctly dated row would be an overlap.

    The new timestamps of `all_series` are checked together, so a series may resume after a long
    gap at a date that others have reached.
    """
    new_times = [(series.origin, series.timeline.local) for series in all_series if series.timeline]
    last_times = [
        state.timeline.local[state.learned_count - 1]
        for state in states
        if state.timeline is not None and state.learned_count
    ]
    if not new_times:
        return
    times = np.unique(np.concatenate([local for _, local in new_times]))
    if last_times:
        times = np.insert(times[times > (last_time := max(last_times))], 0, last_time)
    following_counts = np.arange(len(times) - 1, 0, -1)
    is_gap = compute_relative_steps(Timeline(times), spacing) > _MIN_GAP_RATIO * following_counts
    is_gap &= np.diff(times) > np.timedelta64(_MIN_GAP_DAYS, "D")
    if is_gap.any():
        before, after = times[(index := int(is_gap.argmax())) :][:2]
        origin = next(origin for origin, local in new_times if after in local)
        raise UserError(
            f"{origin}: the timestamp gap from {format_time(before)} to {format_time(after)} "
            f"exceeds {_MIN_GAP_DAYS} days, and is followed by only "
            f"{format_count(following_counts[index], 'row')}. Later runs would treat all earlier "
            "times as learned. Correct the timestamp, or pass only the new rows with --overlap keep"
        )
