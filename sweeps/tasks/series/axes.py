"""A dataset's rows along a figure's axis."""

import numpy as np

from sweeps.tasks.series.record import Dataset, SeriesRecord

_GAP = 1.5  # In usual steps.


def get_row_coordinates(record: SeriesRecord, index: int, rows: np.ndarray) -> np.ndarray:
    """Returns the rows' times, or else their numbers from 1."""
    if not record.manifest.cases[index].calibration.spacing:
        return rows + 1
    times = record.load_case(index).rows.times
    assert times is not None
    return times[rows]


def get_x_label(dataset: Dataset, *, has_times: bool = False) -> str:
    """Returns the time column's name, or `step`."""
    conventions = dataset.conventions
    is_dated = dataset.calibration.spacing or has_times
    return " ".join(conventions.time_columns) if is_dated and conventions else "step"


def get_y_label(dataset: Dataset) -> str:
    """Returns the name of the forecast column, which has its unit if the file gives one."""
    return (dataset.conventions and dataset.conventions.column) or "value"


def break_at_gaps(x: np.ndarray, *curves: np.ndarray) -> list[np.ndarray]:
    """Returns x and the curves, with NaN wherever a line would else be drawn across a gap."""
    steps = np.diff(x).astype(np.float64)
    usual = np.quantile(steps, 0.75, method="higher") if len(steps) else 0
    gaps = np.flatnonzero(steps > _GAP * usual) + 1
    return [np.insert(x, gaps, x[gaps]), *(np.insert(y, gaps, np.nan, axis=-1) for y in curves)]
