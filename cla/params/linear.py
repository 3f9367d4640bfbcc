"""Parameters of the linear forecaster."""

import bisect
import itertools
from typing import Literal

from cla.calibration.seasons import MAX_PERIOD
from cla.params.base import ModelParams, parameter

_TERMS_WITH_THREE_SEASONS = 52
_BAND_RATIO = 2  # The minimum ratio of a band's largest horizon to that of the previous band.


class LinearParams(ModelParams):
    """Parameters of the linear forecaster, alone or as the regression decoder's linear part."""

    linear_lags: int = parameter(
        16,
        "The number of recent changes that the linear part regresses on.",
        search=[4, 16, 32],
        ge=1,
        le=256,
    )
    linear_cycles: int = parameter(
        16, "Cycles that its longest seasonal profile averages.", search=[6, 16, 32], ge=1, le=64
    )
    linear_memory: float = parameter(
        150.0,
        "Rows that its short memory spans; the long one spans 15 times as many.",
        search={"low": 50, "high": 1000, "log": True},
        ge=2,
    )
    linear_ridge: float = parameter(
        1.0,
        "The strength of its ridge penalty, which shrinks forecasts towards the last value.",
        search={"low": 0.2, "high": 10, "log": True},
        ge=1e-3,
        le=1e6,
    )
    linear_roots: int = parameter(
        0,
        "Square roots that it takes of the series: 1 suits counts, and 3 is nearly a logarithm.",
        search=[0, 1, 3],
        ge=0,
        le=4,
    )

    linear_loss: Literal["absolute", "squared"] = parameter(
        "absolute",
        "The error that it minimises. The first gives medians, and the second means, whose totals "
        "are unbiased.",
        search=["absolute", "squared"],
        formerly="absolute",
    )

    @property
    def bands(self) -> list[range]:
        """The groups of horizons that share their fits, as index ranges into `horizons`."""
        steps, edges = self.horizons, [len(self.horizons)]
        while edges[0]:
            edges.insert(0, bisect.bisect_right(steps, steps[edges[0] - 1] / _BAND_RATIO))
        return [range(*ends) for ends in itertools.pairwise(edges)]

    def estimate_linear_bytes(self, n_steps: int, n_cells: int) -> int:
        """Estimates the linear part's memory use, with a correction from `n_cells` cells."""
        n_terms = _TERMS_WITH_THREE_SEASONS + self.linear_lags + 4 * len(self.used_fields)
        n_slots = min(n_steps, 2 * MAX_PERIOD)
        n_rows = sum(n_cells + 2 * self.horizons[band[-1]] + 3 * n_terms for band in self.bands)
        return 8 * (n_terms * n_rows + n_slots * (self.linear_cycles + 5))
