"""Reads the configs that `cla-sweep export` writes."""

import json
import statistics
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, StrictInt, ValidationError

from cla.calibration import Calibration
from cla.io.formats import FORMAT, check_format
from cla.params import ModelParams
from cla.params.presets import FORMAT_1_PRESET, PRESETS
from cla.validation_errors import format_validation_error


class _Dataset(BaseModel):
    name: str
    calibration: Calibration


class _Confirmed(BaseModel):
    estimate: float
    seeds: list[StrictInt] = Field(min_length=1)


class _Config(BaseModel):
    """The fields that a model is built from, and the types of those that only a replay needs."""

    model: str
    params: dict[str, Any]
    seed: StrictInt
    datasets: list[_Dataset] = Field(min_length=1)
    seeds: list[StrictInt] = Field([0], min_length=1)
    confirmed: _Confirmed | None = None


def read_configs(path: str | PathLike[str]) -> list[dict[str, Any]]:
    """Returns the configs of an export of forecasters or detectors, best first.

    Raises:
        ValueError: The file is not such an export, or a newer version wrote it.
    """
    return [upgrade_config(config, path) for config in read_raw_configs(path)]


def read_raw_configs(path: str | PathLike[str]) -> list[Any]:
    """Returns the entries of any export, unvalidated. Raises a ValueError if it is not JSON."""
    try:
        content = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not an exported config: it is not JSON ({error})") from None
    return content if isinstance(content, list) and content else [content]


def upgrade_config(config: Any, source: object = "the config") -> dict[str, Any]:
    """Returns an exported config in the current format, with its own format's defaults explicit.

    Raises:
        ValueError: `config` is not an export, or a newer version wrote it.
    """
    if not isinstance(config, Mapping) or not isinstance(config.get("format"), int):
        raise ValueError(f"{source} is not an exported config: it has no format number")
    check_format(config["format"], source)
    if "datasets" not in config and "task" in config:
        raise ValueError(f"{source} is of the task {config['task']!r}, and holds no series model")
    try:
        _Config.model_validate(config)
    except ValidationError as error:
        raise ValueError(
            f"{source} is not a whole export: {format_validation_error(error)}"
        ) from None
    params = upgrade_params(config["model"], config["params"], config["format"])
    # Its scores were computed under the rules of these formats.
    formats = {"first_format": config["format"], "export_format": config["format"]}
    return {**formats, **config, "format": FORMAT, "params": params}


def upgrade_params(model: str, params: Mapping[str, Any], stored_format: int) -> dict[str, Any]:
    """Returns `params`, completed with the defaults of `stored_format` that have since changed."""
    former = PRESETS[FORMAT_1_PRESET] if (model, stored_format) == ("cla", 1) else {}
    return {**former, **params}


def select_calibration(
    config: dict[str, Any], params: ModelParams, dataset: str | None = None
) -> Calibration:
    """Returns the calibration of the named dataset, or the one that all datasets share.

    Raises:
        ValueError: The dataset is unknown, or none is named and their calibrations differ.
    """
    calibrations = {
        entry["name"]: Calibration.model_validate(entry["calibration"])
        for entry in config["datasets"]
    }
    names = ", ".join(calibrations)
    if dataset is not None:
        if dataset not in calibrations:
            raise ValueError(f"dataset is {dataset!r} but must be one of {names}")
        return calibrations[dataset]
    first, *others = calibrations.values()
    if params.uses_only_value_range:
        others = [other for other in others if other.get_range("value") != first.get_range("value")]
    if any(other != first for other in others):
        raise ValueError(f"the config's datasets are calibrated differently; name one of {names}")
    return first


def select_datasets(config: Mapping[str, Any], dataset: str | None) -> list[dict[str, Any]]:
    """Returns the entry of `datasets` with that name, or all entries if `dataset` is None.

    Raises:
        ValueError: No entry has that name.
    """
    entries = [entry for entry in config["datasets"] if dataset in (None, entry["name"])]
    if not entries:
        names = ", ".join(entry["name"] for entry in config["datasets"])
        raise ValueError(f"dataset is {dataset!r} but must be one of {names}")
    return entries


def build_detector_options(
    config: Mapping[str, Any], dataset: str | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the keywords of `Detector` with which a sweep evaluated a dataset.

    Without `dataset`, the warm-up is the median over the datasets, and a period applies only if
    all of them have it. A `warm_up` in `overrides` replaces the exported warm-up.
    """
    entries = select_datasets(config, dataset)
    periods = {(entry.get("source") or {}).get("period") for entry in entries}
    options = {**config["params"], "period": periods.pop() if len(periods) == 1 else None}
    row_counts = [entry["score_from"] for entry in entries if "score_from" in entry]
    if row_counts and "warm_up" not in overrides:
        options["warm_up_rows"] = statistics.median_low(row_counts)
    return options | dict(overrides)
