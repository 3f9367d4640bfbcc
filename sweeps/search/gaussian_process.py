"""Gaussian process regression with a Matérn 5/2 kernel and one length scale for each feature.

Points lie in the unit cube, and values have a mean near 0 and a variance near 1.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

_FIT_STEP_COUNT = 12
_MIN_VARIANCE = 1e-4  # Keeps the covariance matrix positive definite if points coincide.


class Kernel(NamedTuple):
    """The hyperparameters. A feature with a long length scale hardly affects the value."""

    length_scales: np.ndarray
    signal_variance: float
    noise_variance: float

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns √5 times the distance of each pair of rows, in units of `length_scales`."""
        first, second = first / self.length_scales, second / self.length_scales
        squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
        return np.sqrt(5 * np.maximum(squares, 0))

    def compute_covariances(self, distances: np.ndarray) -> np.ndarray:
        """Returns the covariances of the noise-free values at `distances`."""
        return self.signal_variance * (1 + distances + distances**2 / 3) * np.exp(-distances)


class GaussianProcess:
    """The posterior distribution, given noisy `values` at `points`."""

    def __init__(self, kernel: Kernel, points: np.ndarray, values: np.ndarray) -> None:
        self._kernel = kernel
        self._points = points
        covariances = kernel.compute_covariances(kernel.compute_distances(points, points))
        noise = (kernel.noise_variance + _MIN_VARIANCE) * np.eye(len(points))
        self._cholesky = np.linalg.cholesky(covariances + noise)
        self._whitened_values = linalg.solve_triangular(self._cholesky, values, lower=True)

    def predict_values(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the standard deviation of the noise-free value at each point."""
        kernel = self._kernel
        covariances = kernel.compute_covariances(kernel.compute_distances(self._points, points))
        whitened = linalg.solve_triangular(self._cholesky, covariances, lower=True)
        variances = kernel.signal_variance - (whitened**2).sum(axis=0)
        return self._whitened_values @ whitened, np.sqrt(np.maximum(variances, 1e-9))

    def compute_expected_improvement(self, points: np.ndarray, best_value: float) -> np.ndarray:
        """Returns the expectation of max(`best_value` - value, 0) at each point."""
        means, deviations = self.predict_values(points)
        z = (best_value - means) / deviations
        return deviations * (z * special.ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(math.tau))


def fit_kernel(points: np.ndarray, values: np.ndarray, groups: np.ndarray) -> Kernel:
    """Returns the hyperparameters of about the highest posterior density, under log-normal priors.

    The optimiser is Rprop, with a fixed number of steps. It uses only the gradient's signs, so
    rounding differences between CPUs do not reach the result.

    Args:
        points: Of shape (point, feature).
        values: One for each point.
        groups: For each feature, the index of its length scale. One-hot features share one.
    """
    group_count = int(groups.max()) + 1
    prior_means = np.log([*[0.3 * math.sqrt(group_count)] * group_count, 1, 0.05])
    prior_variances = np.array([*[1] * group_count, 1, 4])

    def build_kernel(logs: np.ndarray) -> Kernel:
        return Kernel(np.exp(logs[groups]), math.exp(logs[-2]), math.exp(logs[-1]))

    logs = prior_means
    step_sizes, signs = np.full(len(logs), 0.4), np.zeros(len(logs))
    for _ in range(_FIT_STEP_COUNT):
        by_feature, *by_variance = _compute_gradient(build_kernel(logs), points, values)
        gradient = np.append(np.bincount(groups, by_feature), by_variance)
        gradient -= (logs - prior_means) / prior_variances
        previous_signs, signs = signs, np.sign(gradient.round(6))
        step_sizes *= np.where(signs * previous_signs < 0, 0.5, 1.1)
        logs = logs + signs * step_sizes
    return build_kernel(logs)


def _compute_gradient(
    kernel: Kernel, points: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Returns the log marginal likelihood's derivatives by the log of each field of `kernel`.

    For the covariance matrix K and a = K⁻¹y, each is the sum of (aaᵀ - K⁻¹) * dK / 2.
    """
    distances = kernel.compute_distances(points, points)
    covariances = kernel.compute_covariances(distances)
    noise = (kernel.noise_variance + _MIN_VARIANCE) * np.eye(len(points))
    inverse = np.linalg.inv(covariances + noise)
    coefficients = inverse @ values
    weights = (np.outer(coefficients, coefficients) - inverse) / 2
    # By a log length scale, dK is this factor times the squared difference in that feature.
    factors = weights * kernel.signal_variance * 5 / 3 * (1 + distances) * np.exp(-distances)
    scaled = points / kernel.length_scales
    return (
        2 * (factors.sum(axis=1) @ scaled**2 - (scaled * (factors @ scaled)).sum(axis=0)),
        float((weights * covariances).sum()),
        kernel.noise_variance * float(np.trace(weights)),
    )
