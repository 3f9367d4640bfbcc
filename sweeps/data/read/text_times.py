"""Parses text timestamps."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from sweeps.data.formatting import format_set_option
from sweeps.data.read.cells import CLOCK, IGNORE_TIMES_HINT, sample_cells
from sweeps.data.read.table import Table
from sweeps.data.timeline import TIME, Timeline, Times
from sweeps.errors import UserError

_ISO = r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
_PARTS = (
    rf"^(?P<date>.*?)(?:(?:[T_,\s]|\sat\s)+(?P<clock>{CLOCK}|\d\d?\s?[AaPp][Mm]|\d{{6}})"
    rf"\s*(?P<zone>(?:[A-Z]{{1,5}})?(?:{_OFFSET})?)(?:\s[A-Z]{{3,5}}|\s?[(\[].*[)\]])?"
    r"(?P<year>\s?\d{4})?)?$"
)
# Dates are matched after their punctuation has been turned into single spaces.
_UNAMBIGUOUS_DATES = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%G w%V %u"),
)
_ORDERED_DATES = {"dmy": ("%d %m %Y",), "mdy": ("%m %d %Y",), "ymd": ()}
_SHORT_DATES = {
    "dmy": ("%d %m %y", "%d %b %y", "%b %d %y", "%b %y"),
    "mdy": ("%m %d %y", "%d %b %y", "%b %d %y", "%b %y"),
    "ymd": ("%y %m %d", "%y %b %d", "%y %b"),
}
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p")
_LAST_SHORT_YEAR = 2049
_UNICODE_SPACES = "[\u00a0\u2009\u202f]"
# An interval is parsed as its start, which has a time of day or is followed by a full date.
_INTERVAL = r"^(?:(.*\d:\d\d.*?)(?: [-–] \d|/\d{4}-).*|(\S{8,10}) [-–] \d[\d./-]{7,9})$"


class TextTimes:
    """A column of text timestamps. The cells are split into parts lazily, at most once."""

    def __init__(self, cells: pd.Series, table: Table) -> None:
        self._original_cells, self._table = cells, table
        self._has_intervals = sample_cells(cells).str.fullmatch(_INTERVAL).mean() > 0.5
        if self._has_intervals:
            cells = cells.str.replace(_INTERVAL, r"\1\2", regex=True)
        self._cells = cells.str.replace(_UNICODE_SPACES, " ", regex=True)

    def read(self, time_format: str | None, order: str | None) -> Timeline:
        """Returns the times by a `strptime` format, or else by the order of day and month.

        Raises:
            UserError: A cell is not a timestamp.
        """
        if time_format:
            time_format = re.sub(_UNICODE_SPACES, " ", time_format)
            if self._has_intervals:
                time_format = re.split(r" [-–] ", time_format)[0]
            timeline = _parse_with_format(self._cells, time_format)
        elif self._is_iso:
            times = pd.to_datetime(self._cells, format="ISO8601", errors="coerce")
            timeline = Timeline(times.to_numpy(TIME))
        else:
            _, clocks, zones, _ = self._parts
            local = self.parse_dates(order or "dmy") + _map_distinct(clocks, _read_clocks)
            timeline = Timeline(local, self._convert_to_utc(local, zones))
        if (is_invalid := np.isnat(timeline.local) | np.isnat(timeline.instants)).any():
            problem = "is not a date"
            if order and not time_format and self._original_cells.str.match(r"\d\d?\W+\d").any():
                problem += f" in the order {order}"
            option = format_set_option("time_format", "%d.%m.%Y %H:%M")
            problem += f". Correct it, set the format, as in {option}, or {IGNORE_TIMES_HINT}"
            raise self._table.create_cell_error(self._original_cells, is_invalid, problem)
        return timeline

    @property
    def needs_order(self) -> bool:
        """Whether the order of day, month and year can change any of the dates."""
        return not self._is_iso and bool(np.isnat(self._dates[2]).any())

    def parse_dates(self, order: str) -> Times:
        """Returns each cell's date under an order of day, month and year; NaT if it has none."""
        codes, normalized, unambiguous = self._dates
        return _parse_with_order(normalized, unambiguous, order)[codes]

    def _convert_to_utc(self, local: Times, zones: pd.Series) -> Times | None:
        has_offset = zones.str.fullmatch(rf"Z|UTC|GMT|[A-Z]*{_OFFSET}").to_numpy()
        if has_offset.all():
            return local - _map_distinct(zones, _read_offsets)
        # An abbreviation such as IST or CST is ambiguous, so the times stay naive.
        is_naive = zones.eq("").to_numpy() & ~np.isnat(local)
        if has_offset.any() and is_naive.any():
            problem = "has no time zone, but other rows have one. Add it, or remove it from all"
            raise self._table.create_cell_error(self._original_cells, is_naive, problem)
        return None

    @functools.cached_property
    def _is_iso(self) -> bool:
        return bool(self._cells.str.fullmatch(_ISO).all())

    @functools.cached_property
    def _parts(self) -> list[pd.Series]:
        parts = pyarrow.compute.extract_regex(pyarrow.array(self._cells), "(?s)" + _PARTS)
        return [pd.Series(part, dtype="str") for part in parts.flatten()]

    @functools.cached_property
    def _dates(self) -> tuple[np.ndarray, pd.Series, Times]:
        """Each cell's index into the distinct dates, their normalised text, and their values.

        A value is NaT unless it is independent of the date order.
        """
        dates, _, _, years = self._parts
        codes, distinct = pd.factorize(dates + " " + years)
        normalized = _normalize_dates(pd.Series(distinct))
        return codes, normalized, _try_formats(normalized, _UNAMBIGUOUS_DATES)


