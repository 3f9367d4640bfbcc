"""Online ridge regression, in plain loops so that rounding is identical on every machine.

The normal equations are accumulated, and solved from scratch at each refit. Unlike a recursive
inverse, they cannot drift or diverge when a term stays constant for a long time.
"""

import numpy as np

from cla.jit.decorators import inline_kernel, kernel

# Keeps decaying sums out of the subnormal range, where arithmetic is a hundred times slower.
_FLOOR = 1e-60
_RELATIVE_JITTER = 1e-10
_MAX_REFIT_INTERVAL = 16


@kernel
def add_example(
    sums: np.ndarray, terms: np.ndarray, target: float, weight: float, retention: float
) -> None:
    """Decays `sums` and adds an example. Its upper triangle is X'X and its last column X'y."""
    n_terms = len(terms)
    for i in range(n_terms):
        weighted = weight * terms[i]
        row, upper_terms = sums[i, i:], terms[i:]
        for j in range(len(upper_terms)):
            row[j] = row[j] * retention + (weighted * upper_terms[j] + _FLOOR)
        row[-1] = row[-1] * retention + (weighted * target + _FLOOR)


@inline_kernel
def is_refit_due(n_examples: int, refit_factor: int) -> bool:
    """Returns whether to refit: after every early example, then at growing intervals."""
    return n_examples % min(1 + refit_factor * n_examples // 64, _MAX_REFIT_INTERVAL) == 0


@kernel
def solve_ridge(
    sums: np.ndarray,
    penalties: np.ndarray,
    ridge: float,
    priors: np.ndarray,
    weights: np.ndarray,
    system: np.ndarray,
) -> None:
    """Fits the first `len(weights)` terms by Gaussian elimination, and writes `weights`.

    Each term's sum of squares is multiplied by `1 + ridge * penalty`, which makes the fit
    independent of its units, and its entry in `priors` is added. `system` is scratch space shaped
    like `sums`.
    """
    n = len(weights)
    for i in range(n):
        for j in range(i, n):
            system[i, j] = sums[i, j]
        system[i, i] += sums[i, i] * (ridge * penalties[i] + _RELATIVE_JITTER) + 1e-30
        system[i, i] += priors[i]
        system[i, n] = sums[i, -1]
    for i in range(n):
        for k in range(i + 1, n):
            factor = system[i, k] / system[i, i]
            row, pivot_row = system[k, k : n + 1], system[i, k:]
            for j in range(len(row)):
                row[j] -= factor * pivot_row[j]
    for i in range(n - 1, -1, -1):
        weights[i] = (system[i, n] - dot_product(weights[i + 1 :], system[i, i + 1 :])) / system[
            i, i
        ]


@inline_kernel
def dot_product(weights: np.ndarray, terms: np.ndarray) -> float:
    """Returns the weighted sum of the first `len(weights)` terms, added in order."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * terms[i]
    return total
