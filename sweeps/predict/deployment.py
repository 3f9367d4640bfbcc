"""Forecasts with an exported config, on data that may arrive incrementally."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cla
from sweeps.data.input_ranges import describe_outlying_inputs, extend_input_ranges
from sweeps.data.parsed import ParsedSeries
from sweeps.errors import UserError, reraise_as_user_error
from sweeps.formatting import format_count, format_list
from sweeps.models.base import CHUNK_ROWS
from sweeps.predict.alignment import Overlap
from sweeps.predict.forecaster_config import ForecasterConfig
from sweeps.predict.forecasting import forecast_series
from sweeps.predict.merging import Merge
from sweeps.predict.output import COLUMNS, GROUPED_COLUMNS, OutputChunk, combine_small_chunks
from sweeps.predict.pipeline import SeriesPipeline
from sweeps.predict.series_state import SeriesState
from sweeps.predict.series_update import SeriesUpdate
from sweeps.predict.streaming import MergedDataset, StreamingModel

_MAX_THREADS = 4  # On short series a third of the work holds the GIL, so more would only wait.


class Deployment(StreamingModel[ForecasterConfig]):
    """Reads rows, forecasts from them and learns them. Any division gives the results of one pass.

    Args:
        config: One config of an export.
        dataset: The export's dataset whose calibration and options apply, if it has several.
        options: Overrides of the export's dataset keys; None restores a key's default.
        state: A file that `save` wrote, to continue from. Without it the model starts untrained.
        model: The user's class that the config names, or its `file.py:Class`.

    Attributes:
        columns: The names of the output's columns.

    Raises:
        UserError: The config is incomplete, or the state belongs to another config or to another
            version of the user's class.
    """

    def __init__(
        self,
        config: Mapping[str, Any],
        *,
        dataset: str | None = None,
        options: Mapping[str, Any] | None = None,
        state: Path | None = None,
        model: Any = None,
    ) -> None:
        with reraise_as_user_error():
            try:
                forecaster_config = ForecasterConfig(config, dataset, options or {}, model)
            except (KeyError, TypeError, AttributeError) as error:
                raise UserError(f"the config is not a whole export: {error!r}") from None
            super().__init__(forecaster_config, state)
            is_grouped = bool(forecaster_config.source.group_by)
            if self.state.series and (None in self.state.series) == is_grouped:
                raise UserError(f"{state} was saved with another group_by; name a new state file")
            if not (is_grouped or self.state.series):  # Validates the parameters before any data.
                forecaster_config.build_model(forecaster_config.calibrations[None])
        self.columns = GROUPED_COLUMNS if is_grouped else COLUMNS

    def read(
        self, data: Any, *, overlap: Overlap = "refuse", will_save: bool = False
    ) -> MergedDataset:
        """Also rejects data in which a known input has no value at some target."""
        dataset = super().read(data, overlap=overlap, will_save=will_save)
        names_by_note: dict[str, list[str]] = {}
        for series, merge in zip(dataset.series, dataset.merges, strict=True):
            if series.known:
                _check_future_inputs(series, merge, self._config.horizons[-1])
            if series.name is not None and (note := self._describe_series(series, merge)):
                names_by_note.setdefault(note, []).append(series.name)
        notes = dataset.notes
        notes.extend(f"{note}: {format_list(names)}" for note, names in names_by_note.items())
        if any(np.isnan(s.rows.values[: s.count_to_last_value()]).any() for s in dataset.series):
            notes.append("a row without a value is forecast from the last row with a value")
        ranges = {name: state.input_ranges for name, state in self.state.series.items()}
        notes.extend(describe_outlying_inputs(dataset.series, ranges))
        return dataset

    def advance(
        self, dataset: MergedDataset, *, only_last: bool = False, is_final: bool = False
    ) -> Iterator[OutputChunk]:
        """Learns the rows that `read` returned, and yields their forecasts in chunks.

        Args:
            only_last: Yield only the forecasts from each series' last value.
            is_final: No rows will follow and nothing will be saved, so no state is kept.

        Raises:
            UserError: The rows lack a field that the model reads.
            SweepError: The model diverged.
        """
        horizons = self._config.horizons
        run_update = functools.partial(
            forecast_series, horizons=horizons, only_last=only_last, is_final=is_final
        )
        outputs: Iterable[Iterable[OutputChunk]] = (
            self._advance_series(merge, run_update, is_final=is_final) for merge in dataset.merges
        )
        # The CLA's kernels release the GIL, but a thread buffers the whole output of its series.
        row_count = 1 if only_last else max(len(series.rows) for series in dataset.series)
        is_small = row_count * len(horizons) <= CHUNK_ROWS
        with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS)) as pool:
            if len(dataset.series) > 1 and is_small and self._config.definition.needs_compilation:
                outputs = pool.map(list, outputs, buffersize=2 * _MAX_THREADS)
            yield from combine_small_chunks(itertools.chain.from_iterable(outputs))

    def forecast_once(self, dataset: MergedDataset, *, only_last: bool = False) -> pd.DataFrame:
        """Returns the output of a final `advance` as one table."""
        chunks = self.advance(dataset, only_last=only_last, is_final=True)
        frames = [chunk.to_frame() for chunk in chunks]
        return pd.concat(frames or [pd.DataFrame(columns=self.columns)], ignore_index=True)

    def learn_history(self, series: ParsedSeries) -> None:
        """Adds a new series without output. If the state stores no model, it stores the rows."""
        update = SeriesUpdate(self._config, self._merge_series(series, "refuse"))
        if update.needs_model and self._config.definition.can_save:
            list(update.learn_rows(selection=range(0)))
            state = update.build_state(retains_input=False)
        else:
            ranges = extend_input_ranges({}, series)
            row_count = len(series.rows)
            state = SeriesState(series.rows, series.timeline, 0, row_count, input_ranges=ranges)
        self._store_series(series, state)

    def compile_kernels(self) -> None:
        """Compiles the kernels that forecasts will need."""
        self._config.definition.warm_up(self._config.params.to_flat_dict())
        SeriesPipeline(self._config.horizons).process_rows(cla.Rows(np.zeros(1)), "", 0)

    def _describe_series(self, series: ParsedSeries, merge: Merge) -> str | None:
        """Returns a note on a grouped series that needs the user's attention."""
        if not series.count_to_last_value():
            return "no new value"
        if not merge.first_index:
            rows = merge.series.rows
            if self._config.count_calibration_rows(series.name, rows) > len(rows):
                return "new or too short, so their last value is their forecast"
            if len(rows) > 1 and np.nanmin(rows.values) == np.nanmax(rows.values):
                return "constant"
        if series.name not in self._config.calibrations:
            return "new, and calibrated on their own first rows"
        return None


