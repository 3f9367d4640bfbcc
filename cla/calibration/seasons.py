"""Detects the cycles of a series, from its timestamps or from its values."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from cla.calibration.periods import detect_periods
from cla.rows import Rows

DAY = 86_400_000_000
CYCLE_MICROSECONDS = {"time_of_day": DAY, "time_of_week": 7 * DAY, "time_of_year": 365.2425 * DAY}
MAX_PERIOD = 100_000

_MONTH = CYCLE_MICROSECONDS["time_of_year"] / 12


class Season(BaseModel):
    """A cycle, divided into slots of one row each.

    Attributes:
        field: The input field that encodes this cycle. "period" counts rows. The others use
            timestamps, so gaps and repeated timestamps do not shift them.
        n_slots: The number of slots in a cycle.
        origin: The centre of slot 0, in microseconds since 1970.
        closed: Ranges [start, stop) of slots that never have a row, such as weekends. They are
            skipped, so that Monday follows Friday.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    field: Literal["period", "time_of_day", "time_of_week", "time_of_year"] = "period"
    n_slots: int = Field(ge=1)
    origin: int = 0
    closed: tuple[tuple[int, int], ...] = ()

    @model_validator(mode="after")
    def _check_closed(self) -> Self:
        edges = [0, *(edge for span in self.closed for edge in span), self.n_slots]
        if edges != sorted(edges) or self.period < 1:
            raise ValueError(
                f"closed is {self.closed} but must ascend within the {self.n_slots} slots, "
                "and leave at least one slot open"
            )
        return self

    @property
    def period(self) -> int:
        """The number of rows in a cycle."""
        return self.n_slots - sum(stop - start for start, stop in self.closed)

    @property
    def slot_length(self) -> float:
        """A slot's length, in microseconds or, for "period", in rows."""
        return CYCLE_MICROSECONDS.get(self.field, self.n_slots) / self.n_slots

    def number_open_slots(self) -> np.ndarray:
        """Returns each slot's index among the open slots. A closed slot gets the next one's."""
        is_open = np.ones(self.n_slots, np.int64)
        for start, stop in self.closed:
            is_open[start:stop] = 0
        return (np.cumsum(is_open) - is_open) % self.period


def get_timestamps(rows: Rows, field: str) -> np.ndarray:
    """Returns the rows' times in microseconds since 1970. `field` is for the error message."""
    if rows.times is None or np.isnat(rows.times).any():
        raise ValueError(f"the model follows {field}, so every row must have a time")
    return rows.times.view(np.int64)


def measure_spacing(rows: Rows) -> float | None:
    """Returns the median microseconds between rows, or None if they have no distinct times."""
    if rows.times is None:
        return None
    gaps = np.diff(get_timestamps(rows, "the clock"))
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else None


def find_seasons(rows: Rows, period: int | None) -> tuple[Season, ...]:
    """Returns the cycles to model, the main one first.

    The main cycle is `period` if given, and otherwise the one with the lowest seasonal naive error.
    """
    seasons = _find_calendar_seasons(rows)
    calendar_periods = [season.period for season in seasons]
    if period is not None:
        seasons += [] if period in calendar_periods else [Season(n_slots=period)]
        return tuple(sorted(seasons, key=lambda season: season.period != period))
    detected = detect_periods(rows.values[-2 * MAX_PERIOD :])
    # With gaps, a calendar cycle and its multiples are detected at slightly different row counts.
    new_periods = [
        p
        for p in detected
        if all(abs(p / k - max(round(p / k), 1)) > 0.1 for k in calendar_periods)
    ]
    seasons += [Season(n_slots=p) for p in (new_periods[:1] if calendar_periods else new_periods)]
    return tuple(_sort_by_repetition(seasons, rows.values))


def _find_calendar_seasons(rows: Rows) -> list[Season]:
    spacing = measure_spacing(rows)
    if spacing is None:
        return []
    if spacing > 0.9 * _MONTH:
        spacing = round(spacing / _MONTH) * _MONTH
    timestamps = get_timestamps(rows, "the clock")
    seasons = []
    for field, length in CYCLE_MICROSECONDS.items():
        n_slots = round(length / spacing)
        is_covered = timestamps.max() - timestamps.min() + 1.5 * spacing >= length
        if 2 <= n_slots <= MAX_PERIOD and is_covered:
            season = Season.model_validate(
                {"field": field, "n_slots": n_slots, "origin": timestamps[0]}
            )
            seasons.append(_close_unused_slots(season, timestamps))
    # Keep the two shortest: a year of hourly slots is too many to learn individually.
    return [season for season in seasons if season.period > 1][:2]


def _close_unused_slots(season: Season, timestamps: np.ndarray) -> Season:
    slot_numbers = np.rint((timestamps - season.origin) / season.slot_length).astype(np.int64)
    n_cycles = (np.ptp(slot_numbers) + 1) / season.n_slots
    row_counts = np.bincount(slot_numbers % season.n_slots, minlength=season.n_slots)
    is_closed = row_counts == 0
    # If slots are empty by chance, other slots are rarely filled too.
    if n_cycles < 2 or row_counts[~is_closed].mean() < 0.65 * n_cycles:
        return season
    edges = np.flatnonzero(np.diff(is_closed, prepend=False, append=False)).reshape(-1, 2)
    return season.model_copy(update={"closed": tuple(map(tuple, edges.tolist()))})


def _sort_by_repetition(seasons: list[Season], values: np.ndarray) -> list[Season]:
    """Sorts by seasonal naive error, on the same rows for all seasons that have enough data."""
    start = max((s.period for s in seasons if 1.5 * s.period <= len(values)), default=0)

    def compute_naive_error(season: Season) -> float:
        if season.period > start:
            return np.inf
        errors = np.abs(values[start:] - values[start - season.period : -season.period])
        return float(np.nanmean(errors)) if np.isfinite(errors).any() else np.inf

    return sorted(seasons, key=compute_naive_error)
