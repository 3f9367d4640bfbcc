"""Normalised least mean squares (NLMS) updates of per-cell weights."""

from typing import Any

import numpy as np

from cla.jit.decorators import inline_kernel


@inline_kernel
def compute_nlms_step(error: float, terms: Any, rate: float) -> float:
    """Returns `rate * error` divided by the squared norm of `terms`."""
    norm = 0.0
    for term in terms:
        norm += term * term
    return rate * error / norm


@inline_kernel
def update_weights(weights: np.ndarray, terms: Any, step: float) -> None:
    """Adds `step * terms` to one cell's `weights`, in place."""
    for i in range(len(terms)):
        weights[i] += step * terms[i]
