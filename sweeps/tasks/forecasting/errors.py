"""How far a run's forecasts lie from the truth, over all steps ahead."""

from collections.abc import Iterator, Sequence

import numpy as np

from cla.rows import INTERVAL_LEVELS
from sweeps.data.series import Series
from sweeps.models.base import CHUNK_ROWS
from sweeps.tasks.forecasting.objectives import LossObjective

# A change below either tolerance is rounding error, as in a sine one period ahead.
_RANGE_TOLERANCE = 1e-9
_MAGNITUDE_TOLERANCE = 4 * np.finfo(float).eps


class Errors:
    """Sums for each row that forecasts were made from. A forecast is scored by its target's row.

    Attributes:
        n_known: Its forecasts that have a truth, and `known_errors` their absolute errors.
        n_scored: Those that are scored. The other sums are over these.
        last_losses: The losses of repeating the last value.
        has_baseline_error: False if repeating the last value is exact on the scored rows.
        by_step: [step, 2], the mean loss and last loss of each horizon.
    """

    def __init__(
        self,
        series: Series,
        forecasts: np.ndarray,
        horizons: Sequence[int],
        score_from: int,
        objective: LossObjective,
    ) -> None:
        self._series, self._forecasts, self._horizons = series, forecasts, horizons
        self._score_from, self._objective = score_from, objective
        self.n_known, self.known_errors, self.n_scored, self.losses, self.last_losses = np.zeros(
            (5, len(forecasts))
        )
        self.by_step = np.full((len(horizons), 2), np.nan)
        self._totals = np.zeros(4)
        self.has_baseline_error = False
        for step, rows, truth in self._list_steps():
            errors, is_scored = forecasts[rows, step] - truth, rows + horizons[step] >= score_from
            self.n_known[rows] += 1
            self.known_errors[rows] += np.abs(errors)
            if is_scored.any():
                self._add_scored(step, rows[is_scored], truth[is_scored], errors[is_scored])

    def _list_steps(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yields each step, the rows that have a value and a truth there, and those truths."""
        for step, horizon in enumerate(self._horizons):
            truth = self._series.truth[horizon : len(self._forecasts)]
            rows = np.flatnonzero(np.isfinite(truth - self._series.rows.values[: len(truth)]))
            yield step, rows, truth[rows]

    def _add_scored(
        self, step: int, rows: np.ndarray, truth: np.ndarray, errors: np.ndarray
    ) -> None:
        losses = self._objective.loss(truth, self._forecasts[rows, step])
        last_losses = self._objective.loss(truth, self._series.rows.values[rows])
        if last_losses.any() and _exceeds_rounding_error(truth, self._series.rows.values[rows]):
            self.has_baseline_error = True
        self.n_scored[rows] += 1
        self.losses[rows] += losses
        self.last_losses[rows] += last_losses
        self.by_step[step] = losses.mean(), last_losses.mean()
        self._totals += [np.abs(errors).sum(), (errors**2).sum(), errors.sum(), np.abs(truth).sum()]

    def compute_score(self) -> float:
        """Returns the objective over that of repeating the last value."""
        is_scored, n_scored = self.n_scored > 0, self.n_scored.sum()
        scale = float(self.last_losses[is_scored].sum() / n_scored)
        if not scale:  # Only sweeps and exports of formats 1 and 2 use this score.
            values, loss = self._series.rows.values, self._objective.loss
            total = sum(loss(truth, values[rows]).sum() for _, rows, truth in self._list_steps())
            scale = total / self.n_known.sum() or 1.0
        return float(self.losses[is_scored].sum() / n_scored / scale) ** self._objective.power

    def compute_metrics(self) -> dict[str, float]:
        """Returns `mae`, `bias` (forecast minus truth) and, if they exist, `rmse` and `wape`."""
        mae, square, bias, magnitude = (self._totals / self.n_scored.sum()).tolist()
        metrics = {"mae": mae, "bias": bias}
        if np.isfinite(square):
            metrics["rmse"] = float(np.sqrt(square))
        return metrics | ({"wape": mae / magnitude} if magnitude else {})

    def measure_coverage(self) -> dict[str, float]:
        """Returns the share of scored truths within the intervals that `predict` would give."""
        from cla.intervals import Intervals  # It imports Numba.

        intervals, values = Intervals(self._horizons), self._series.rows.values
        n_rows, n_hits = len(self._forecasts), np.zeros(len(INTERVAL_LEVELS))
        for start in range(0, n_rows, size := CHUNK_ROWS // len(self._horizons)):
            rows = np.arange(start, min(start + size, n_rows))
            widths = intervals.compute_half_widths(values[rows], self._forecasts[rows])
            targets = np.add.outer(rows, self._horizons)
            errors = np.abs(self._forecasts[rows] - values.take(targets, mode="clip"))
            is_scored = (
                (self._score_from <= targets) & (targets < n_rows) & ~np.isnan(values[rows, None])
            )
            n_hits += (errors[is_scored, None] <= widths[is_scored]).sum(axis=0)
        shares = zip(INTERVAL_LEVELS, (n_hits / self.n_scored.sum()).tolist(), strict=True)
        return {f"coverage_{level}": share for level, share in shares}


def _exceeds_rounding_error(truth: np.ndarray, last_values: np.ndarray) -> bool:
    tolerance = _RANGE_TOLERANCE * np.ptp(truth) + _MAGNITUDE_TOLERANCE * np.abs(truth).max()
    return bool(np.abs(truth - last_values).max() > tolerance)
