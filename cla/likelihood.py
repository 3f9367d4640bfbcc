"""The anomaly likelihood of NuPIC: how unusual the recent anomaly scores are for a series."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

_RECENT_ROWS = 10
_HISTORY_ROWS = 8640
_REFIT_INTERVAL = 100
# NuPIC's lower bounds. Without them, any error in a perfectly predicted series would be an alarm.
_MIN_MEAN = 0.03
_MIN_VARIANCE = 0.0003


class AnomalyLikelihood:
    """Converts raw anomaly scores to likelihoods. Above 0.99999 is a clear anomaly.

    Every 100 rows, a normal distribution is fitted to the 10-row moving averages of the last 8,640
    scores. The likelihood is the probability of an average below the current one. A missing score
    gives NaN and does not change the state. Results do not depend on how the scores are split into
    calls.

    Args:
        learning_rows: The number of initial scores to ignore, while the model is still learning.
        estimation_rows: The number of further scores before the first fit. Until then the
            likelihood is 0.5.
    """

    def __init__(self, *, learning_rows: int = 288, estimation_rows: int = 100) -> None:
        if learning_rows < 0 or estimation_rows < 1:
            raise ValueError(
                f"learning_rows is {learning_rows} and estimation_rows is {estimation_rows} "
                "but they must be at least 0 and 1"
            )
        self.learning_rows = learning_rows
        self.estimation_rows = estimation_rows
        self._n_scores = 0
        self._recent = np.zeros(_RECENT_ROWS - 1)
        self._averages = np.empty(0)
        self._mean = self._deviation = 0.0

    def run(self, scores: ArrayLike) -> np.ndarray:
        """Returns the likelihood of each of the next scores."""
        scores = np.asarray(scores, dtype=np.float64)
        is_present = ~np.isnan(scores)
        averages = self._compute_moving_averages(scores[is_present])
        results = np.empty(len(averages))
        start = 0
        while start < len(averages):
            since_first_fit = self._n_scores - self.learning_rows - self.estimation_rows
            if since_first_fit >= 0 and since_first_fit % _REFIT_INTERVAL == 0:
                self._fit_distribution()
            stop = start + _REFIT_INTERVAL - since_first_fit % _REFIT_INTERVAL
            results[start:stop] = self._compute_likelihoods(averages[start:stop])
            start = stop
        likelihoods = np.full(len(scores), np.nan)
        likelihoods[is_present] = results
        return likelihoods

    def step(self, score: float) -> float:
        """Returns the likelihood of the next score."""
        return float(self.run([score])[0])

    def get_state(self) -> dict[str, Any]:
        """Returns the state as JSON values, for `from_state`."""
        return {
            "learning_rows": self.learning_rows,
            "estimation_rows": self.estimation_rows,
            "n_scores": self._n_scores,
            "recent": self._recent.tolist(),
            "averages": self._averages.tolist(),
            "mean": self._mean,
            "deviation": self._deviation,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Returns an instance that continues exactly as the one that `get_state` was called on."""
        likelihood = cls(
            learning_rows=state["learning_rows"], estimation_rows=state["estimation_rows"]
        )
        likelihood._n_scores = state["n_scores"]
        likelihood._recent, likelihood._averages = (
            np.array(state["recent"]),
            np.array(state["averages"]),
        )
        likelihood._mean, likelihood._deviation = state["mean"], state["deviation"]
        return likelihood

    def _compute_moving_averages(self, scores: np.ndarray) -> np.ndarray:
        padded = np.concatenate([self._recent, scores])
        self._recent = padded[len(scores) :].copy()
        sums = sum(padded[lag : lag + len(scores)] for lag in range(_RECENT_ROWS))
        return sums / np.minimum(self._n_scores + 1 + np.arange(len(scores)), _RECENT_ROWS)

    def _fit_distribution(self) -> None:
        history = self._averages[-(self._n_scores - self.learning_rows) :]
        self._mean = max(float(history.mean()), _MIN_MEAN)
        self._deviation = math.sqrt(max(float(history.var()), _MIN_VARIANCE))

    def _compute_likelihoods(self, averages: np.ndarray) -> list[float]:
        self._n_scores += len(averages)
        self._averages = np.concatenate([self._averages, averages])[-_HISTORY_ROWS:]
        if not self._deviation:
            return [0.5] * len(averages)
        distances = (self._mean - averages) / (self._deviation * math.sqrt(2))
        return [math.erfc(distance) / 2 for distance in distances.tolist()]