def _check_future_inputs(series: ParsedSeries, merge: Merge, horizon: int) -> None:
    """Rejects a missing known input at any target of the rows that will be learned."""
    stop = merge.row_count - merge.output_index
    if not stop and merge.valid_count == merge.row_count:
        return
    series.check_known_inputs(stop + horizon)
    if stop + horizon > len(series.rows):
        raise UserError(
            f"{series.format_location(stop - 1) if stop else series.origin}: forecasts from here "
            f"need {format_list(series.known)} for the next {format_count(horizon, 'row')}, but "
            f"{len(series.rows) - stop} follow. Add rows with their time, that input and no value"
        )


def predict_frame(
    config: Mapping[str, Any],
    data: Any,
    *,
    dataset: str | None = None,
    model: Any = None,
    last: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Runs an untrained `Deployment` over `data`, as `cla-sweep predict` does.

    Args:
        config: One config of an export. It, `dataset` and `model` are as for `Deployment`.
        data: A DataFrame, Series or array, or the path of a file.
        last: Return only the forecasts from each series' last value.
        **options: Overrides of the export's dataset keys, as in `column="kw"`.

    Returns:
        A row for each row of the data and each step, in time order, with the `COLUMNS`.

    Raises:
        UserError: The config or the data is invalid.
        SweepError: The model diverged.
    """
    deployment = Deployment(config, dataset=dataset, options=options, model=model)
    return deployment.forecast_once(deployment.read(data), only_last=last)
