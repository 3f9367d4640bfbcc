"""Reads timestamps that are numbers: years, 20240131, epoch counts and Excel's day numbers."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeps.data.timeline import TIME, Timeline

EPOCH_UNITS = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
_EXCEL_EPOCH = np.datetime64("1899-12-30", "us")
COMPACT_DIGITS = {"%Y%m": 6, "%Y%m%d": 8, "%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
NUMERIC_FORMATS = ("year", "excel", "year_week", *COMPACT_DIGITS, *EPOCH_UNITS)


def read_numeric_times(numbers: NDArray[np.float64], time_format: str) -> Timeline:
    """Returns the times, with NaT for each number that is invalid in `time_format`."""
    if time_format in EPOCH_UNITS:
        utc = _add_microseconds(np.datetime64(0, "us"), numbers * EPOCH_UNITS[time_format])
        return Timeline(utc, utc)
    if time_format == "excel":
        # A day's fraction is often saved with few digits.
        return Timeline(_add_microseconds(_EXCEL_EPOCH, np.round(numbers * 86_400) * 1e6))
    if time_format == "year":
        return Timeline(_read_years(numbers))
    digits = pd.Series(np.where(np.abs(numbers) < 1e15, numbers, 0).astype(np.int64)).astype("str")
    if time_format == "year_week":
        digits, time_format = digits + " 1", "%G%V %u"  # The Monday of the ISO week.
    times = pd.to_datetime(digits, format=time_format, errors="coerce")
    return Timeline(times.where(numbers % 1 == 0).to_numpy(TIME))


def _add_microseconds(
    origin: np.datetime64, microseconds: NDArray[np.float64]
) -> NDArray[np.datetime64]:
    in_range = np.where(np.abs(microseconds) < 2e17, microseconds, np.nan)
    return origin + np.round(in_range).astype("timedelta64[us]")


def _read_years(years: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """Converts years, which may be fractional: R writes February 1949 as 1949.083."""
    months = (np.where((years >= 1) & (years < 9999), years, np.nan) - 1970) * 12
    if not (np.abs(months - np.round(months)) > 0.1).any():
        return (np.datetime64("1970-01") + np.round(months).astype("timedelta64[M]")).astype(TIME)
    return _add_microseconds(
        np.datetime64(0, "us"), np.round(months / 12 * 365.2425 * 86_400) * 1e6
    )
