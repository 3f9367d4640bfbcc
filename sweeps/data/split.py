"""Splits a user's series into warm-up, search and held-out rows."""

import dataclasses
import hashlib

import numpy as np
import pandas as pd

import cla
from sweeps.data.formatting import format_set_option
from sweeps.data.generated import calibrate_benchmark, get_first_scored_row
from sweeps.data.input_ranges import describe_outlying_inputs
from sweeps.data.parsed import ParsedDataset, ParsedSeries
from sweeps.data.series import Series
from sweeps.data.sources import DataFile
from sweeps.data.summary import format_time, summarize_dataset
from sweeps.data.timeline import Timeline
from sweeps.data.unswept import UnsweptSeries
from sweeps.errors import UserError
from sweeps.formatting import format_count, format_list, quote_value

# Minimum number of values in each of the three parts. The default split then needs 25 rows.
MIN_VALUES = 5
MAX_SWEPT_SERIES = 500
"""Maximum number of swept series per file. More would rarely change the winner."""
# A benchmark that spans this fraction of [0, 1] is given that range, as the logistic map is.
_MIN_UNIT_RANGE_FRACTION = 1 / 3


def split_dataset(
    dataset: ParsedDataset, source: DataFile, horizon: int, *, is_new: bool
) -> list[Series]:
    """Holds out the end of each series. Of a grouped file, the first has the summary.

    Args:
        is_new: Whether no sweep has stored the dataset yet. Only then must an ungrouped series'
            warm-up exceed `horizon`.
    """
    dataset.notes.extend(describe_outlying_inputs(dataset.series, {}))
    if not source.group_by:
        return [_split_series(dataset, dataset.series[0], source, horizon, is_new=is_new)]
    for parsed in dataset.series:
        parsed.check_known_inputs(parsed.count_to_last_value())
    swept: list[Series] = []
    excluded: dict[str | None, UserError] = {}
    # In hash order, every prefix is an unbiased sample, independent of the file's order.
    for parsed in sorted(dataset.series, key=_hash_name):
        if len(swept) < MAX_SWEPT_SERIES:
            try:
                series = _split_series(dataset, parsed, source, horizon, is_new=True)
                swept.append(dataclasses.replace(series, summary=""))
            except UserError as error:
                excluded[parsed.name] = error
    first_error = next(iter(excluded.values()), None)
    if not swept:
        raise UserError(f"no series can be swept. For example, {first_error}")
    lines = [f"swept: {len(swept):,} series, each with its own warm-up and held-out end"]
    if excluded:
        lines.append(f"excluded as too short or constant: {format_list(list(excluded))}")
        lines.append(f"for example, {first_error}")
    swept_names = {series.member for series in swept}
    unswept = [parsed for parsed in dataset.series if parsed.name not in swept_names]
    swept[0] = dataclasses.replace(
        swept[0],
        summary=summarize_dataset(dataset, *lines),
        unswept=UnsweptSeries.from_series(unswept),
    )
    return swept


def _hash_name(series: ParsedSeries) -> bytes:
    return hashlib.sha256(repr(series.name).encode()).digest()


def _split_series(
    dataset: ParsedDataset, parsed: ParsedSeries, source: DataFile, horizon: int, *, is_new: bool
) -> Series:
    if source.known or source.group_by:  # Trailing rows without a value are future rows.
        parsed = parsed[: max(parsed.count_to_last_value(), 1)]
    rows = parsed.rows
    parsed.check_known_inputs(len(rows))
    test_from = find_test_from(source, len(rows), parsed.timeline)
    score_from = test_from // 2
    if is_new and horizon >= score_from >= MIN_VALUES:
        raise UserError(
            f"{parsed.origin} is too short: its warm-up ends after {score_from:,} rows, in "
            f"{parsed.row_noun} {parsed.lines[score_from - 1]}, but must exceed horizon "
            f"{horizon:,}. Use more rows or a shorter horizon"
        )
    parts = {"warm-up": 0, "search": score_from, "held-out": test_from}
    _check_scorable(parsed, parts, test_from, horizon)

    try:
        calibration = cla.Calibration.fit(
            rows[:score_from], period=source.period, known=parsed.known
        )
    except ValueError as error:
        raise UserError(f"{parsed.origin}: {error}") from None
    split_line = (
        f"split: {score_from:,} rows of warm-up, {test_from - score_from:,} to score the search, "
        f"{len(rows) - test_from:,} held out"
    )
    if rows.times is not None:
        split_line += f" from {format_time(rows.times[test_from])}"
    lines = [split_line]
    if periods := [f"{season.period:,}" for season in calibration.seasons]:
        lines.append(f"cycles: {' and '.join(periods)} rows")
    return Series(
        name=source.label if parsed.name is None else f"{source.label}/{parsed.name}",
        member=parsed.name,
        rows=rows,
        truth=rows.values,
        score_from=score_from,
        test_from=test_from,
        calibration=calibration,
        summary=summarize_dataset(dataclasses.replace(dataset, series=[parsed]), *lines),
        conventions=parsed.schema,
        utc=parsed.timeline.utc if parsed.timeline else None,
        zone=parsed.timeline.zone if parsed.timeline else None,
    )


