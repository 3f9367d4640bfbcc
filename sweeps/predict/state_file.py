"""The state file of `predict` and `detect`: an npz archive without pickles."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import cla
from cla.io.archives import read_archive, write_archive
from sweeps.data.schema import InferredSchema
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError, reraise_as_user_error
from sweeps.predict.series_state import Arrays, SeriesState, Snapshot, create_blank_column


@dataclass
class State:
    """The mutable state of a `StreamingModel`.

    Attributes:
        config_digest: Identifies the config that the models were built from.
        schema: The schema of the latest data.
        settings: JSON values that the first run fixed and the digest does not cover.
        series: By name, or under None if the data is not grouped.
    """

    config_digest: str
    schema: InferredSchema
    settings: dict[str, Any] = field(default_factory=dict)
    series: dict[str | None, SeriesState] = field(default_factory=dict)


def write_state(state: State, path: Path, kind: str, sources: Sequence[Path]) -> None:
    """Replaces the file atomically. The series' arrays of one name are concatenated, for speed.

    Args:
        sources: The files that the state was computed from, which limit its permissions.
    """
    entries, parts = [], collections.defaultdict(list)
    for name, series in sorted(state.series.items(), key=lambda item: item[0] or ""):
        series.serialize_learner()
        arrays = _list_arrays(series)
        entries.append(
            {
                "name": name,
                "zone": series.timeline.zone if series.timeline else None,
                "first_index": series.first_index,
                "row_count": series.row_count,
                "legacy_row_count": series.legacy_row_count,
                "input_ranges": series.input_ranges,
                "checkpoint": series.checkpoint and series.checkpoint.row_count,
                "head": series.head and series.head.row_count,
                "lengths": {key: len(array) for key, array in arrays.items()},
            }
        )
        for key, array in arrays.items():
            parts[key].append(array)
    header = {
        "config_digest": state.config_digest,
        "conventions": state.schema.model_dump(mode="json"),
        "settings": state.settings,
        "series": entries,
    }
    arrays = {key: np.concatenate(chunks) for key, chunks in parts.items()}
    write_archive(path.resolve(), kind, header, arrays, is_compressed=False, sources=sources)


def read_state(path: Path, kind: str, config_digest: str) -> State:
    """Reads what `write_state` wrote for the same config, in any format up to the current.

    Raises:
        UserError: The file is not a state, or has a newer format or another `config_digest`.
    """
    with reraise_as_user_error(), read_archive(path, kind) as archive:
        header, arrays = archive.header, archive.arrays
        if header["config_digest"] == config_digest:
            if header["format"] == 1:
                keys = arrays.keys() & {"model", "values", "local", "utc"}
                lengths = {key: len(arrays[key]) for key in keys}
                header["series"] = [header | {"name": None, "lengths": lengths}]
            schema = InferredSchema.model_validate(header["conventions"])
            state = State(config_digest, schema, header.get("settings", {}))
            for entry in header["series"]:
                series_arrays = {}
                for key, length in entry["lengths"].items():
                    series_arrays[key], arrays[key] = arrays[key][:length], arrays[key][length:]
                read_series = _read_series if "row_count" in entry else _read_legacy_series
                state.series[entry["name"]] = read_series(entry, series_arrays)
            return state
    raise UserError(
        f"{path} was saved under another config or dataset; use that one, or name a new state file"
    )


def _list_arrays(series: SeriesState) -> Arrays:
    arrays = {"values": series.rows.values}
    if series.timeline is not None:
        arrays["local"] = series.timeline.local
        if series.timeline.utc is not None:
            arrays["utc"] = series.timeline.utc
    # In hexadecimal, since a column's name need not be a legal name in a zip file.
    arrays |= {f"input.{name.encode().hex()}": x for name, x in series.rows.inputs.items()}
    for prefix, snapshot in [("checkpoint.", series.checkpoint), ("head.", series.head)]:
        if snapshot:
            arrays |= {prefix + key: array for key, array in snapshot.arrays.items()}
    return arrays


def _select_arrays(arrays: Arrays, prefix: str) -> Arrays:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}


def _read_inputs(arrays: Arrays) -> Arrays:
    return {bytes.fromhex(key).decode(): x for key, x in _select_arrays(arrays, "input.").items()}


def _read_timeline(entry: Mapping[str, Any], arrays: Arrays) -> Timeline | None:
    if "local" not in arrays:
        return None
    return Timeline(arrays["local"], arrays.get("utc"), entry["zone"])


def _read_series(entry: Mapping[str, Any], arrays: Arrays) -> SeriesState:
    checkpoint, head = (
        None if entry[name] is None else Snapshot(entry[name], _select_arrays(arrays, f"{name}."))
        for name in ("checkpoint", "head")
    )
    return SeriesState(
        cla.Rows(arrays["values"], arrays.get("local"), _read_inputs(arrays)),
        _read_timeline(entry, arrays),
        entry["first_index"],
        entry["row_count"],
        checkpoint,
        head,
        entry["legacy_row_count"],
        {name: (low, high) for name, (low, high) in entry["input_ranges"].items()},
    )


def _read_legacy_series(entry: Mapping[str, Any], arrays: Arrays) -> SeriesState:
    """Converts formats 1 and 2, which stored a model with the last values, or else all rows."""
    row_count, timeline = entry["n_rows"], _read_timeline(entry, arrays)
    history, pending = _select_arrays(arrays, "history."), _select_arrays(arrays, "blank.")
    if history:
        rows = cla.Rows(history["values"], history.get("times"), _read_inputs(history))
        if timeline is not None and len(timeline) < len(rows):  # Only the last had offsets.
            timeline = Timeline(history["times"])
    else:
        inputs = {
            name: create_blank_column(column, len(arrays["values"]))
            for name, column in _read_inputs(pending).items()
        }
        rows = cla.Rows(arrays["values"], arrays.get("local"), inputs)
    first_index = row_count - len(rows)
    if timeline is not None and (pending_timeline := _read_timeline(entry, pending)):
        pending_rows = cla.Rows(pending["values"], pending["local"], _read_inputs(pending))
        rows = rows.concatenate_with(pending_rows)
        timeline = timeline.concatenate_with(pending_timeline)
    if history or not row_count:
        return SeriesState(rows, timeline, first_index, row_count)
    keys = arrays.keys() & {"calibration", "model", "anomalies", "paths"}
    checkpoint = Snapshot(row_count, {key: arrays[key] for key in keys})
    return SeriesState(rows, timeline, first_index, row_count, checkpoint, None, row_count)
