"""Runs the learner of one series over its merged rows, from the latest valid snapshot."""

from collections.abc import Iterator

import numpy as np

from sweeps.data.future import N_RECENT_ROWS
from sweeps.data.input_ranges import extend_input_ranges
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError, reraise_as_user_error
from sweeps.models.base import CHUNK_ROWS
from sweeps.predict.merging import Merge
from sweeps.predict.model_config import ModelConfig
from sweeps.predict.series_state import Arrays, Learner, SeriesState, Snapshot

CORRECTABLE_ROWS = N_RECENT_ROWS
"""A checkpoint is at least this many rows old, and is renewed at twice that age."""
# Up to this length, a grouped series is replayed from its rows, which are far smaller than a model.
MAX_REPLAYED_ROWS = 5000

Outputs = Iterator[tuple[np.ndarray, Arrays]]
"""For each chunk of rows, their indices in `Merge.series`, and the learner's output for them."""


class SeriesUpdate[L: Learner]:
    """Advances a learner to `merge.row_count`. An index counts from the series' first row.

    Attributes:
        learner: The model in use.
        start: The number of rows that it had learned at the start of the update.
        calibration_count: The number of first rows that determined the untrained model.
        is_calibrated: Whether the series has that many rows.
    """

    learner: L

    def __init__(self, config: ModelConfig[L], merge: Merge) -> None:
        self.merge, self._config, previous = merge, config, merge.previous
        self._can_save = config.definition.can_save
        self._checkpoint = previous.checkpoint
        if self._get_checkpoint_index() > merge.valid_count:
            self._checkpoint = None
        self.calibration_count = 0
        if not merge.first_index:
            rows = merge.series.rows[: merge.row_count]
            self.calibration_count = config.count_calibration_rows(merge.series.name, rows)
        self.is_calibrated = self.calibration_count <= merge.row_count
        # The update mutates the learner, so `previous` must not keep it.
        learner, previous.learner = previous.learner, None
        if learner is not None and merge.valid_count == previous.row_count:
            self.learner, self.start = learner, previous.row_count
        else:
            snapshot = previous.find_snapshot(merge.valid_count)
            self.learner = self._restore_learner(snapshot)
            self.start = snapshot.row_count if snapshot else 0

    @property
    def needs_model(self) -> bool:
        """Whether the state stores the model. Otherwise each update replays all rows."""
        merge = self.merge
        is_replayable = not (merge.first_index or merge.previous.legacy_row_count)
        is_short = merge.series.name is not None and merge.row_count <= MAX_REPLAYED_ROWS
        return self.is_calibrated and not (is_replayable and is_short)

    def learn_rows(self, selection: range, *, is_final: bool = False) -> Outputs:
        """Learns the rows, and yields the output for the indices in `selection`, pending or not.

        Args:
            is_final: No state will be built, so no checkpoint is needed.
        """
        start, stop = self.start, self.merge.row_count
        target, old_index = stop - CORRECTABLE_ROWS, self._get_checkpoint_index()
        is_due = target >= max(old_index + CORRECTABLE_ROWS, self.calibration_count)
        if is_due and self._can_save and not is_final:
            if target >= start:
                yield from self.run_learner(self.learner, start, target, selection)
                lagging, start = self.learner, target
            else:
                lagging = self._restore_learner(self._checkpoint)
                yield from self.run_learner(lagging, old_index, target, range(0))
            self._checkpoint = Snapshot(target, lagging.get_state_arrays())
        yield from self.run_learner(self.learner, start, stop, selection)
        if selection.stop > stop:
            fork = self.learner.fork_for_pending_rows()
            yield from self.run_learner(fork, stop, selection.stop, selection)

    def run_learner(self, learner: Learner, start: int, stop: int, selection: range) -> Outputs:
        """Runs `learner` from `start` to `stop`, and yields its output for `selection`."""
        series, offset, horizons = self.merge.series, self.merge.first_index, self._config.horizons
        chunk_length = CHUNK_ROWS // len(horizons)
        for chunk_start in range(start, stop, chunk_length):
            chunk_stop = min(chunk_start + chunk_length, stop)
            span = slice(chunk_start - offset, chunk_stop - offset)
            rows = series.rows.slice_with_known(span, series.known, horizons)
            output = learner.process_rows(rows, series.origin, chunk_start)
            indices = np.arange(max(chunk_start, selection.start), min(chunk_stop, selection.stop))
            if len(indices):
                selected = {name: array[indices - chunk_start] for name, array in output.items()}
                yield indices - offset, selected

    def build_state(self, *, retains_input: bool = True) -> SeriesState:
        """Returns the state after `learn_rows`.

        Args:
            retains_input: Retain all rows of the data, so that a later file which repeats them
                can be compared with them.
        """
        merge, previous = self.merge, self.merge.previous
        dropped_count = self._count_dropped_rows(retains_input)
        retained = merge.series[dropped_count:]
        timeline = retained.timeline
        if timeline is not None and previous.timeline and previous.timeline.utc is None:
            timeline = Timeline(timeline.local)  # The merge has only assumed the earlier offsets.
        state = SeriesState(
            retained.rows,
            timeline,
            merge.first_index + dropped_count,
            merge.row_count,
            self._checkpoint,
            legacy_row_count=previous.legacy_row_count if self.start else 0,
            input_ranges=extend_input_ranges(previous.input_ranges, merge.series),
            learner=self.learner if self.needs_model else None,
        )
        if retained.name is not None and self._can_save:
            state.serialize_learner()  # Thousands of live models would not fit in memory.
            state.learner = None
        return state

    def _count_dropped_rows(self, retains_input: bool) -> int:
        """Returns how many of the first merged rows the state need not retain."""
        merge = self.merge
        first_index = merge.row_count - CORRECTABLE_ROWS
        if self._can_save:
            first_index = min(first_index, self._get_checkpoint_index())
        elif first_index < max(self.calibration_count, CORRECTABLE_ROWS):
            return 0
        if self._get_checkpoint_index() == merge.previous.legacy_row_count > 0:
            return 0  # A snapshot of format 1 is completed from all its retained rows.
        if retains_input:
            first_index = min(first_index, merge.input_index)
        count = max(first_index - merge.first_index, 0)
        if merge.series.timeline is None or not count:
            return count
        # A cut within an hour could hide a clock change.
        hours = merge.series.timeline.local[: count + 1].astype("datetime64[h]")
        return int(np.flatnonzero(hours != hours[-1]).max(initial=-1)) + 1

    def _get_checkpoint_index(self) -> int:
        return self._checkpoint.row_count if self._checkpoint else 0

    def _restore_learner(self, snapshot: Snapshot | None) -> L:
        merge = self.merge
        with reraise_as_user_error():
            if snapshot:
                return self._config.load_learner(snapshot, merge.previous)
            if merge.first_index:
                raise UserError(
                    "the model cannot be saved, and an earlier `advance` was final or incomplete; "
                    "create a new Deployment and pass it the whole history"
                )
            rows = merge.series.rows[: merge.row_count]
            return self._config.create_learner(merge.series.name, rows)
