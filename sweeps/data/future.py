"""Extrapolates future timestamps from the calendar of a series' recent rows."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from cla.calibration.seasons import DAY
from sweeps.data.month_days import Calendar, list_month_day_calendars
from sweeps.data.schema import Spacing
from sweeps.data.timeline import TIME, Timeline

N_RECENT_ROWS = 4000
"""Number of recent rows used. It exceeds an hour of seconds, to cover a whole clock change."""
_WEEK, _N_WEEKS, _N_MONTHS = 7 * DAY, 4, 24


def extrapolate_timeline(timeline: Timeline, spacing: Spacing | None, n_rows: int) -> Timeline:
    """Returns the times of the `n_rows` rows after `timeline`; NaT if `spacing` is None."""
    local, is_wall_clock = np.full(n_rows, "NaT", dtype=TIME), False
    if spacing is not None:
        local, is_wall_clock = _extrapolate_local_times(
            timeline.local[-N_RECENT_ROWS:].tobytes(), spacing, n_rows
        )
    if timeline.utc is None:
        return Timeline(local)
    utc = local - (timeline.local[-1] - timeline.utc[-1])
    if timeline.zone is None or spacing is None:
        return Timeline(local, utc, timeline.zone)
    # Across a clock change, wall-clock steps keep the local time; other steps keep their duration.
    if is_wall_clock:
        zoned = pd.DatetimeIndex(local).tz_localize(
            timeline.zone, ambiguous=np.ones(n_rows, dtype=bool), nonexistent="shift_forward"
        )
        utc = zoned.tz_convert(None).to_numpy(TIME)
    return Timeline.from_utc(utc, timeline.zone)


@functools.lru_cache(16)  # The series of one file usually have the same times.
def _extrapolate_local_times(
    recent: bytes, spacing: Spacing, n_rows: int
) -> tuple[np.ndarray, bool]:
    """Returns the next `n_rows` local times, and whether the steps follow the wall clock.

    Uses `spacing` unless another calendar mispredicts at most half as many `recent` times.
    """
    times = np.frombuffer(recent, np.int64)
    if spacing.unit in ("month", "month_end"):
        default, *candidates = _list_monthly_calendars(spacing)
        best = _select_calendar(default, candidates, times := times[-_N_MONTHS:])
    else:
        default = functools.partial(_step_evenly, spacing)
        weeks = times[times >= times[-1] - _N_WEEKS * _WEEK]
        best = _select_calendar(default, _list_weekly_calendars(weeks), weeks)
        times = times[times >= min(times[-1] - _N_MONTHS * 31 * DAY, times[-_N_MONTHS:][0])]
    if spacing.unit != "weekday" and (spacing.unit != "microsecond" or spacing.count > DAY):
        best = _select_calendar(best, list_month_day_calendars(times), times)
    is_wall_clock = best is not default or spacing.unit != "microsecond" or spacing.count % DAY == 0
    return best(np.full(n_rows, times[-1]), np.arange(1, n_rows + 1)).view(TIME), is_wall_clock


def _select_calendar(best: Calendar, candidates: Iterable[Calendar], times: np.ndarray) -> Calendar:
    """Replaces `best` by each candidate that mispredicts at most half as many of `times`."""

    def count_errors(calendar: Calendar) -> int:
        return int((calendar(times[:-1], np.ones(len(times) - 1, np.int64)) != times[1:]).sum())

    best_count = count_errors(best)
    for candidate in candidates if best_count else ():
        if max(2 * (count := count_errors(candidate)), 1) <= best_count:
            best, best_count = candidate, count
    return best


def _step_evenly(spacing: Spacing, times: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    if spacing.unit == "microsecond":
        return times + n_rows * spacing.count
    days = np.busday_offset(
        (times // DAY).view("datetime64[D]"), n_rows * spacing.count, "backward"
    )
    return days.view(np.int64) * DAY + times % DAY


def _list_monthly_calendars(spacing: Spacing) -> Iterator[Calendar]:
    def advance_times(
        offset: Callable[[int], pd.offsets.BaseOffset], times: np.ndarray, n_rows: np.ndarray
    ) -> np.ndarray:
        pairs = zip(times.view(TIME), (n_rows * spacing.count).tolist(), strict=True)
        later = [pd.Timestamp(time) + offset(n_months) for time, n_months in pairs]
        return pd.DatetimeIndex(later).to_numpy(TIME).view(np.int64)

    default = (
        pd.offsets.MonthEnd if spacing.unit == "month_end" else lambda n: pd.DateOffset(months=n)
    )
    for offset in (default, pd.offsets.BMonthEnd, pd.offsets.BMonthBegin):
        yield functools.partial(advance_times, offset)


def _list_weekly_calendars(times: np.ndarray) -> Iterator[Calendar]:
    """Yields a calendar of the same hours on all open days, then one with hours per weekday."""
    days = np.unique(times // DAY)
    if len(days) >= 3:
        hours, counts = np.unique(times % DAY, return_counts=True)
        closed_days = np.setdiff1d(np.arange(days[0], days[-1]) % 7, days % 7)
        is_weekend = np.isin(closed_days, [2, 3]).all()  # 1970 began on a Thursday.
        is_known = is_weekend or np.ptp(days) >= 13
        open_days = np.setdiff1d(np.arange(7), closed_days if is_known else [])
        usual_hours = hours[2 * counts >= len(days)]
        yield from _list_slot_calendars(np.add.outer(open_days * DAY, usual_hours).ravel())
    if (n_weeks := np.ptp(times) // _WEEK) >= 2:
        weeks = times[times > times[-1] - n_weeks * _WEEK]
        slots, counts = np.unique(weeks % _WEEK, return_counts=True)
        yield from _list_slot_calendars(slots[2 * counts >= n_weeks])


def _list_slot_calendars(slots: np.ndarray) -> Iterator[Calendar]:
    """Yields the calendar of `slots`, which are offsets within a week, unless it is empty."""

    def advance_times(times: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
        weeks, slot_indices = np.divmod(
            np.searchsorted(slots, times % _WEEK, "right") + n_rows - 1, len(slots)
        )
        return (times // _WEEK + weeks) * _WEEK + slots[slot_indices]

    if len(slots):
        yield advance_times
