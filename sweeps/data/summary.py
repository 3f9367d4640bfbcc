"""Describes for the user how their data was parsed."""

import numpy as np
import pandas as pd

from sweeps.data.parsed import ParsedDataset
from sweeps.data.schema import InferredSchema
from sweeps.data.spacing import compute_relative_steps, format_spacing
from sweeps.data.timeline import Timeline
from sweeps.formatting import format_count, format_list, quote_value

_DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_GAP_THRESHOLD = 1.5  # In multiples of the spacing.


def summarize_dataset(dataset: ParsedDataset, *extra_lines: str) -> str:
    """Returns a plain-text summary of `dataset`, followed by `extra_lines`."""
    longest = max(dataset.series, key=lambda series: len(series.rows))
    schema, is_grouped = longest.schema, longest.name is not None
    heading = f"{dataset.origin}: column {quote_value(schema.column)}, "
    heading += format_count(sum(len(series.rows) for series in dataset.series), "row")
    if is_grouped:
        heading += f" of {len(dataset.series):,} series"
    if missing_count := sum(np.isnan(series.rows.values).sum() for series in dataset.series):
        heading += f", {missing_count:,} missing (never learned or scored)"
    if schema.decimal == "comma":
        heading += ", decimal comma"

    if not len(longest.rows):
        lines = []
    elif longest.timeline:
        lines = _describe_times(longest.timeline, longest.previous_time, schema)
        if is_grouped:
            lines[0] = f"the longest, {quote_value(longest.name)}, has {lines[0]}"
    elif schema.time_columns:
        lines = [f"no timestamps: rows are in order of {format_list(schema.time_columns)}"]
    else:
        lines = ["no timestamps: rows are taken in the order given"]
    if longest.rows.inputs:
        kinds = (
            f"{quote_value(name)} ({'categories' if name in schema.categories else 'numbers'}"
            f"{', known ahead' if name in longest.known else ''})"
            for name in longest.rows.inputs
        )
        lines.append(f"inputs: {', '.join(kinds)}")
    return "\n  ".join([heading, *lines, *dataset.notes, *extra_lines])


def describe_gaps(dataset: ParsedDataset) -> list[str]:
    """Returns one note on the gaps in time of all series, or none if they have no gaps."""
    gap_count, names, longest_gap = 0, [], (0.0, "")
    for series in dataset.series:
        if not (series.timeline and series.schema.spacing):
            continue
        timeline, previous = series.timeline, series.previous_time
        timeline = previous.concatenate_with(timeline) if previous else timeline
        steps = compute_relative_steps(timeline, series.schema.spacing)
        if count := int((steps > _GAP_THRESHOLD).sum()):
            gap_count += count
            names.append(series.name)
            start = format_time(timeline.local[steps.argmax()])
            longest_gap = max(longest_gap, (steps.max(), start))
    if not gap_count:
        return []
    note = f"{format_count(gap_count, 'gap')} in time {_describe_longest_gap(*longest_gap)}"
    return [note if names == [None] else f"{note}: {format_list(names)}"]


def _describe_longest_gap(step_count: float, start: str) -> str:
    return f"(not filled; the longest is {step_count:,.0f} steps, after {start})"


def format_time(time: np.datetime64) -> str:
    """Formats `time`, omitting the time of day at midnight."""
    return str(pd.Timestamp(time)).removesuffix(" 00:00:00")


def _describe_times(
    timeline: Timeline, previous: Timeline | None, schema: InferredSchema
) -> list[str]:
    format_details = [
        _DATE_ORDERS.get(schema.date_order or ""),
        schema.time_format,
        timeline.zone or (None if timeline.utc is None else _describe_offsets(timeline)),
    ]
    span = f"time {format_list(schema.time_columns)}"
    if any(format_details):
        span += f" ({', '.join(filter(None, format_details))})"
    span += f": {format_time(timeline.local[0])} to {format_time(timeline.local[-1])}"
    if schema.spacing is None:
        return [span]

    timeline = previous.concatenate_with(timeline) if previous else timeline
    steps = compute_relative_steps(timeline, schema.spacing)
    findings = ["no gaps"]
    if n_gaps := int((steps > _GAP_THRESHOLD).sum()):
        longest = _describe_longest_gap(steps.max(), format_time(timeline.local[steps.argmax()]))
        findings = [f"{format_count(n_gaps, 'gap')} {longest}"]
    if n_repeats := int((timeline.compute_steps() == np.timedelta64(0, "us")).sum()):
        findings.append(f"{format_count(n_repeats, 'repeated timestamp')} (kept)")
    if n_uneven := int(((steps != 1) & (steps <= _GAP_THRESHOLD)).sum()) - n_repeats:
        findings.append(format_count(n_uneven, "uneven step"))
    if n_changes := _count_clock_changes(timeline):
        findings.append(format_count(n_changes, "clock change"))
    return [span, f"spacing {format_spacing(schema.spacing)}, {', '.join(findings)}"]


def _describe_offsets(timeline: Timeline) -> str:
    return "UTC" if np.array_equal(timeline.local, timeline.instants) else "offsets from UTC"


def _count_clock_changes(timeline: Timeline) -> int:
    offsets = timeline.local - timeline.instants
    return int((offsets[1:] != offsets[:-1]).sum()) + len(timeline.find_clock_changes())
