"""Serves a logged winner. Each call continues from the end of the sweep's data."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

import cla
from cla.io.exports import select_datasets
from cla.io.files import path_exists
from sweeps.data.parsed import ParsedSeries
from sweeps.data.schema import InferredSchema
from sweeps.data.series import Series
from sweeps.data.summary import describe_gaps, format_time
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError
from sweeps.formatting import format_count, format_list, quote_value
from sweeps.predict.deployment import Deployment
from sweeps.predict.extents import Extent
from sweeps.predict.forecaster_config import ForecasterConfig, group_by_source
from sweeps.predict.merging import CorrectionError
from sweeps.predict.model_config import is_detection_export
from sweeps.predict.monitor import Monitor
from sweeps.predict.state_file import write_state
from sweeps.predict.streaming import MergedDataset
from sweeps.usercode import Code

_EXTENTS = TypeAdapter(list[Extent])
_COLD_START_HINT = "For an unrelated series, pass params={'cold_start': True}"


class Served:
    """An exported config, with a trained state for each of its sources.

    A logged model's copy of `winner_model.py` uses whichever `sweeps` the process has imported. So
    the constructor, `warm_up` and `answer` must stay compatible with earlier versions of that file.

    Args:
        config: A user's class is under its key `carried`. Loading an MLflow model implies
            consent to run that code. If `omits_rows` is true, no state is stored.
        directory: Contains the files that `write_states` writes.
        dataset: The source that calls continue.
    """

    def __init__(
        self, config: Mapping[str, Any], directory: Path, dataset: str | None = None
    ) -> None:
        self._config, self._directory, self._dataset = config, directory, dataset
        self._code = config.get("carried") and Code.model_validate(config["carried"])
        self._sources = group_by_source(config["datasets"])
        self._is_detector = is_detection_export(config)

    def write_states(self, datasets: Sequence[Series]) -> None:
        """Writes each source's extents and, unless `omits_rows` is true, its state.

        Args:
            datasets: The series of the config's `datasets`, in that order.
        """
        names = [entry["name"] for entry in self._config["datasets"]]
        by_name = dict(zip(names, datasets, strict=True))
        for source, entries in self._sources.items():
            histories = [h for entry in entries for h in _iterate_histories(by_name[entry["name"]])]
            extents = [Extent.from_rows(history.name, history.rows) for history in histories]
            self._get_path(source, "json").write_bytes(_EXTENTS.dump_json(extents))
            if not self._config.get("omits_rows"):
                deployment = self._create_deployment(source)
                for history in histories:
                    deployment.learn_history(history)
                # Unlike `save`, this accepts a model that is not serializable, and stores its rows.
                path, kind = self._get_path(source, "npz"), ForecasterConfig.state_kind
                write_state(deployment.state, path, kind, deployment.source_paths)

    def warm_up(self) -> None:
        """Compiles the kernels that a call will need."""
        cla.Detector().run(np.arange(1000) % 7)
        if not self._is_detector:
            self._create_deployment(next(iter(self._sources))).compile_kernels()

    def answer(
        self,
        data: Any,
        *,
        only_last: bool = False,
        cold_start: bool = False,
        with_notes: bool = False,
    ) -> pd.DataFrame:
        """Returns what `predict` or `detect` writes, and issues their notes as warnings.

        It continues from the sweep's rows, unless `data` starts with them or adds nothing to them.

        Args:
            only_last: Return only the forecasts from each series' last value.
            cold_start: Start untrained in any case, as `predict` does without `--state`.
            with_notes: Add the column `notes`, since a model server's client gets only the table.

        Raises:
            UserError: `data` is invalid, or it needs a state that was not uploaded.
        """
        if self._is_detector:
            monitor = Monitor(self._config, dataset=self._dataset, model=self._code)
            table = monitor.detect_once(dataset := monitor.read(data))
        else:
            deployment, dataset = self._select_deployment(data, only_last, cold_start)
            table = deployment.forecast_once(dataset, only_last=only_last)
        notes = [*describe_gaps(dataset), *dataset.notes]
        for note in notes:  # `warnings.warn` would show a note only for the first call.
            warnings.warn_explicit(note, UserWarning, "cla-sweep", 0)
        return table.assign(notes="; ".join(notes)) if with_notes else table

    def _select_deployment(
        self, data: Any, only_last: bool, cold_start: bool
    ) -> tuple[Deployment, MergedDataset]:
        """Returns the trained or an untrained deployment, and `data` as that has read it."""
        untrained = self._create_deployment(self._dataset)
        dataset = untrained.read(data)
        source = self._dataset or next(iter(self._sources))
        if cold_start:
            return untrained, dataset
        if not self._dataset and len(self._sources) > 1:
            dataset.notes.append(
                "the model starts untrained; to continue a dataset, load it with "
                f"model_config={{'dataset': NAME}}, where NAME is one of "
                f"{format_list(list(self._sources))}"
            )
        elif incomplete := self._find_incomplete_series(source, dataset):
            if self._config.get("omits_rows"):
                raise UserError(_describe_missing_history(incomplete))
            trained, new_rows = self._read_new_rows(source, data, dataset)
            has_new_value = any(series.count_to_last_value() for series in new_rows.series)
            is_at_end = any(extent.is_end_reached(series.rows) for series, extent in incomplete)
            if has_new_value or (only_last and is_at_end):
                return trained, new_rows
            dataset.notes.append(
                "the model starts untrained, since no row follows the sweep's data"
            )
        return untrained, dataset

    def _find_incomplete_series(
        self, source: str, dataset: MergedDataset
    ) -> list[tuple[ParsedSeries, Extent]]:
        """Returns the series of the sweep whose history `dataset` does not include."""
        if source not in self._sources:  # One series of a grouped file is selected.
            [source] = group_by_source(select_datasets(self._config, source))
        extents = {extent.series: extent for extent in self._read_extents(source)}
        return [
            (series, extent)
            for series in dataset.series
            if (extent := extents.get(series.name)) and not extent.is_history_included(series.rows)
        ]

    def _read_extents(self, source: str) -> list[Extent]:
        if path_exists(path := self._get_path(source, "json")):
            return _EXTENTS.validate_json(path.read_bytes())
        # A model of format 2 has only a state, or no file if its class has no `save`.
        if not path_exists(state_path := self._get_path(source, "npz")):
            return []
        return [
            Extent.from_rows(name, state.rows[: state.learned_count], state.first_index)
            for name, state in self._create_deployment(source, state_path).state.series.items()
        ]

    def _read_new_rows(
        self, source: str, data: Any, dataset: MergedDataset
    ) -> tuple[Deployment, MergedDataset]:
        """Returns the deployment that has learned the sweep's rows, and the rows new to it."""
        if source not in self._sources:
            raise UserError(
                f"dataset is {source!r}, but must be one of {format_list(list(self._sources))} to "
                f"continue from the sweep's rows. {_COLD_START_HINT}"
            )
        trained = self._create_deployment(source, self._get_path(source, "npz"))
        has_times = dataset.series[0].timeline is not None
        try:
            new_rows = trained.read(data, overlap="skip" if has_times else "refuse")
        except CorrectionError as error:  # A client cannot rebuild the state or set `overlap`.
            new_rows = trained.read(data, overlap="ignore")
            new_rows.notes.append(f"{error.args[0]}, so no row of the sweep is corrected")
        except UserError as error:
            raise UserError(f"{error}. {_COLD_START_HINT}") from None
        return trained, new_rows

    def _create_deployment(self, source: str | None, state: Path | None = None) -> Deployment:
        return Deployment(self._config, dataset=source, state=state, model=self._code)

    def _get_path(self, source: str, suffix: str) -> Path:
        return self._directory / f"{list(self._sources).index(source)}.{suffix}"