def _parse_with_format(cells: pd.Series, time_format: str) -> Timeline:
    try:
        times = pd.to_datetime(cells, format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UserError(f"time_format is {time_format!r}: {error}") from None
    instants = times.dt.tz_localize(None).to_numpy(TIME)
    if "%z" not in time_format:
        return Timeline(instants, instants if "%Z" in time_format else None)
    clock_format = time_format.replace("%z", "").strip()
    clock = pd.to_datetime(cells, format=clock_format, exact=False, errors="coerce")
    return Timeline(clock.to_numpy(TIME), instants)


def _map_distinct(cells: pd.Series, read: Callable[[pd.Series], Any]) -> Any:
    """Applies `read` once per distinct cell; dates, times of day and zones repeat heavily."""
    codes, distinct = pd.factorize(cells)
    return read(pd.Series(distinct))[codes]


def _try_formats(cells: pd.Series, formats: Sequence[str]) -> Times:
    times = np.full(len(cells), "NaT", dtype=TIME)
    for time_format in formats:
        # pandas reads `now` and `today` under any format.
        is_unparsed = np.isnat(times) & cells.str.contains(r"\d").to_numpy()
        if is_unparsed.any():
            unparsed = cells[is_unparsed]
            times[is_unparsed] = pd.to_datetime(unparsed, format=time_format, errors="coerce")
    return times


def _normalize_dates(dates: pd.Series) -> pd.Series:
    """Reduces a date to numbers and a short month name, with single spaces between."""
    normalized = dates.str.lower()
    for pattern, replacement in (
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
        (r"(\d)(st|nd|rd|th)\b", r"\1"),
        (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 "),
        (r"[-/.,\s年月日]+", " "),
        (r"^ | $", ""),
        (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
        (r"^(\d{4}) ?m(\d+)$", r"\1 \2"),
        (r"^(\d{4}) ?(w\d+)$", r"\1 \2 1"),
        (r"^(q\d) ?(\d{4})$", r"\2 \1"),
        *((rf" ?q{quarter}$", f" {3 * quarter - 2}") for quarter in (1, 2, 3, 4)),
    ):
        normalized = normalized.str.replace(pattern, replacement, regex=True)
    return normalized


def _parse_with_order(normalized: pd.Series, unambiguous: Times, order: str) -> Times:
    ordered = _try_formats(normalized, _ORDERED_DATES[order])
    days = np.where(np.isnat(unambiguous), ordered, unambiguous)
    short = pd.Series(_try_formats(normalized, _SHORT_DATES[order]))
    century = pd.DateOffset(years=100)
    short = short.mask(short.dt.year > _LAST_SHORT_YEAR, short - century)
    # Two-digit years from 45 to 60 belong to one century, although they cross the pivot year.
    years = np.unique(short.dt.year.dropna())
    for last_before_gap in years[:-1][np.diff(years) > 50]:
        short = short.mask(short.dt.year > last_before_gap, short - century)
    return np.where(np.isnat(days), short.to_numpy(TIME), days)


def _read_clocks(clocks: pd.Series) -> np.ndarray:
    clocks = clocks.str.upper().replace("", "0:00")
    # Meters label a day's last interval 24:00.
    is_next_day = clocks.str.fullmatch("24:00(:00)?").to_numpy()
    for pattern, replacement in (
        (r"\s?([AP])\.?M\.?$", r"\1M"),
        (r"^(\d+)([AP]M)$", r"\1:00\2"),
        (r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3"),
        (",", "."),
    ):
        clocks = clocks.str.replace(pattern, replacement, regex=True)
    since_midnight = _try_formats(clocks, _CLOCKS) - np.datetime64("1900-01-01")
    return np.where(is_next_day, np.timedelta64(1, "D"), since_midnight)


def _read_offsets(zones: pd.Series) -> np.ndarray:
    offsets = zones.str.replace(r"^(Z|UTC|GMT)$", "+00", regex=True)
    offsets = offsets.str.replace(r"^[A-Z]*([-+])(\d(:?\d\d)?)$", r"\g<1>0\2", regex=True)
    timestamps = "2000-01-01T00:00" + offsets.str.replace("^[A-Z]+", "", regex=True)
    utc = pd.to_datetime(timestamps, format="ISO8601", utc=True, errors="coerce")
    return np.datetime64("2000-01-01") - utc.dt.tz_localize(None).to_numpy(TIME)
