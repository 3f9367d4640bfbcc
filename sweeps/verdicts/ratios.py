"""Confidence intervals for ratios of mean losses, over seeds and rows.

Seeds and rows are crossed: every seed is evaluated on the same rows. An estimate keeps the loss of
each seed in each bin of rows, so that ratios and averages of estimates stay paired in both.
"""

import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.record.verdict import Comparison, Interval
from sweeps.verdicts.estimate import ROUNDING, SIGNIFICANCE, classify_effect
from sweeps.verdicts.variance import MAX_BLOCKS, average_blocks, compute_half_width

MIN_UNITS = 5
"""The fewest bins, windows or files that get an interval. Four agree by chance one time in 8."""
# Two seeds and a tiny significance level give ends that would overflow, and JSON has no infinity.
MAX_HALF_WIDTH = 100.0


@dataclass(frozen=True)
class LossRatio:
    """The ratio of two mean losses on one dataset, raised to `power`.

    Attributes:
        logs: (n_seeds,) Its logarithm under each seed.
        numerator: (n_seeds, n_bins) Each bin's loss, in any unit.
        denominator: (n_seeds, n_bins) Each bin's reference loss, in any unit.
        power: 0.5 for a root mean square.
    """

    logs: np.ndarray
    numerator: np.ndarray
    denominator: np.ndarray
    power: float = 1.0

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, losses: np.ndarray, baseline_losses: np.ndarray, power: float = 1.0
    ) -> Self:
        """Builds the ratio behind (n_seeds,) `scores`, which are at least `SCORE_FLOOR`.

        A score on the floor is a fixed multiple of the baseline's loss, in every bin.
        """
        is_on_floor = scores[:, None] <= SCORE_FLOOR
        numerator = np.where(is_on_floor, baseline_losses, losses)
        return cls(np.log(scores), numerator, baseline_losses, power)

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return self.numerator.shape[1]

    @property
    def has_loss(self) -> np.ndarray:
        """(n_bins,) Whether either loss is above 0, as it may not be in a constant stretch."""
        return (self.numerator + self.denominator).any(axis=0)

    def drop_empty_bins(self) -> Self:
        """Returns the ratio over the bins that have a loss, if at least `MIN_UNITS` do."""
        if (has_loss := self.has_loss).sum() < MIN_UNITS:
            return self
        return replace(
            self, numerator=self.numerator[:, has_loss], denominator=self.denominator[:, has_loss]
        )

    def compute_contributions(self, n_blocks: int) -> np.ndarray:
        """Returns three (n_seeds, n_blocks) tables of what each block of bins shows of the ratio.

        1. The delta method's contributions, which linearize the logarithm at the estimate.
        2. The paired differences of the losses, over the logarithmic mean of the two mean losses.
           Their variance is the one that applies if the true ratio is 1.
        3. The same differences, each over the sum of its two losses, so that none is an outlier.

        The means of the first two over the blocks are `logs`.
        """
        numerator = _normalize_losses(average_blocks(self.numerator, n_blocks))
        denominator = _normalize_losses(average_blocks(self.denominator, n_blocks))
        logs = self.logs[:, None]
        linearized = logs + self.power * (numerator - denominator)
        first = numerator / special.exprel(-logs / self.power)
        second = denominator / special.exprel(logs / self.power)
        differences, sums = first - second, first + second
        relative = np.divide(differences, sums, out=np.zeros(sums.shape), where=sums > 0)
        return np.array([linearized, self.power * differences, relative])


