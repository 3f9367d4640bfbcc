"""Selects the held-out labelled series, or the held-out rows of a single labelled series."""

import dataclasses
import hashlib
from collections.abc import Sequence

from sweeps.data.series import Series
from sweeps.errors import UserError


def assign_held_out_rows(series: Sequence[Series], n_folds: int, fold: int) -> list[Series]:
    """Returns `series` with `test_from` set, to 0 for a series that is held out entirely.

    Files are assigned to folds round-robin, ordered by name hash, those with windows first.
    """
    if n_folds == 1:
        starts = [dataset.n_rows for dataset in series]
    elif len(series) == 1:
        starts = [_find_split_between_windows(series[0])]
    else:
        order = sorted(
            series,
            key=lambda dataset: (
                not _count_windows(dataset, 0, dataset.n_rows),
                hashlib.sha256(dataset.name.encode()).digest(),
            ),
        )
        held_out_names = {dataset.name for dataset in order[fold::n_folds]}
        starts = [0 if dataset.name in held_out_names else dataset.n_rows for dataset in series]
    split = [
        dataclasses.replace(dataset, test_from=start)
        for dataset, start in zip(series, starts, strict=True)
    ]
    remedy = "another test_from" if len(series) == 1 else "more labelled files"
    remedy = f"use {remedy}, or `folds: 1` to disable the held-out part"
    if not any(_count_windows(dataset, 0, dataset.test_from) for dataset in split):
        problem = "no labelled anomaly lies in the part that the search sees, after the warm-up"
        raise UserError(f"{problem}; {remedy}")
    if n_folds > 1 and not any(_count_windows(s, s.test_from, s.n_rows) for s in split):
        problem = "no labelled anomaly lies in the held-out part, so no winner could be confirmed"
        raise UserError(f"{problem}; {remedy}")
    return split


def _count_windows(series: Series, start: int, stop: int) -> int:
    return len(series.get_overlapping_windows(max(start, series.score_from), stop))


def _find_split_between_windows(series: Series) -> int:
    """Returns `test_from`, moved back to the start of any window that it would divide."""
    later_windows = series.get_overlapping_windows(series.test_from, series.n_rows)
    return int(later_windows[:, 0].min(initial=series.test_from))
