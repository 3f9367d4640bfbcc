"""Reads a series with labelled anomalies. A window is a pair of inclusive row indices."""

import contextlib
import dataclasses
import functools
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cla
from cla.io.files import is_regular_file
from cla.params.detector import MIN_WARM_UP
from sweeps.data.parsed import ParsedDataset, ParsedSeries
from sweeps.data.series import Series
from sweeps.data.sources import DataFile
from sweeps.data.split import find_test_from
from sweeps.data.summary import format_time, summarize_dataset
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.formatting import format_count, quote_value

_MAX_LABEL_FILE_BYTES = 20_000_000
_NORMAL_LABELS = ("0", "0.0", "nan", "", "false", "no")
_ANOMALY_LABELS = ("1", "1.0", "true", "yes")


def create_labelled_series(dataset: ParsedDataset, source: DataFile) -> Series:
    """Returns a series with its windows. As in NAB, the first 15% or 750 rows are not scored.

    Args:
        dataset: Has a column of labels among its inputs, unless `source` names a label file.
    """
    [parsed] = dataset.series
    rows, notes = parsed.rows, list[str]()
    if source.labels_file:
        windows = _read_label_file(parsed, source, notes)
    else:
        windows = _read_label_column(parsed, str(source.labels))
        inputs = {name: column for name, column in rows.inputs.items() if name != source.labels}
        rows = cla.Rows(rows.values, rows.times, inputs)
        dataset = dataclasses.replace(dataset, series=[dataclasses.replace(parsed, rows=rows)])
    score_from = min(len(rows) * 15 // 100, 750)
    warm_up = rows.values[:score_from][np.isfinite(rows.values[:score_from])]
    if len(warm_up) < MIN_WARM_UP:
        raise UserError(
            f"{parsed.origin} is too short: its warm-up, the first 15% of "
            f"{format_count(len(rows), 'row')}, has {format_count(len(warm_up), 'value')} but "
            f"needs {MIN_WARM_UP}"
        )
    fitted = cla.Calibration.fit(cla.Rows(warm_up), period=2)  # Only its range is kept.
    line = f"labels: {format_count(len(windows), 'window')}; {score_from:,} rows of warm-up"
    return Series(
        name=source.label,
        rows=rows,
        truth=rows.values,
        score_from=score_from,
        test_from=find_test_from(source, len(rows), parsed.timeline),
        calibration=cla.Calibration.from_range(fitted.low, fitted.high, source.period),
        summary=summarize_dataset(dataset, line, *notes),
        conventions=parsed.schema,
        windows=windows,
    )


def _read_label_column(parsed: ParsedSeries, name: str) -> np.ndarray:
    cells = pd.Series(parsed.rows.inputs[name]).astype(str).fillna("").str.lower()
    flags = cells.isin(_ANOMALY_LABELS).astype(int)
    if (is_invalid := ~cells.isin(_NORMAL_LABELS + _ANOMALY_LABELS)).any():
        raise UserError(
            f"{parsed.origin}: the labels in column {quote_value(name)} must be 0 or 1, but one is "
            f"{quote_value(cells[is_invalid].iloc[0])}"
        )
    return np.flatnonzero(np.diff(flags, prepend=0, append=0)).reshape(-1, 2) - [0, 1]


def _read_label_file(parsed: ParsedSeries, source: DataFile, notes: list[str]) -> np.ndarray:
    path = Path(source.labels or "")
    try:
        entries = _load_label_entries(path, path.stat().st_mtime_ns)
    except FileNotFoundError, IsADirectoryError:
        raise UserError(f"labels: there is no file {path}") from None
    except OSError as error:
        raise UserError(f"labels: {path} cannot be read: {error.strerror}") from None
    parts = source.path.parts if source.path else (source.label,)
    path_suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
    if (name := next((suffix for suffix in path_suffixes if suffix in entries), None)) is None:
        hint = create_unknown_name_error("file", "/".join(parts[-2:]), list(entries))
        raise UserError(f"{path} has no entry for {parsed.origin}, not even `[]`: {hint}")
    root = Path(*parts[: len(parts) - name.count("/") - 1])
    with contextlib.suppress(OSError, ValueError):  # The note does not affect the windows.
        missing_names = (name for name in entries if not is_regular_file(root / name))
        if source.path and (missing := next(missing_names, None)):
            notes.append(f"{path.name} also labels {quote_value(missing)}, which is not a file")
    location = f"{path.name}: {quote_value(name)}"
    pairs = entries[name]
    if not isinstance(pairs, list) or any(not isinstance(p, list) or len(p) != 2 for p in pairs):
        raise UserError(f"{location} must have a list of windows, each as [start, end]")
    windows = sorted((_find_window_rows(parsed, location, pair), str(pair)) for pair in pairs)
    for (before, first_text), (after, second_text) in itertools.pairwise(windows):
        if after[0] <= before[1]:
            raise UserError(f"{location} has windows that overlap: {first_text} and {second_text}")
    return np.array([rows for rows, _ in windows], np.int64).reshape(-1, 2)


@functools.lru_cache(1)
def _load_label_entries(path: Path, mtime_ns: int) -> dict[str, Any]:
    if path.stat().st_size > _MAX_LABEL_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {_MAX_LABEL_FILE_BYTES:,} bytes")
    try:
        entries = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}") from None
    if not isinstance(entries, dict):
        raise UserError(f"{path} must map each file's name to its windows")
    return {name.replace("\\", "/").removeprefix("./"): pairs for name, pairs in entries.items()}


def _find_window_rows(parsed: ParsedSeries, location: str, pair: list[Any]) -> tuple[int, int]:
    """Returns the first and last row in `pair`: two times, or row indices in an untimed file."""
    timeline, error_prefix = parsed.timeline, f"{location} has the window {pair}, which"
    row_keys: np.ndarray
    if timeline is None:
        if not all(type(end) is int and abs(end) < 2**62 for end in pair):
            raise UserError(
                f"{error_prefix} must be two row numbers, since the file has no timestamps"
            )
        row_keys, ends, span = np.arange(len(parsed.rows)), pair, f"0 to {len(parsed.rows) - 1}"
    else:
        times: list[Any] = [
            pd.to_datetime(str(end), format="ISO8601", errors="coerce") for end in pair
        ]
        if not all(isinstance(end, str) for end in pair) or any(map(pd.isna, times)):
            raise UserError(f"{error_prefix} must be two times, such as 2024-01-31 12:00")
        is_zoned = timeline.utc is not None and all(time.tz for time in times)
        row_keys = timeline.instants if is_zoned else timeline.local
        ends = [
            (t.tz_convert(None) if is_zoned else t.tz_localize(None)).to_datetime64() for t in times
        ]
        span = f"{format_time(timeline.local[0])} to {format_time(timeline.local[-1])}"
    if ends[0] > ends[1]:
        raise UserError(f"{error_prefix} ends before it starts")
    rows = np.flatnonzero((ends[0] <= row_keys) & (row_keys <= ends[1]))
    if not len(rows):
        raise UserError(f"{error_prefix} contains no row: the file spans {span}")
    return int(rows[0]), int(rows[-1])
