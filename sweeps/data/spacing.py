"""Infers and formats the typical interval between rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cla.calibration.seasons import DAY
from sweeps.data.schema import Spacing
from sweeps.data.timeline import Timeline
from sweeps.formatting import format_count

_UNIT_MICROSECONDS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": 3_600_000_000,
    "minute": 60_000_000,
    "second": 1_000_000,
    "millisecond": 1_000,
    "microsecond": 1,
}
_MIN_WEEKDAY_ROWS = 10  # Two working weeks.


def find_spacing(timeline: Timeline) -> Spacing | None:
    """Returns the median step, in months or weekdays if the times follow such a calendar."""
    step = _compute_median_step(timeline.compute_steps().astype(np.int64))
    if step is None:
        return None
    if step >= 28 * DAY:
        dates = pd.DatetimeIndex(timeline.local)
        n_months = _compute_median_step(
            np.diff(timeline.local.astype("datetime64[M]")).astype(np.int64)
        )
        if n_months and dates.is_month_end.all():
            return Spacing(count=n_months, unit="month_end")
        if n_months and np.ptp(np.minimum(dates.day, 28)) <= 3:
            return Spacing(count=n_months, unit="month")
    if step == DAY and len(timeline) >= _MIN_WEEKDAY_ROWS:
        days = timeline.local.astype("datetime64[D]")
        if np.is_busday(days).all():
            return Spacing(count=1, unit="weekday")
    return Spacing(count=step, unit="microsecond")


def format_spacing(spacing: Spacing) -> str:
    """Formats `spacing` as text such as `30 minutes` or `1 year`."""
    if spacing.unit == "microsecond":
        unit = next(
            unit for unit, length in _UNIT_MICROSECONDS.items() if spacing.count % length == 0
        )
        return format_count(spacing.count // _UNIT_MICROSECONDS[unit], unit)
    if spacing.unit == "weekday":
        return format_count(spacing.count, "weekday")
    n_years, n_months = divmod(spacing.count, 12)
    return format_count(spacing.count, "month") if n_months else format_count(n_years, "year")


def compute_relative_steps(timeline: Timeline, spacing: Spacing) -> NDArray[np.float64]:
    """Returns each interval between consecutive rows, as a multiple of `spacing`."""
    steps: np.ndarray
    if spacing.unit == "microsecond":
        is_daily = spacing.count % DAY == 0
        steps = np.diff(timeline.local) if is_daily else timeline.compute_steps()
    elif spacing.unit == "weekday":
        days = timeline.local.astype("datetime64[D]")
        steps = np.busday_count(days[:-1], days[1:])
    else:
        steps = np.diff(timeline.local.astype("datetime64[M]"))
    return steps.astype(np.int64) / spacing.count


def _compute_median_step(steps: NDArray[np.int64]) -> int | None:
    steps = steps[steps > 0]
    return int(np.quantile(steps, 0.5, method="lower")) if len(steps) else None
