"""Calendars with fixed days of the month, such as the 1st and the 15th, or the third Friday."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cla.calibration.seasons import DAY

Calendar = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps times in microseconds, and row counts, to the times that many rows later."""

# Maps datetime64[M] months, and the labels of days, to datetime64[D] days.
_DayRule = Callable[[np.ndarray, np.ndarray], np.ndarray]
_MIN_MONTHS = 3
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


def list_month_day_calendars(times: np.ndarray) -> Iterator[Calendar]:
    """Yields, for each rule, the calendar of the days that most months of `times` have.

    Args:
        times: Sorted times in microseconds.
    """
    days = np.unique(times // DAY).view("datetime64[D]")
    months = np.unique(days.astype("datetime64[M]"))
    if len(months) < _MIN_MONTHS:
        return
    month_step = int(np.quantile(np.diff(months).astype(np.int64), 0.5, method="lower"))
    for rule, labels in _list_rules():
        candidates = rule(months[:, None], labels)
        # A label is selected if at least 70% of the months have its day.
        is_selected = np.isin(candidates, days).mean(axis=0) >= 0.7
        if labels.size == 31:  # The last day of a month is not also its 29th or 30th.
            is_selected &= ~np.isin(labels, (28, 29)) | ~is_selected[30]
        if is_selected.any():
            yield functools.partial(
                _step_by_rule, rule, labels[is_selected], months[-1], month_step
            )


def _list_rules() -> Iterator[tuple[_DayRule, np.ndarray]]:
    """Yields each rule with all its labels."""
    for roll in (None, "backward", "forward"):
        yield functools.partial(_find_numbered_days, roll), np.arange(31)
    yield _find_weekdays, np.arange(-7, 28)
    yield _find_business_days, np.arange(-5, 15)


def _find_numbered_days(roll: Any, months: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Label n is day n + 1, or the last day of a shorter month. `roll` moves it off a weekend."""
    last_days = (months + _MONTH).astype("datetime64[D]") - _DAY
    days = np.minimum(months.astype("datetime64[D]") + labels * _DAY, last_days)
    return np.busday_offset(days, 0, roll) if roll else days


def _find_weekdays(months: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Label 7 * n + w is occurrence n of weekday w in the month, from 0; n = -1 is the last."""
    weeks, weekdays = np.divmod(labels, 7)
    starts = (months + (weeks < 0) * _MONTH).astype("datetime64[D]") + 7 * weeks * _DAY
    return starts + (weekdays - starts.astype(np.int64)) % 7 * _DAY


def _find_business_days(months: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Label n is the month's business day number n from 0, counted from its end if negative."""
    return np.busday_offset(
        (months + (labels < 0) * _MONTH).astype("datetime64[D]"), labels, "forward"
    )


def _step_by_rule(
    rule: _DayRule,
    labels: np.ndarray,
    last_month: np.datetime64,
    month_step: int,
    times: np.ndarray,
    row_counts: np.ndarray,
) -> np.ndarray:
    days = (times // DAY).view("datetime64[D]")
    first_step = (days.min().astype("datetime64[M]") - last_month).astype(np.int64) // month_step
    months = last_month + month_step * _MONTH * np.arange(first_step - 1, row_counts.max() + 3)
    calendar_days = np.unique(rule(months[:, None], labels))
    indices = np.searchsorted(calendar_days, days, "right") + row_counts - 1
    return calendar_days[indices].view(np.int64) * DAY + times % DAY
