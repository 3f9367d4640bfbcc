"""The config of `detect`, resolved from its defaults, an export and the user's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from pydantic import ValidationError

import cla
from cla.io.archives import array_to_stream, serialise_model
from cla.io.exports import (
    build_detector_options,
    select_calibration,
    select_datasets,
    upgrade_config,
)
from cla.params.detector import WARM_UP
from cla.validation_errors import format_validation_error
from sweeps.data.schema import InferredSchema
from sweeps.errors import UserError, reraise_as_user_error
from sweeps.models import DEFAULT_DETECTOR
from sweeps.models.base import ALARM_THRESHOLD
from sweeps.predict.model_config import ModelConfig, digest_config, is_detection_export
from sweeps.predict.series_state import Arrays, SeriesState, Snapshot

_DETECTOR_KEYS = {"warm_up", "period", *cla.DetectorParams.model_fields}
_DEFAULT_EXPORT: dict = {"model": DEFAULT_DETECTOR, "params": {}, "datasets": [{"name": None}]}


@dataclass(frozen=True)
class DetectorLearner:
    """A detector as a `Learner`.

    Attributes:
        detector: A `cla.Detector`, or any other model whose forecasts are alarms.
        warm_up_rows: The number of first rows in which such another model raises no alarm.
    """

    detector: Any
    warm_up_rows: int = 0

    def process_rows(self, rows: cla.Rows, origin: str, first_index: int) -> Arrays:
        """Returns `anomaly_score`, `alarm` and `signal`."""
        with reraise_as_user_error():
            output = self.detector.trace(rows)
        if isinstance(output, cla.Detection):
            scores, alarms, signals = output
        else:
            is_scored = first_index + np.arange(len(rows)) >= self.warm_up_rows
            alarms = is_scored & (output.forecasts > ALARM_THRESHOLD)
            scores = output.forecasts if output.anomaly_scores is None else output.anomaly_scores
            scores = np.where(np.isnan(rows.values), np.nan, np.where(is_scored, scores, 0))
            signals = np.full(len(rows), "")
        return {"anomaly_score": scores, "alarm": alarms.astype(np.int64), "signal": signals}

    def fork_for_pending_rows(self) -> DetectorLearner:
        """Returns an untrained detector, since a row without a value gets no score from any."""
        return DetectorLearner(cla.Detector())

    def get_state_arrays(self) -> Arrays:
        """Returns the serialized detector."""
        return {"anomalies": serialise_model(self.detector)}


class DetectorConfig(ModelConfig[DetectorLearner]):
    """A detector and its options. Call `select_dataset` before other methods.

    Attributes:
        dataset: The name of the selected dataset, or None for what all datasets share.
        detector_options: The keywords of `cla.Detector`.
    """

    state_kind = "state that `detect` saved"

    def __init__(
        self, config: Mapping[str, Any] | None, options: Mapping[str, Any], model: Any
    ) -> None:
        self._overrides = {key: options[key] for key in options if key in _DETECTOR_KEYS}
        source_options = {key: options[key] for key in options if key not in _DETECTOR_KEYS}
        with reraise_as_user_error():
            export = upgrade_config(config) if config else _DEFAULT_EXPORT
            name = export["model"]
            self._is_builtin = name == DEFAULT_DETECTOR
            if not self._is_builtin and not is_detection_export(export):
                raise UserError(f"the export contains the forecaster {name!r}; use `predict`")
            if not self._is_builtin and (keys := self._overrides.keys() - {"warm_up"}):
                raise UserError(
                    f"{min(keys)} is an option of {DEFAULT_DETECTOR!r}, not of {name!r}"
                )
            super().__init__(export, source_options, model)
        first, *others = export["datasets"]
        period = None if others else (first.get("source") or {}).get("period")
        defaults = {"warm_up": WARM_UP, "period": period}
        self.digest = digest_config(defaults | export["params"] | self._overrides)
        if not self._is_builtin:
            self.digest = digest_config(self.digest, name, export["seed"])

    @property
    def settings(self) -> dict[str, Any]:
        """What a state stores, so that later runs use the same dataset and warm-up."""
        return {"dataset": self.dataset, "options": self.detector_options}

    @property
    def warm_up_rows(self) -> Any:
        """The length of the warm-up, if none of its rows lacks a value."""
        return self.detector_options.get("warm_up_rows") or self.detector_options["warm_up"]

    def select_dataset(self, dataset: str | None) -> None:
        """Takes the options of that dataset, or with None those that all datasets share."""
        self.dataset = dataset
        try:
            entries = select_datasets(self.export, dataset)
            options = build_detector_options(self.export, dataset, self._overrides)
            self.detector_options = {"warm_up": WARM_UP} | options
            if self._is_builtin:
                cla.Detector(**self.detector_options)  # Validates the options.
            elif not isinstance(warm_up := self.warm_up_rows, int) or warm_up < 0:
                raise ValueError(f"warm_up is {warm_up!r} but must be a non-negative integer")
            self.schema = InferredSchema.model_validate(_intersect_mappings(entries, "conventions"))
        except ValidationError as error:
            raise UserError(format_validation_error(error)) from None
        except ValueError as error:
            raise UserError(str(error)) from None
        self.source = self._build_source(_intersect_mappings(entries, "source"))
        if self.source.group_by or "known" in self.source_options:
            raise UserError("`detect` reads one series and only its value; select one with `where`")

    def restore_settings(self, settings: Mapping[str, Any], path: Path) -> None:
        """Takes the `settings` of the state at `path`, unless an option contradicts them."""
        is_other_dataset = self.dataset not in (None, settings["dataset"])
        is_other_warm_up = "warm_up" in self._overrides and "warm_up_rows" in settings["options"]
        if is_other_dataset or is_other_warm_up:
            raise UserError(
                f"{path} was saved with another dataset or warm_up; use those, or name a new state "
                "file"
            )
        if any(entry["name"] == settings["dataset"] for entry in self.export["datasets"]):
            self.select_dataset(settings["dataset"])
        self.detector_options = settings["options"]

    def match_dataset(self, path: Path) -> str | None:
        """Returns the one dataset whose path shares the most final components with `path`."""

        def count_shared_parts(entry: Mapping[str, Any]) -> int:
            parts = PurePath((entry.get("source") or {}).get("path") or "").parts
            pairs = list(zip(reversed(parts), reversed(resolved.parts), strict=False))
            return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))

        resolved = path.resolve()
        counts = {entry["name"]: count_shared_parts(entry) for entry in self.export["datasets"]}
        names = [name for name, count in counts.items() if count == max(counts.values()) > 0]
        return names[0] if len(names) == 1 else None

    def describe_default_dataset(self) -> str | None:
        """Returns a note if no dataset is selected although their warm-ups or periods differ."""
        if self.dataset is not None or not self.export["datasets"][1:]:
            return None
        variants = {
            repr(build_detector_options(self.export, entry["name"], self._overrides))
            for entry in self.export["datasets"]
        }
        if len(variants) == 1:
            return None
        return (
            f"not a file of the sweep, so the warm-up is {self.warm_up_rows:,} rows; --dataset "
            "selects the warm-up and the period of one of its files"
        )

    def create_learner(self, name: str | None, rows: cla.Rows) -> DetectorLearner:
        """Returns an untrained detector."""
        if self._is_builtin:
            return DetectorLearner(cla.Detector(**self.detector_options))
        first_dataset = self.export["datasets"][0]["name"]
        dataset = self.dataset if self.definition.is_calibrated else first_dataset
        calibration = select_calibration(self.export, self.params, dataset)
        return DetectorLearner(self.build_model(calibration), self.warm_up_rows)

    def load_learner(self, snapshot: Snapshot, state: SeriesState) -> DetectorLearner:
        """Returns the detector in a snapshot."""
        file = array_to_stream(snapshot.arrays["anomalies"])
        if self._is_builtin:
            return DetectorLearner(cla.Detector.load(file))
        return DetectorLearner(self.definition.load(file), self.warm_up_rows)


def _intersect_mappings(entries: list[dict[str, Any]], key: str) -> dict[str, Any]:
    """Returns the items of the mapping under `key` that are equal in all entries."""
    first, *others = (entry.get(key) or {} for entry in entries)
    return {
        name: value
        for name, value in first.items()
        if all(other.get(name) == value for other in others)
    }
