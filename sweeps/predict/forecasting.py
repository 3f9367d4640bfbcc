"""Lays out the forecasts of one series, with their origin and target times."""

from collections.abc import Iterator, Sequence

import numpy as np

from sweeps.data.future import N_RECENT_ROWS, extrapolate_timeline
from sweeps.data.spacing import find_spacing
from sweeps.data.timeline import Timeline
from sweeps.predict.intervals import BOUNDS
from sweeps.predict.merging import Merge
from sweeps.predict.output import OutputChunk
from sweeps.predict.pipeline import SeriesPipeline
from sweeps.predict.series_update import Outputs, SeriesUpdate

_MIN_ROWS_FOR_SERIES_SPACING = 10


def forecast_series(
    update: SeriesUpdate[SeriesPipeline], horizons: Sequence[int], only_last: bool, is_final: bool
) -> Iterator[OutputChunk]:
    """Runs `update`, and yields one output row for each origin and step."""
    series, times = update.merge.series, _extend_times(update.merge, horizons[-1])
    for indices, output in _run_update(update, horizons, only_last, is_final):
        origins = indices.repeat(len(horizons))
        steps = np.tile(horizons, len(indices))
        forecasts, *bounds = output["forecasts"].reshape(len(origins), -1).T
        yield OutputChunk(
            series=None if series.name is None else np.full(len(origins), series.name, object),
            time=times[origins],
            value=series.rows.values[origins],
            target_time=times[origins + steps],
            forecast=forecasts,
            anomaly_score=output["anomaly_score"].repeat(len(horizons)),
            alarm=output["alarm"].repeat(len(horizons)),
            step=steps,
            **dict(zip(BOUNDS, bounds, strict=True)),
        )


def _run_update(
    update: SeriesUpdate[SeriesPipeline], horizons: Sequence[int], only_last: bool, is_final: bool
) -> Outputs:
    merge, series = update.merge, update.merge.series
    value_count = series.count_to_last_value()
    start, stop = merge.output_index, merge.first_index + len(series.rows)
    if only_last:
        stop = merge.first_index + value_count
        start = max(start, stop - 1)
    elif series.known:  # Pending rows only supply the known inputs.
        stop = merge.row_count
    # Before a new series has enough rows for a calibration, its forecast is its last value.
    if update.is_calibrated and not update.start and start < update.calibration_count - 1:
        fallback, fallback_stop = SeriesPipeline(horizons), update.calibration_count - 1
        yield from update.run_learner(fallback, 0, fallback_stop, range(start, stop))
        start = fallback_stop
    yield from update.learn_rows(range(start, stop), is_final=is_final)
    if only_last and value_count and merge.output_index >= stop:  # An earlier run learned it.
        table = update.learner.intervals.get_last_forecasts()
        if not np.isnan(table[0, 0, 0]):
            detection = {"anomaly_score": np.array([np.nan]), "alarm": np.array([0])}
            yield np.array([value_count - 1]), {"forecasts": table, **detection}


def _extend_times(merge: Merge, horizon: int) -> Timeline | np.ndarray:
    """Returns the times, or else the indices, of the merged rows and of `horizon` later rows."""
    series, spacing = merge.series, merge.series.schema.spacing
    if (timeline := series.timeline) is None:
        return merge.first_index + np.arange(len(series.rows) + horizon)
    # The series of one file may differ in their spacing.
    has_own_spacing = series.name is not None and len(timeline) >= _MIN_ROWS_FOR_SERIES_SPACING
    if spacing is None or has_own_spacing:
        spacing = find_spacing(timeline[-N_RECENT_ROWS:]) or spacing
    return timeline.concatenate_with(extrapolate_timeline(timeline, spacing, horizon))
