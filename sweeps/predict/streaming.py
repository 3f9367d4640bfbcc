"""What `predict` and `detect` share: reading data incrementally, with the results of one pass."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cla.io.files import path_exists
from sweeps.data.formatting import format_set_option
from sweeps.data.parsed import ParsedDataset, ParsedSeries
from sweeps.data.read.table import is_named
from sweeps.data.reading import read_dataset
from sweeps.data.schema import InferredSchema
from sweeps.data.spacing import format_spacing
from sweeps.errors import UserError
from sweeps.formatting import format_count, quote_value
from sweeps.predict.alignment import Overlap
from sweeps.predict.merging import Merge, merge_rows
from sweeps.predict.model_config import ModelConfig
from sweeps.predict.output import OutputChunk
from sweeps.predict.series_state import SeriesState
from sweeps.predict.series_update import SeriesUpdate
from sweeps.predict.state_file import State, read_state, write_state
from sweeps.predict.timestamp_gaps import validate_timestamp_gap

# With fewer new rows than this, the stored spacing is more reliable than theirs.
_MIN_ROWS_FOR_SPACING = 50
_EMPTY_STATE = SeriesState()


@dataclasses.dataclass(frozen=True)
class MergedDataset(ParsedDataset):
    """The rows of each series that get output, and the `merges` that selected them."""

    merges: list[Merge]


class StreamingModel[C: ModelConfig]:
    """Merges new data into the state of each series, and runs a learner over what has changed.

    Attributes:
        state: All that `save` writes.
        source_paths: The files that it has read. What it saves is no more readable than they are.
    """

    def __init__(self, config: C, state_path: Path | None) -> None:
        self._config, self.state = config, State(config.digest, config.schema)
        self.source_paths: list[Path] = []
        self._code_notes: list[str] = []
        if state_path is not None:
            self.state = read_state(state_path, config.state_kind, config.digest)
            if any(series.head or series.checkpoint for series in self.state.series.values()):
                self.require_saving()
            self.source_paths.append(Path(state_path).absolute())
        self._check_code_version(state_path)

    @property
    def n_rows_seen(self) -> int:
        """The number of learned rows, including those of the loaded state."""
        return sum(series.row_count for series in self.state.series.values())

    def read(
        self, data: Any, *, overlap: Overlap = "refuse", will_save: bool = False
    ) -> MergedDataset:
        """Parses `data` with the sweep's options, for `advance`. Nothing is learned.

        Args:
            data: A DataFrame, Series or array, or the path of a file.
            overlap: What to do with rows that do not come after those learned: `refuse` the data,
                `skip` those that are unchanged and apply the others, `ignore` all of them, or
                `keep` them as new rows.
            will_save: The state will be saved. As if it had learned rows already, it then rejects
                another value column, and a large gap before the last few timestamps.

        Returns:
            Each series from its first new or corrected row.
        """
        path = Path(data) if isinstance(data, str | os.PathLike) else None
        source = self._config.source.replace(path=path)
        dataset = read_dataset(source, data, previous_schema=self.state.schema)
        if path and path.absolute() not in self.source_paths:
            self.source_paths.append(path.absolute())
        dataset.notes.extend(self._code_notes)
        is_persistent = will_save or self.n_rows_seen > 0
        schema = self._reconcile_schema(dataset, is_persistent)
        self._check_where_filter(dataset.origin)
        merges = [
            self._merge_series(dataclasses.replace(series, schema=schema), overlap)
            for series in dataset.series
        ]
        all_series = [merge.select_output_rows() for merge in merges]
        if is_persistent and schema.spacing and overlap != "keep":
            validate_timestamp_gap(all_series, self.state.series.values(), schema.spacing)
        notes = dataset.notes
        if count := sum(merge.skipped_count for merge in merges):
            notes.append(f"skipped as seen before: {format_count(count, 'row')}")
        if count := sum(merge.corrected_count for merge in merges):
            rows = format_count(count, "row")
            notes.append(f"late or corrected: {rows}. The output restarts at the first of them")
        return MergedDataset(dataset.origin, all_series, dataset.options, notes, merges)

    def save(self, path: Path) -> None:
        """Writes the state atomically, so that a later run can continue from it."""
        self.require_saving()
        write_state(self.state, Path(path), self._config.state_kind, self.source_paths)

    def require_saving(self) -> None:
        """Raises `UserError` if the model is a user's class that cannot be serialized."""
        if not self._config.definition.can_save:
            raise UserError(
                "a state needs a model that can be saved: give its class `save(self, file)` and a "
                "class method `load(cls, file)`"
            )

    def _check_code_version(self, state_path: Path | None) -> None:
        """Compares a user's class with the export's, and rejects a state of another version."""
        for name, bundle in self._config.code.items():
            exported_digest = self._config.export.get("code", {}).get(name)
            # A class object's digest is not comparable with that of its source file.
            if not bundle.pickled and exported_digest not in (None, bundle.digest):
                self._code_notes.append(f"the code of {name} differs from the sweep's")
            paths = (Path(file.path) for file in bundle.sources.values())
            self.source_paths.extend(path for path in paths if path_exists(path))
            digest = bundle.fingerprint or bundle.digest
            if self.state.settings.setdefault("code_digest", digest) != digest:
                raise UserError(
                    f"the model's code has changed since {state_path} was saved, or one of the "
                    "runs passed it as a class and the other as FILE:CLASS; restore that code and "
                    "form, or pass the whole history with a new state file"
                )

    def _reconcile_schema(self, dataset: ParsedDataset, is_persistent: bool) -> InferredSchema:
        """Returns the schema to store, and reports a spacing or value column that has changed."""
        schema, stored = dataset.series[0].schema, self.state.schema
        row_count = max(len(series.rows) for series in dataset.series)
        if schema.spacing is None or row_count < _MIN_ROWS_FOR_SPACING:
            schema = schema.model_copy(update={"spacing": stored.spacing})
        elif stored.spacing not in (None, schema.spacing):
            dataset.notes.append(f"the model expects a spacing of {format_spacing(stored.spacing)}")
        new, old = schema.column or "", stored.column or ""
        is_renamed = is_named(new) and is_named(old) and new.casefold() != old.casefold()
        if is_renamed and self._config.source_options.get("column") is None:
            note = (
                f"the value column is {quote_value(new)}, but the model expects {quote_value(old)}"
            )
            if is_persistent:
                option = format_set_option("column", new)
                raise UserError(f"{dataset.origin}: {note}. If it is the same series, use {option}")
            dataset.notes.append(note)
        return schema

    def _check_where_filter(self, origin: str) -> None:
        """Rejects a `where` that selects another series than the one that was learned."""
        for column, cell in self._config.source.where.items():
            if (learned_cell := self.state.settings.get("where", {}).get(column, cell)) != cell:
                raise UserError(
                    f"{origin}: where selects {quote_value(cell)} in column {quote_value(column)}, "
                    f"but the state has learned {quote_value(learned_cell)}; use one state file "
                    "for each series"
                )

    def _merge_series(self, series: ParsedSeries, overlap: Overlap) -> Merge:
        state = self.state.series.get(series.name, _EMPTY_STATE)
        return merge_rows(state, series, overlap, self._config.horizons[-1])

    def _refresh_merge(self, merge: Merge) -> Merge:
        """Returns `merge`, or merges its data again if the series' state has changed since."""
        if merge.previous is self.state.series.get(merge.new.name, _EMPTY_STATE):
            return merge
        return self._merge_series(merge.new, merge.overlap)

    def _advance_series(
        self,
        merge: Merge,
        run_update: Callable[[SeriesUpdate], Iterator[OutputChunk]],
        *,
        is_final: bool = False,
    ) -> Iterator[OutputChunk]:
        """Yields the output of `run_update` for one series, and stores the series' new state.

        The state changes just before the last chunk is yielded. If the caller stops earlier, or
        the model fails, the state is unchanged.
        """
        update = SeriesUpdate(self._config, self._refresh_merge(merge))
        buffered: list[OutputChunk] = []
        for chunk in run_update(update):
            yield from buffered
            buffered = [chunk]
        if not is_final:
            self._store_series(merge.new, update.build_state())
        yield from buffered

    def _store_series(self, series: ParsedSeries, state: SeriesState) -> None:
        self.state.series[series.name], self.state.schema = state, series.schema
        if where := self._config.source.where:
            self.state.settings["where"] = dict(where)