def create_benchmark(
    dataset: ParsedDataset, source: DataFile, *, horizon: int, score_all: bool
) -> Series:
    """Returns a user's series as a benchmark: values only, with nothing held out."""
    [parsed] = dataset.series
    rows = cla.Rows(parsed.rows.values)
    warm_up = rows[: len(rows) // 2]
    _check_scorable(parsed, {"warm-up": 0, "search": len(warm_up)}, len(rows), horizon)
    low, high = float(np.nanmin(warm_up.values)), float(np.nanmax(warm_up.values))
    if 0 <= low <= high - _MIN_UNIT_RANGE_FRACTION and high <= 1:
        low, high = 0.0, 1.0
    low = low if source.low is None else source.low
    high = high if source.high is None else source.high
    if not low < high:
        raise UserError(
            f"{parsed.origin}: its range would be [{low:g}, {high:g}]; set low and a greater high"
        )
    seasons = cla.Calibration.fit(warm_up, period=source.period).seasons
    score_from = get_first_scored_row(len(rows), horizon, score_all=score_all)
    line = f"as a benchmark in [{low:g}, {high:g}], scored from row {score_from + 1:,}"
    return Series(
        name=source.label,
        rows=rows,
        truth=rows.values,
        score_from=score_from,
        test_from=len(rows),
        calibration=calibrate_benchmark(low, high, seasons[0].period if seasons else None),
        summary=summarize_dataset(dataset, line),
        conventions=parsed.schema,
    )


def find_test_from(source: DataFile, n_rows: int, timeline: Timeline | None) -> int:
    """Returns the index of the first held-out row."""
    requested = source.test_from
    if requested is None:
        return max(1, n_rows * 4 // 5)
    if isinstance(requested, int):
        if requested >= n_rows:
            raise UserError(
                f"test_from is {requested} but must be below the {n_rows:,} rows of {source.label}"
            )
        return requested

    time = pd.to_datetime(requested, format="ISO8601", errors="coerce")
    if pd.isna(time) or not requested[0].isdigit() or timeline is None:
        raise UserError(
            f"test_from is {requested!r} but must be a number of rows, or for data with timestamps "
            f"a time, as in {format_set_option('test_from', '2024-01-31 12:00')}"
        )
    if time.tz is None or timeline.utc is None:
        is_later = timeline.local >= time.tz_localize(None).to_datetime64()
    else:
        is_later = timeline.utc >= time.tz_convert(None).to_datetime64()
    if is_later[0] or not is_later.any():
        raise UserError(
            f"test_from is {requested!r} but must lie within {source.label}, which runs from "
            f"{format_time(timeline.local[0])} to {format_time(timeline.local[-1])}"
        )
    return int(is_later.argmax())


def _check_scorable(
    parsed: ParsedSeries, starts: dict[str, int], test_from: int, horizon: int
) -> None:
    values = parsed.rows.values
    has_value = np.isfinite(values)
    # A forecast is scored when both its own row and its target have a value.
    is_scorable = np.zeros(len(values), dtype=bool)
    is_scorable[horizon:] = has_value[horizon:] & has_value[:-horizon]
    for (part, start), stop in zip(starts.items(), [*starts.values(), None][1:], strict=True):
        is_usable = (has_value if part == "warm-up" else is_scorable)[start:stop]
        if is_usable.sum() < MIN_VALUES:
            raise UserError(
                f"{parsed.origin} is too short: column {quote_value(parsed.schema.column)} "
                f"has {format_count(has_value.sum(), 'value')} in "
                f"{format_count(len(values), 'row')}, which at horizon {horizon} leaves "
                f"{is_usable.sum()} for the {part} part. Each part needs {MIN_VALUES}: use more "
                "rows, a shorter horizon or another test_from"
            )

    visible_values = values[:test_from][has_value[:test_from]]
    if visible_values.min() == visible_values.max():
        raise UserError(
            f"{parsed.origin}: column {quote_value(parsed.schema.column)} is constant "
            f"({visible_values[0]:g}) in the {test_from:,} rows before test_from, so "
            "repeating the last value is already perfect and there is nothing to tune"
        )