def _iterate_histories(series: Series) -> Iterator[ParsedSeries]:
    """Yields a stored series and its unswept series, each up to its last value."""
    unswept = series.unswept.iterate_series() if series.unswept else []
    schema, known = series.conventions or InferredSchema(), series.calibration.known
    for name, rows, utc in [(series.member, series.rows, series.utc), *unswept]:
        timeline = None if rows.times is None else Timeline(rows.times, utc, series.zone)
        lines = pd.RangeIndex(len(rows))
        history = ParsedSeries(name, series.name, rows, timeline, schema, known, lines)
        if row_count := history.count_to_last_value():
            yield history[:row_count]


def _describe_missing_history(incomplete: list[tuple[ParsedSeries, Extent]]) -> str:
    extent = incomplete[0][1]
    history = format_count(extent.row_count, "row")
    if extent.time_range:
        history += f" from {format_time(np.datetime64(extent.time_range[0], 'us'))}"
    if extent.series is not None:
        name = quote_value(extent.series)
        history += f" for series {name}; {len(incomplete):,} series lack theirs"
    return (
        "this model was logged without the sweep's rows, so the table must start with them "
        f"({history}). Send the whole history, or log the model with its rows: "
        f"CLA_SWEEP_UPLOAD_ROWS=1 cla-sweep sync NAME. {_COLD_START_HINT}"
    )
