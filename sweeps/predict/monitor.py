"""Detects anomalies in a series that may arrive incrementally."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cla.params.detector import MIN_WARM_UP
from sweeps.errors import UserError, reraise_as_user_error
from sweeps.predict.alignment import Overlap
from sweeps.predict.detector_config import DetectorConfig, DetectorLearner
from sweeps.predict.output import ALARM_COLUMNS, OutputChunk
from sweeps.predict.series_state import Snapshot
from sweeps.predict.series_update import SeriesUpdate
from sweeps.predict.streaming import MergedDataset, StreamingModel


class Monitor(StreamingModel[DetectorConfig]):
    """Reads rows, scores them and raises alarms.

    Args:
        config: One config of a detector's export. Without it, the defaults.
        dataset: The export's dataset whose warm-up, period and parsing options apply. By default
            the one whose path matches that of the first file read.
        options: Dataset keys such as `column`, and the detector's, such as `warm_up`.
        state: A file that `save` wrote, to continue from.
        model: The user's class that the config names, or its `file.py:Class`.

    Raises:
        UserError: An option is invalid, or the state was created with other options.
    """

    columns = ALARM_COLUMNS

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        *,
        dataset: str | None = None,
        options: Mapping[str, Any] | None = None,
        state: Path | None = None,
        model: Any = None,
    ) -> None:
        self._config = DetectorConfig(config, options or {}, model)
        self._config.select_dataset(dataset)
        super().__init__(self._config, state)
        if state is not None and "options" in self.state.settings:
            self._config.restore_settings(self.state.settings, state)
        elif state is not None:
            self._upgrade_format_2_state()
        self.state.settings |= self._config.settings

    def read(
        self, data: Any, *, overlap: Overlap = "refuse", will_save: bool = False
    ) -> MergedDataset:
        """Also selects the export's dataset by the path of the first file."""
        config, is_first = self._config, not self.state.series
        if is_first and config.dataset is None and isinstance(data, str | os.PathLike):
            config.select_dataset(config.match_dataset(Path(data)))
            self.state.schema = config.schema
        dataset = super().read(data, overlap=overlap, will_save=will_save)
        if is_first:
            self.state.settings |= config.settings
            if note := config.describe_default_dataset():
                dataset.notes.append(note)
        return dataset

    def describe_warm_up(self, dataset: MergedDataset) -> str | None:
        """Returns a notice if none of these rows would come after the warm-up."""
        merge, options = self._refresh_merge(dataset.merges[0]), self._config.detector_options
        has_value = ~np.isnan(merge.series.rows.values)
        warm_up = options["warm_up"]
        if row_count := options.get("warm_up_rows"):
            warm_up = max(row_count - int((~has_value[:row_count]).sum()), MIN_WARM_UP)
        if merge.first_index or has_value.sum() > warm_up:
            return None
        new_count = int(np.isfinite(dataset.series[0].rows.values).sum())
        return (
            f"{dataset.origin} has {new_count:,} new values, and the warm-up takes "
            f"{warm_up - has_value.sum() + new_count:,} before there can be an alarm"
        )

    def advance(self, dataset: MergedDataset) -> Iterator[OutputChunk]:
        """Learns the rows that `read` returned, and yields their scores and alarms in chunks."""
        return self._advance_series(dataset.merges[0], _detect_anomalies)

    def detect_once(self, dataset: MergedDataset) -> pd.DataFrame:
        """Returns the output of `advance` as one table. Rejects data within the warm-up."""
        if notice := self.describe_warm_up(dataset):
            raise UserError(f"{notice}; give more rows, or a smaller warm_up")
        return pd.concat([chunk.to_frame() for chunk in self.advance(dataset)], ignore_index=True)

    def _upgrade_format_2_state(self) -> None:
        """Format 2 took no warm-up from the export, and learned the trailing blank rows."""
        self._config.detector_options.pop("warm_up_rows", None)
        state = self.state.series.get(None)
        if not (state and state.timeline and state.checkpoint):
            return
        value_indices = state.first_index + np.flatnonzero(~np.isnan(state.rows.values))
        if len(value_indices) and (row_count := int(value_indices[-1]) + 1) < state.row_count:
            with reraise_as_user_error():
                learner = self._config.load_learner(state.checkpoint, state)
            learner.detector.discard_trailing_missing()
            state.row_count = state.legacy_row_count = row_count
            state.checkpoint = Snapshot(row_count, learner.get_state_arrays())


def _detect_anomalies(update: SeriesUpdate[DetectorLearner]) -> Iterator[OutputChunk]:
    merge, series = update.merge, update.merge.series
    stop = merge.first_index + len(series.rows)
    times = series.timeline or np.arange(merge.first_index, stop)
    for indices, output in update.learn_rows(range(merge.output_index, stop)):
        yield OutputChunk(time=times[indices], value=series.rows.values[indices], **output)


def detect_frame(
    data: Any,
    config: Mapping[str, Any] | None = None,
    *,
    dataset: str | None = None,
    model: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Runs an untrained `Monitor` over `data`, as `cla-sweep detect` does.

    Args:
        data: A DataFrame, Series or array, or the path of a file.
        config: One config of a detector's export. It, `dataset` and `model` are as for `Monitor`.
        **options: Dataset keys, as in `column="kw"`, and the detector's, as in `warm_up=200`.

    Raises:
        UserError: The config or the data is invalid, or the data ends within the warm-up.
    """
    monitor = Monitor(config, dataset=dataset, options=options, model=model)
    return monitor.detect_once(monitor.read(data))
