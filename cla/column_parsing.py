"""Parses times, numbers and labels, with the same rules for a single row and for arrays."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

_TIME_DTYPE = "datetime64[us]"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
NO_TIME = np.iinfo(np.int64).min
"""NumPy's NaT as an int64."""


def parse_time(time: Any) -> int:
    """Returns the wall-clock time in microseconds since 1970, ignoring any zone, or `NO_TIME`."""
    if isinstance(time, datetime):
        return NO_TIME if time != time else (time.replace(tzinfo=None) - _EPOCH) // _MICROSECOND
    if _is_missing(time):
        return NO_TIME
    if isinstance(time, str) and ":" in time:
        return parse_time(datetime.fromisoformat(time))
    return int(np.datetime64(time, "us").view(np.int64))


def parse_times(times: Any) -> np.ndarray:
    """Returns `times` as datetime64[us], by the rules of `parse_time`."""
    if getattr(getattr(times, "dtype", None), "tz", None):  # pandas is much faster.
        times = getattr(times, "dt", times).tz_localize(None)
    array = np.asarray(times)
    if array.ndim != 1 or (array.dtype.kind == "M" and not _has_time_zone(times)):
        return array.astype(_TIME_DTYPE, copy=False)
    return np.fromiter(map(parse_time, times), np.int64, len(array)).view(_TIME_DTYPE)


def parse_label(value: Any) -> str:
    """Returns `value` as a label, or "" if missing. 3.0 is "3", since NaN makes integers floats."""
    if _is_missing(value):
        return ""
    is_integer = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_integer else value)


class ColumnParser:
    """Converts the values of one column to floats, with NaN for missing values.

    Args:
        labels: The labels of a categorical column. A label's code is its index in `labels`, and any
            other label has the code `len(labels)`.
    """

    def __init__(self, name: str, labels: Sequence[str] | None = None) -> None:
        self.name = name
        self._codes = None if labels is None else {label: n for n, label in enumerate(labels)}

    def get_entry(self, inputs: Mapping[str, Any] | None, argument_name: str = "inputs") -> Any:
        """Returns `inputs[self.name]`. `argument_name` is for the error message."""
        if inputs is None or self.name not in inputs:
            raise ValueError(f"{argument_name} lacks {self.name!r}, which the model reads")
        return inputs[self.name]

    def parse_value(self, value: Any) -> float:
        """Returns one value as a number."""
        if (codes := self._codes) is not None:
            label = parse_label(value)
            return codes.get(label, codes.get(str(value), len(codes))) if label else math.nan
        try:
            number = float(value)
        except TypeError, ValueError:
            if _is_missing(value):
                return math.nan
            raise ValueError(f"{self.name} is {value!r} but must be a number") from None
        if math.isinf(number):
            raise ValueError(f"{self.name} is {number} but must be finite, or NaN if missing")
        return number

    def parse_array(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` as a float64 array of the same shape."""
        if self._codes is None and is_numeric(values) and not np.isinf(values).any():
            return values.astype(np.float64, copy=False)
        numbers = np.fromiter(
            map(self.parse_value, values.ravel().tolist()), np.float64, values.size
        )
        return numbers.reshape(values.shape)


def is_numeric(values: np.ndarray) -> bool:
    """Returns whether `values` has a numeric or boolean dtype."""
    return values.dtype.kind in "biuf"


def _is_missing(value: Any) -> bool:
    return not value if isinstance(value, str) else str(value) in ("None", "nan", "<NA>", "NaT")


def _has_time_zone(times: Any) -> bool:
    """Detects zoned Arrow times, which convert to UTC in NumPy but to wall-clock time in Python."""
    return getattr(next(iter(times), None), "tzinfo", None) is not None
