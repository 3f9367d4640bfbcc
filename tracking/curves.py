"""The curve type that MLflow metrics and report figures share."""

from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    """A metric's values, each at the last step of the window that it summarises.

    `values` may be two-dimensional, with one row per seed.
    """

    steps: np.ndarray
    values: np.ndarray

    def downsample_points(self, n_points: int) -> Curve:
        """Returns at most `n_points` means of consecutive points, ignoring non-finite values.

        Unlike subsampling, averaging preserves the area under the curve and drops no spike.
        """
        if len(self.steps) <= n_points:
            return self
        edges = np.arange(n_points + 1) * len(self.steps) // n_points
        is_finite = np.isfinite(self.values)
        sums = np.add.reduceat(np.where(is_finite, self.values, 0), edges[:-1], axis=-1)
        with np.errstate(invalid="ignore"):
            means = sums / np.add.reduceat(is_finite.astype(int), edges[:-1], axis=-1)
        return Curve(self.steps[edges[1:] - 1], means)
