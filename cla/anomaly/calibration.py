"""The detector's calibration from its warm-up: the values' scale, spacing and cycle."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cla.calibration.seasons import (
    DAY,
    MAX_PERIOD,
    Season,
    find_seasons,
    get_timestamps,
    measure_spacing,
)
from cla.rows import Rows

_MAX_UNITS = 1e12  # Keeps squares finite.


class DetectorCalibration(BaseModel):
    """The scale, spacing and cycle of a series. Times are in microseconds.

    Attributes:
        centre: The midpoint of the warm-up's range.
        unit: The width of that range.
        spacing: The median interval between rows, or None without times.
        longest_step: A longer interval between two rows is a gap.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    centre: float
    unit: float = Field(gt=0)
    spacing: float | None = Field(gt=0)
    longest_step: float
    season: Season | None

    @classmethod
    def fit(cls, warm_up: Rows, period: int | None) -> Self:
        """Calibrates on `warm_up`, which must have at least one value."""
        low, high = np.nanmin(warm_up.values) / 2, np.nanmax(warm_up.values) / 2
        spacing, longest_step = measure_spacing(warm_up), 0.0
        if spacing:
            # With irregular sampling, a moderately longer interval is not a gap.
            steps = np.diff(get_timestamps(warm_up, "the clock"))
            longest_step = max(1.5 * spacing, float(np.quantile(steps, 0.9)))
        return cls(
            centre=low + high,
            unit=2 * (high - low) or abs(low + high) or 1,
            spacing=spacing,
            longest_step=longest_step,
            season=_select_season(warm_up, period, spacing),
        )

    def scale_values(self, values: np.ndarray) -> np.ndarray:
        """Returns `values`, scaled so that those of the warm-up lie within ±0.5."""
        with np.errstate(over="ignore"):
            return np.clip((values - self.centre) / self.unit, -_MAX_UNITS, _MAX_UNITS)

    def count_steps(self, timestamps: np.ndarray) -> np.ndarray:
        """Returns the number of steps between consecutive timestamps: 1, plus any missing rows."""
        intervals = np.diff(timestamps)
        steps = np.where(
            intervals > self.longest_step, np.rint(intervals / (self.spacing or np.inf)), 1
        )
        return np.maximum(steps, 1).astype(np.int64)

    def count_slots(self, timestamps: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Returns each row's slot number in the season, without wrapping at the end of a cycle."""
        if self.season is None or self.season.field == "period":
            return positions
        return np.rint((timestamps - self.season.origin) / self.season.slot_length).astype(np.int64)


def _select_season(warm_up: Rows, period: int | None, spacing: float | None) -> Season | None:
    """Prefers the daily cycle to shorter ones, which the shape signals already cover."""
    if period is None and spacing and 2 <= (n_slots := round(DAY / spacing)) <= MAX_PERIOD:
        origin = int(get_timestamps(warm_up, "the clock")[0])
        return Season(field="time_of_day", n_slots=n_slots, origin=origin)
    return next(iter(find_seasons(warm_up, period)), None)