@dataclass(frozen=True)
class RatioEstimate:
    """The geometric mean of loss ratios over datasets.

    Attributes:
        ratios: One for each dataset.
        is_seeded: Whether another seed could give another value.
        are_bins_independent: Whether bins are independent units, not consecutive rows.
        are_rows_fixed: Whether intervals are for exactly these rows, and so vary the seeds only.
    """

    ratios: tuple[LossRatio, ...]
    is_seeded: bool
    are_bins_independent: bool = False
    are_rows_fixed: bool = False

    @classmethod
    def average(cls, estimates: Sequence[Self]) -> Self:
        """Averages over datasets, seed by seed and block by block, as they may be correlated."""
        return replace(
            estimates[0],
            ratios=tuple(ratio for estimate in estimates for ratio in estimate.ratios),
            is_seeded=any(estimate.is_seeded for estimate in estimates),
        )

    def select_seeds(self, n_seeds: int) -> Self:
        """Returns the estimate from the first `n_seeds` seeds."""
        ratios = (
            replace(
                ratio,
                logs=ratio.logs[:n_seeds],
                numerator=ratio.numerator[:n_seeds],
                denominator=ratio.denominator[:n_seeds],
            )
            for ratio in self.ratios
        )
        return replace(self, ratios=tuple(ratios))

    def __sub__(self, other: Self) -> Self:
        """Returns the log ratio of two estimates, whose common denominators cancel."""
        ratios = (
            LossRatio(first.logs - second.logs, first.numerator, second.numerator, first.power)
            for first, second in zip(self.ratios, other.ratios, strict=True)
        )
        return replace(self, ratios=tuple(ratios), is_seeded=self.is_seeded or other.is_seeded)

    @property
    def logs(self) -> np.ndarray:
        """(n_seeds,) The mean log ratio over the datasets."""
        return np.mean([ratio.logs for ratio in self.ratios], axis=0)

    @property
    def loss(self) -> float:
        """The mean log ratio over the datasets and seeds."""
        return float(self.logs.mean())

    def measure_half_width(self, significance: float = SIGNIFICANCE) -> float | None:
        """Returns half the interval's width on the log scale; None with too few seeds or bins."""
        logs = self.logs
        if len(logs) == 1 and self.is_seeded:
            return None
        if self.are_rows_fixed:
            return min(compute_half_width(logs[:, None], significance), MAX_HALF_WIDTH)
        if self.are_bins_independent:
            ratios = list(self.ratios)
            n_units = sum(ratio.n_bins for ratio in ratios)
        else:
            ratios = [ratio.drop_empty_bins() for ratio in self.ratios]
            n_units = sum(int(ratio.has_loss.sum()) for ratio in ratios)
        bin_counts = [ratio.n_bins for ratio in ratios]
        if n_units < MIN_UNITS or min(bin_counts) == 1:
            return None
        n_blocks = n_bins = statistics.median_low(bin_counts)
        measure = functools.partial(compute_half_width, significance=significance)
        if not self.are_bins_independent:
            n_blocks = min(n_bins, MAX_BLOCKS)
            measure = functools.partial(measure, n_correlated_bins=n_bins)
        contributions = sum(ratio.compute_contributions(n_blocks) for ratio in ratios)
        linearized, differences, relative = np.divide(contributions, len(ratios))
        value = float(logs.mean())
        # Bins that all agree have no sample variance, but one more in which the losses were equal
        # would move the estimate this far.
        half_width = max(measure(linearized), abs(value) / n_units)
        # The delta method understates the variance when a few blocks hold most of a loss, so the
        # paired differences must confirm a ratio other than 1, absolute or relative.
        if np.sign(value) * relative.mean() <= measure(relative) and (
            null_half_width := measure(differences)
        ) >= abs(value):
            half_width = max(half_width, null_half_width)
        return min(half_width, MAX_HALF_WIDTH)

    def compute_interval(self, significance: float = SIGNIFICANCE) -> Interval:
        """Returns the estimate and its interval on the linear scale."""
        estimate, half_width = float(np.exp(self.loss)), self.measure_half_width(significance)
        if half_width is None:
            return Interval(estimate=estimate, low=None, high=None)
        factor = float(np.exp(half_width))
        return Interval(estimate=estimate, low=estimate / factor, high=estimate * factor)

    def compare_with(self, reference: Self, significance: float = SIGNIFICANCE) -> Comparison:
        """Returns the paired ratio of this quantity to another. Lower counts as better."""
        ratio = (self - reference).compute_interval(significance)
        return Comparison(ratio=ratio, outcome=classify_effect(ratio, 1 - ROUNDING, 1 + ROUNDING))


def _normalize_losses(losses: np.ndarray) -> np.ndarray:
    """Divides each seed's losses by their mean. Losses that are all 0 become all 1."""
    means = losses.mean(axis=-1, keepdims=True)
    return np.divide(losses, means, out=np.ones(losses.shape), where=means > 0)
