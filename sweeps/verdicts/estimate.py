"""Estimates of a config's score, which stay paired by seed when they are averaged or compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from sweeps.evaluation.objective import Direction
from sweeps.record.verdict import Comparison, Finding, Interval
from sweeps.verdicts.variance import compute_half_width

SIGNIFICANCE = 0.05
ROUNDING = 1e-9
"""A relative effect below this is rounding error, whatever its variance."""


class Estimate(Protocol):
    """A score with its uncertainty."""

    @property
    def loss(self) -> float:
        """The score on an additive scale on which lower is better."""

    @classmethod
    def average(cls, estimates: Sequence[Self]) -> Self:
        """Averages the estimates of several cases."""

    def select_seeds(self, seed_count: int) -> Self:
        """Returns the estimate from the first `seed_count` seeds."""

    def compute_interval(self, significance: float = SIGNIFICANCE) -> Interval:
        """Returns the score with its confidence interval."""

    def compare_with(self, reference: Self, significance: float = SIGNIFICANCE) -> Comparison:
        """Returns the paired comparison of this score with another."""


@dataclass(frozen=True)
class MeanEstimate:
    """An arithmetic mean, with Student's t interval over seeds. The cases are taken as fixed.

    Attributes:
        scores: (n_seeds,) The mean over the cases under each seed.
    """

    scores: np.ndarray
    direction: Direction

    @property
    def loss(self) -> float:
        return float(self.scores.mean()) * (-1 if self.direction == "maximize" else 1)

    @classmethod
    def average(cls, estimates: Sequence[Self]) -> Self:
        scores = np.mean([estimate.scores for estimate in estimates], axis=0)
        return replace(estimates[0], scores=scores)

    def select_seeds(self, seed_count: int) -> Self:
        return replace(self, scores=self.scores[:seed_count])

    def compute_interval(self, significance: float = SIGNIFICANCE) -> Interval:
        # Offsets from the first score are exactly 0 if every seed gives the same score.
        offsets = self.scores - self.scores[0]
        mean = float(self.scores[0] + offsets.mean())
        with np.errstate(over="ignore"):
            half_width = compute_half_width(offsets[:, None], significance)
        if len(self.scores) == 1 or not math.isfinite(half_width):
            return Interval(estimate=mean, low=None, high=None)
        return Interval(estimate=mean, low=mean - half_width, high=mean + half_width)

    def compare_with(self, reference: Self, significance: float = SIGNIFICANCE) -> Comparison:
        differences = replace(self, scores=self.scores - reference.scores)
        difference = differences.compute_interval(significance)
        tolerance = ROUNDING * abs(reference.loss)
        outcome = classify_effect(difference, -tolerance, tolerance, self.direction)
        return Comparison(difference=difference, outcome=outcome)


def classify_effect(
    effect: Interval, low: float, high: float, direction: Direction = "minimize"
) -> Finding:
    """Returns on which side of the range of no effect, `low` to `high`, an interval lies."""
    if effect.low is None or effect.high is None:
        return "not tested"
    if effect.high < low or effect.low > high:
        return "better" if (effect.high < low) == (direction == "minimize") else "worse"
    return "no clear difference"
