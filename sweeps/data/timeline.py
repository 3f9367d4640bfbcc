"""The times of a series' rows, and the clock changes among them."""

import datetime
import functools
import zoneinfo
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Times = NDArray[np.datetime64]

TIME = "datetime64[us]"
HOUR = np.timedelta64(1, "h")
_HALF_HOUR = np.timedelta64(30, "m")
_ZERO = np.timedelta64(0, "us")
# The hours that some time zone repeats when summer time ends.
_REPEATED_HOURS = (23, 0, 1, 2, 3)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The timestamp of each row.

    Attributes:
        local: Wall-clock times, from which calendar fields are derived.
        utc: UTC times, if the data has a time zone or offsets.
        zone: The time zone's name, if known.
    """

    local: Times
    utc: Times | None = None
    zone: str | None = None

    @classmethod
    def from_utc(cls, utc: Times, zone: Any) -> Self:
        """Returns the timeline of `utc` in `zone`, which is a name or a `tzinfo`."""
        local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None)
        name = zone if isinstance(zone, str) else getattr(zone, "key", None)
        return cls(local.to_numpy(TIME), utc, name)

    @property
    def instants(self) -> Times:
        """`utc` if available, otherwise `local`."""
        return self.local if self.utc is None else self.utc

    def __len__(self) -> int:
        return len(self.local)

    def __getitem__(self, rows: Any) -> Timeline:
        return Timeline(self.local[rows], None if self.utc is None else self.utc[rows], self.zone)

    def concatenate_with(self, *later: Timeline) -> Timeline:
        """Appends the `later` timelines. `utc` is kept only if all timelines have it."""
        parts = (self, *later)
        local = np.concatenate([part.local for part in parts])
        if any(part.utc is None for part in parts):
            return Timeline(local)
        return Timeline(local, np.concatenate([part.instants for part in parts]), parts[-1].zone)

    def compute_steps(self) -> NDArray[np.timedelta64]:
        """Returns the elapsed time between consecutive rows, corrected for clock changes."""
        steps = np.diff(self.instants)
        steps[self.find_clock_changes()] += HOUR
        return steps

    def find_clock_changes(self) -> NDArray[np.intp]:
        """Returns the indices of the rows after which naive times repeat an hour of the night."""
        steps = np.diff(self.local)
        rows = np.flatnonzero(steps[1:] < _ZERO) + 1
        if self.utc is not None:
            return rows[:0]
        before, last, first = self.local[rows - 1], self.local[rows], self.local[rows + 1]
        hour = last.astype("datetime64[h]")
        rows = rows[
            np.isin(hour.astype(np.int64) % 24, _REPEATED_HOURS)
            & (hour <= first)
            # Excludes two swapped rows: the hour must be complete and the spacing unchanged.
            & (first <= before)
            & (steps[rows] + HOUR <= 2 * (last - before))
        ]
        return np.insert(rows, 0, 0) if self._starts_with_clock_change(steps) else rows

    def _starts_with_clock_change(self, steps: NDArray[np.timedelta64]) -> bool:
        """No earlier row gives the spacing here, so the date must be that of a real change."""
        return bool(
            len(steps)
            and -HOUR < steps[0] <= -_HALF_HOUR
            and (steps[1:2] > _ZERO).all()
            and self.local[0].astype("datetime64[h]") <= self.local[1]
            and is_ambiguous_hour(self.local[0])
        )


def is_ambiguous_hour(time: np.datetime64) -> bool:
    """Returns whether the clocks of any time zone repeat the hour of `time` on its date."""
    hour = time.astype("datetime64[h]").item()
    return (
        isinstance(hour, datetime.datetime)
        and hour.hour in _REPEATED_HOURS
        and any(
            zone.utcoffset(hour) > zone.utcoffset(hour.replace(fold=1)) for zone in _load_zones()
        )
    )


@functools.cache
def _load_zones() -> list[Any]:
    return [zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones()]


def compute_sort_keys(times: Timeline | np.ndarray) -> np.ndarray:
    """Returns keys for a stable sort that keeps a repeated hour after its first occurrence."""
    if not isinstance(times, Timeline):  # A counter.
        return times
    keys = times.instants.copy()
    for row in times.find_clock_changes():
        later = keys[row + 1 :]
        is_outside_hour = (later >= keys[row]) | (later < keys[row] - HOUR)
        later[: is_outside_hour.argmax() if is_outside_hour.any() else None] = keys[row]
    return keys
