"""Reports numeric inputs that lie far outside the range of the rows before them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from cla.column_parsing import is_numeric
from sweeps.data.parsed import ParsedSeries
from sweeps.formatting import format_count, quote_value

InputRanges = Mapping[str, tuple[float, float]]
"""The minimum and maximum of each numeric input column of one series."""

# As `cla.linear.limits.N_INITIAL_READINGS`, which cannot be imported without Numba.
_N_INITIAL_ROWS = 30


def extend_input_ranges(ranges: InputRanges, series: ParsedSeries) -> InputRanges:
    """Returns `ranges`, extended by the rows of `series` that have a value."""
    extended = dict(ranges)
    for name, _, lows, highs in _accumulate_ranges(series, ranges):
        if not np.isnan(lows[-1]):
            extended[name] = float(lows[-1]), float(highs[-1])
    return extended


def describe_outlying_inputs(
    all_series: Iterable[ParsedSeries], earlier_ranges: Mapping[str | None, InputRanges]
) -> list[str]:
    """Returns a note for each input that lies more than its range's width outside that range.

    Args:
        all_series: Rows without a value, such as future rows with a known input, are checked but
            do not extend the range.
        earlier_ranges: By series name, the ranges of the rows before `all_series`.
    """
    counts, last_outliers = Counter[str](), {}
    for series in all_series:
        ranges = earlier_ranges.get(series.name, {})
        for name, column, lows, highs in _accumulate_ranges(series, ranges):
            with np.errstate(over="ignore", invalid="ignore"):
                excess = np.maximum(column - highs[:-1], lows[:-1] - column)
                is_outlier = excess > (highs - lows)[:-1]
            if name not in ranges:
                is_outlier[: min(_N_INITIAL_ROWS, series.count_to_last_value())] = False
            if len(rows := np.flatnonzero(is_outlier)):
                low, high = lows[rows[-1]], highs[rows[-1]]
                observed = f"{low:g} to {high:g}" if low < high else f"only {low:g}"
                location = f"{series.row_noun} {series.lines[rows[-1]]}"
                last_outliers[name] = f"{column[rows[-1]]:g} in {location}, after {observed}"
                counts[name] += len(rows)
    return [
        f"input {quote_value(name)} is far outside its earlier range in "
        f"{format_count(count, 'row')} (last: {last_outliers[name]}); built-in models limit its "
        "effect there to about what they have observed"
        for name, count in counts.items()
    ]


def _accumulate_ranges(
    series: ParsedSeries, earlier_ranges: InputRanges
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yields each numeric input with its minimum and maximum before each row and after the last."""
    for name, column in series.rows.inputs.items():
        if is_numeric(column):
            low, high = earlier_ranges.get(name, (np.nan, np.nan))
            observed = np.where(np.isnan(series.rows.values), np.nan, column)
            lows = np.fmin.accumulate(np.r_[low, observed])
            yield name, column, lows, np.fmax.accumulate(np.r_[high, observed])
