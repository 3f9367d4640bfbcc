"""The config of `predict`: an exported forecaster, and the calibration of each series."""

import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

import cla
from cla.io.archives import array_to_stream
from cla.io.exports import select_calibration, select_datasets, upgrade_config
from sweeps.data.schema import InferredSchema
from sweeps.errors import UserError
from sweeps.predict.model_config import ModelConfig, digest_config, is_detection_export
from sweeps.predict.pipeline import SeriesPipeline
from sweeps.predict.series_state import SeriesState, Snapshot

_MAX_CALIBRATION_ROWS = 1000


class ForecasterConfig(ModelConfig[SeriesPipeline]):
    """A forecaster, and one of the export's sources: a series, or a grouped file.

    Attributes:
        calibrations: By the name of each series of the sweep; None if the data is not grouped.
    """

    state_kind = "state that `predict` saved"

    def __init__(
        self, config: Mapping[str, Any], dataset: str | None, options: Mapping[str, Any], model: Any
    ) -> None:
        super().__init__(export := upgrade_config(config), options, model)
        if is_detection_export(export):
            raise UserError("the export contains a detector; pass it to `detect`, as --config")
        self.horizons = self.params.horizons
        sources = group_by_source(export["datasets"])
        if dataset is None and (len(sources) == 1 or not self.definition.is_calibrated):
            dataset = next(iter(sources))
        entries = sources.get(dataset, [])
        self.calibrations = {
            entry["member"]: cla.Calibration.model_validate(entry["calibration"])
            for entry in entries
            if entry.get("member") is not None
        }
        if not self.calibrations:
            calibration = select_calibration(export, self.params, dataset)
            entries = select_datasets(export, dataset)[:1]
            # `dataset` may name one series of a grouped file.
            self.calibrations = {None: calibration, entries[0].get("member"): calibration}
        self._calibration_count = statistics.median_low(
            min(entry.get("score_from", _MAX_CALIBRATION_ROWS), _MAX_CALIBRATION_ROWS)
            for entry in entries
        )
        first = entries[0]
        self.schema = InferredSchema.model_validate(first.get("conventions") or {})
        self._period = (first.get("source") or {}).get("period")
        self.source = self._build_source(first.get("source") or {})
        if not (self.source.group_by or None in self.calibrations):
            raise UserError(f"without group_by, name the series, as in --dataset {first['name']!r}")
        # Keys of later versions are omitted at their defaults, so that stored digests stay valid.
        params = self.params.omit_former_values(export["params"])
        calibrations = (
            dict(item for item in entry["calibration"].items() if item != ("known", []))
            for entry in entries
        )
        self.digest = digest_config(export["model"], params, export["seed"], *calibrations)

    def count_calibration_rows(self, name: str | None, rows: cla.Rows) -> int:
        """Returns 0 for a series of the sweep. For another, rows before its first value count."""
        if name in self.calibrations:
            return 0
        return int(np.append(~np.isnan(rows.values), True).argmax()) + self._calibration_count

    def create_learner(self, name: str | None, rows: cla.Rows) -> SeriesPipeline:
        """Returns a pipeline without a forecaster if `rows` are too few for a calibration."""
        if (row_count := self.count_calibration_rows(name, rows)) > len(rows):
            return SeriesPipeline(self.horizons)
        calibration = self.calibrations.get(name) or self._fit_calibration(rows[:row_count])
        return SeriesPipeline(self.horizons, calibration, self.build_model(calibration))

    def load_learner(self, snapshot: Snapshot, state: SeriesState) -> SeriesPipeline:
        """Returns the pipeline in one of the snapshots of `state`."""
        arrays, calibration = snapshot.arrays, self.calibrations.get(None)
        if "calibration" in arrays:
            calibration = cla.Calibration.model_validate_json(arrays["calibration"].tobytes())
        forecaster = self.definition.load(array_to_stream(arrays["model"]), self.params.horizon)
        pipeline = SeriesPipeline(self.horizons, calibration, forecaster)
        pipeline.load_state_arrays(arrays, state.rows[: snapshot.row_count - state.first_index])
        return pipeline

    def _fit_calibration(self, rows: cla.Rows) -> cla.Calibration:
        """Falls back to the sweep's seasons and spacing if `rows` lack a field of the model."""
        exported = next(iter(self.calibrations.values()))
        fitted = cla.Calibration.fit(rows, period=self._period, known=exported.known)
        if set(self.params.used_fields) <= set(fitted.fields):
            return fitted
        return fitted.model_copy(update={"seasons": exported.seasons, "spacing": exported.spacing})


def group_by_source(entries: list[dict[str, Any]]) -> dict[Any, list[dict[str, Any]]]:
    """Groups an export's `datasets` by the name of the spec's dataset that each comes from."""
    sources: dict[Any, list[dict[str, Any]]] = {}
    for entry in entries:
        suffix = "" if entry.get("member") is None else f"/{entry['member']}"
        sources.setdefault(entry["name"].removesuffix(suffix), []).append(entry)
    return sources
