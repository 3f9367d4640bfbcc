"""The datasets of an export: their entries, and how a replay loads them again."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cla
from cla.io.files import path_exists
from cla.params.horizon import list_horizons
from sweeps.data import DataFile, load_source, parse_source
from sweeps.data.schema import InferredSchema
from sweeps.data.series import Series
from sweeps.errors import SweepError, UserError
from sweeps.record import Record
from sweeps.tasks.series.record import SeriesManifest


def export_dataset(manifest: SeriesManifest, index: int) -> dict[str, Any]:
    """Returns what it takes to load a dataset again, and to deploy a model on it."""
    dataset = manifest.cases[index]
    source = manifest.get_source(dataset).model_dump(mode="json", exclude_defaults=True)
    return {"source": source} | dataset.model_dump(mode="json", exclude={"summary", "n_rows"})


def load_datasets(config: Mapping[str, Any], directory: Path) -> list[Series]:
    """Returns an export's series, from their files or else from the sweep in `directory`."""
    datasets, files = [], dict[str, dict[str | None, Series]]()
    records = Record.list_all(directory)
    for entry in config["datasets"]:
        source = parse_source(entry["source"], Path.cwd())
        if isinstance(source, DataFile) and not (
            source.path
            and path_exists(source.path)
            and path_exists(source.labels_file or source.path)
        ):
            datasets.append(
                _validate_series(
                    _load_stored_copy(entry, directory / config["sweep"], source, records), entry
                )
            )
            continue
        if (key := repr(source)) not in files:
            loaded = load_source(
                source,
                steps=config["steps"],
                horizon=list_horizons(config["params"]["horizon"])[-1],
                score_all=config["score_on"] == "all",
                previous_schema=InferredSchema(**known)
                if (known := entry.get("conventions"))
                else None,
            )
            files[key] = {series.member: series for series in loaded}
        # Any other series fails the check, as the data has changed.
        datasets.append(_validate_series(files[key].get(entry.get("member"), loaded[0]), entry))
    return datasets


def _validate_series(series: Series, entry: dict[str, Any]) -> Series:
    if series.windows is not None:  # Its part in the sweep depended on the other files.
        series = dataclasses.replace(series, test_from=entry["test_from"])
    if series.digest != entry["digest"]:
        raise SweepError(f"the data of {entry['name']!r} has changed since the sweep")
    # The export's own calibration is the series that `predict` deploys.
    return dataclasses.replace(
        series, calibration=cla.Calibration.model_validate(entry["calibration"])
    )


def _load_stored_copy(
    entry: dict[str, Any], sweep_directory: Path, source: DataFile, records: list[Record]
) -> Series:
    for record in records:
        if record.directory == sweep_directory:
            for index, dataset in enumerate(record.manifest.cases):
                if dataset.digest == entry["digest"]:
                    return record.load_case(index)
    origin = f"there is no file {source.path}" if source.path else "its data was given in memory"
    raise UserError(
        f"cannot replay {entry['name']!r}: {origin}, and {sweep_directory} holds no copy; "
        "--dir names the directory of sweeps"
    )
