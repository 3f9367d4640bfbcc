"""The half-width of a confidence interval for the mean of a (seeds, blocks of rows) table.

It is Student's t over seeds, and a cosine series estimator of the long-run variance over blocks.
"""

import functools
import math

import numpy as np
from scipy import fft, linalg, special

MAX_BLOCKS = 32
# Fewer cosines span lower frequencies only, and so depend less on the autocorrelation model.
_BLOCKS_PER_COSINE, _MIN_COSINES = 4, 2
_N_CORRELATIONS = 24
# The highest autocorrelation considered decays by a factor of exp(-decay) over all bins. The decay
# grows with their number, since many rows are unlikely to be one correlated stretch.
_DECAY_PER_BIN, _MIN_DECAY, _MAX_DECAY = 0.015, 0.4, 3.0


def average_blocks(bins: np.ndarray, n_blocks: int) -> np.ndarray:
    """Resamples the last axis to `n_blocks` equally long blocks, and keeps its mean."""
    n_bins = bins.shape[-1]
    return bins if n_bins == n_blocks else bins @ _compute_overlaps(n_bins, n_blocks)


def compute_half_width(
    blocks: np.ndarray, significance: float, *, n_correlated_bins: int | None = None
) -> float:
    """Returns the half-width for the mean of (n_seeds, n_blocks) values.

    An axis of length 1 contributes no variance.

    Args:
        blocks: The values, with consecutive blocks of rows along the second axis.
        significance: The probability that the interval excludes the true mean.
        n_correlated_bins: How many consecutive bins the blocks were averaged from. With None, the
            blocks are independent, and their sample variance is used.
    """
    n_seeds, n_blocks = blocks.shape
    square = 0.0
    if n_seeds > 1:
        seed_variance = blocks.mean(axis=1).var(ddof=1) / n_seeds
        square += _get_t_quantile(n_seeds - 1, significance) ** 2 * seed_variance
    if n_blocks > 1:
        cosines = fft.dct(blocks, norm="ortho")[:, 1:] / math.sqrt(n_blocks)
        squares = cosines.mean(axis=0) ** 2
        weights = np.ones(n_blocks - 1)
        if n_correlated_bins is not None:
            decay = min(max(_DECAY_PER_BIN * n_correlated_bins, _MIN_DECAY), _MAX_DECAY)
            weights = _estimate_weights(squares, decay)
        if n_seeds > 1:  # The part that differs between seeds is already in `seed_variance`.
            squares = squares - cosines.var(axis=0, ddof=1) / n_seeds
        row_variance = max(0.0, np.mean(weights * squares[: len(weights)]))
        # A quantile for each source (Banerjee's rule) keeps the level with as few as two seeds.
        square += _get_t_quantile(len(weights), significance) ** 2 * row_variance
    return math.sqrt(square)


def _estimate_weights(squares: np.ndarray, decay: float) -> np.ndarray:
    """Returns the variance of the mean over that of each of the slowest cosine coefficients.

    Under autocorrelation a coefficient varies less than the mean does. The ratios are those of an
    AR(1) process, averaged over the posterior of its correlation given all the `squares`. The
    prior is uniform.
    """
    n_blocks = len(squares) + 1
    n_cosines = max(n_blocks // _BLOCKS_PER_COSINE, _MIN_COSINES)
    ratios = _tabulate_variance_ratios(n_blocks, decay)
    if not squares.any():
        return ratios[0, :n_cosines]
    log_posteriors = 0.5 * (
        np.log(ratios).sum(axis=1) - len(squares) * np.log(ratios @ (squares / squares.max()))
    )
    posteriors = np.exp(log_posteriors - log_posteriors.max())
    return posteriors @ ratios[:, :n_cosines] / posteriors.sum()


@functools.lru_cache(256)
def _tabulate_variance_ratios(n_blocks: int, decay: float) -> np.ndarray:
    """Returns (n_correlations, n_blocks - 1) variance ratios, for evenly spaced correlations."""
    correlations = np.linspace(0, np.exp(-decay / n_blocks), _N_CORRELATIONS)
    basis = fft.dct(np.eye(n_blocks), norm="ortho", axis=0)
    variances = np.array(
        [
            np.diag(basis @ linalg.toeplitz(correlation ** np.arange(n_blocks)) @ basis.T)
            for correlation in correlations
        ]
    )
    return variances[:, :1] / variances[:, 1:]


@functools.lru_cache(256)
def _compute_overlaps(n_bins: int, n_blocks: int) -> np.ndarray:
    """Returns (n_bins, n_blocks): the fraction of each block that each bin covers."""
    edges = np.arange(n_bins + 1) * n_blocks / n_bins
    return np.diff((edges[:, None] - np.arange(n_blocks)).clip(0, 1), axis=0)


@functools.lru_cache(256)
def _get_t_quantile(degrees_of_freedom: int, significance: float) -> float:
    return float(special.stdtrit(degrees_of_freedom, 1 - significance / 2))
