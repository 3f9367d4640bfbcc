"""The cells' correction to the linear part: each cell has its own slope for every term.

A term's effect can therefore depend on context, such as the time of day or a preceding rise.
"""

from typing import ClassVar

import numpy as np

from cla.decoders.lms import compute_nlms_step, update_weights
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, State, zeros
from cla.linear.least_squares import dot_product
from cla.linear.running_stats import flush_to_zero, update_moving_average
from cla.params import Params

_SIZE_RATE = 0.005
_MAX_TERM_SIZES = 8.0
_MAX_TYPICAL_ERRORS = 2.0
_GAIN_RETENTION = 0.999
_PRIOR_HORIZONS = 30


class Correction(State):
    """The cells' slopes, and the statistics that scale their correction.

    Attributes:
        product_sum: The exponentially decayed sum of the correction times the blend's residual.
        square_sum: The same for the squared correction. Their ratio is the least-squares gain.
        slopes: [cell, term].
        sizes: [term], its recent mean absolute value.
        past_terms: [step % horizon, term], each divided by its size.
        past_corrections: [step % horizon], before the gain is applied.
        totals: [term], the sum of the latest cells' slopes.
    """

    _saved_fields = (
        "n_rows",
        "product_sum",
        "square_sum",
        "slopes",
        "sizes",
        "past_terms",
        "past_corrections",
    )
    _stored_names: ClassVar = {"product_sum": "agreement", "square_sum": "energy"}

    rate: float
    is_squared: bool
    n_rows: int
    product_sum: float
    square_sum: float
    slopes: Float64Table
    sizes: Float64s
    past_terms: Float64Table
    past_corrections: Float64s
    totals: Float64s

    def __init__(self, params: Params, n_terms: int, horizon: int) -> None:
        self.rate, self.is_squared = params.regression_rate, params.linear_loss == "squared"
        self.slopes = zeros((params.n_decoded_cells, n_terms), np.float64)
        self.sizes, self.totals = (zeros(n_terms, np.float64) for _ in range(2))
        self.past_terms = zeros((horizon, n_terms), np.float64)
        self.past_corrections = zeros(horizon, np.float64)


@kernel
def compute_correction(
    correction: Correction, cells: np.ndarray, terms: np.ndarray, ring_index: int
) -> float:
    """Returns the correction of `cells`, times a gain that is low if earlier ones were noise."""
    correction.n_rows += 1
    scaled = correction.past_terms[ring_index]
    for i in range(len(terms)):
        size = update_moving_average(
            correction.sizes[i], abs(terms[i]), correction.n_rows, _SIZE_RATE
        )
        correction.sizes[i] = size
        scaled[i] = _normalise_term(terms[i], size)
    correction.past_corrections[ring_index] = _compute_raw_correction(correction, cells, scaled)
    return _compute_gain(correction) * correction.past_corrections[ring_index]


@kernel
def compute_adjacent_correction(correction: Correction, n_cells: int, terms: np.ndarray) -> float:
    """Applies the slopes that `compute_correction` last summed to another horizon's `terms`."""
    total = 0.0
    for i in range(len(terms)):
        total += correction.totals[i] * _normalise_term(terms[i], correction.sizes[i])
    return _compute_gain(correction) * total / max(n_cells, 1)


@inline_kernel
def _normalise_term(term: float, size: float) -> float:
    return min(max(term / size, -_MAX_TERM_SIZES), _MAX_TERM_SIZES) if size else 0.0


@kernel
def learn_correction(
    correction: Correction,
    cells: np.ndarray,
    ring_index: int,
    residual: float,
    typical_error: float,
) -> None:
    """Learns the blend's `residual`, by normalised least mean squares on a clipped error."""
    if not typical_error:
        return
    raw_correction = correction.past_corrections[ring_index]
    weighted = raw_correction / max(
        abs(residual - _compute_gain(correction) * raw_correction), typical_error
    )
    weighted = raw_correction / typical_error if correction.is_squared else weighted
    correction.product_sum = flush_to_zero(
        correction.product_sum * _GAIN_RETENTION + weighted * residual
    )
    correction.square_sum = flush_to_zero(
        correction.square_sum * _GAIN_RETENTION + weighted * raw_correction
    )

    terms, limit = correction.past_terms[ring_index], _MAX_TYPICAL_ERRORS * typical_error
    error = residual - _compute_raw_correction(correction, cells, terms)
    error = error if correction.is_squared else min(max(error, -limit), limit)
    change = compute_nlms_step(error, terms, correction.rate)
    for cell in cells:
        update_weights(correction.slopes[cell], terms, change)


@kernel
def _compute_raw_correction(correction: Correction, cells: np.ndarray, terms: np.ndarray) -> float:
    totals = correction.totals
    for i in range(len(totals)):
        totals[i] = 0.0
    for cell in cells:
        slopes = correction.slopes[cell]
        for i in range(len(totals)):
            totals[i] += slopes[i]
    return dot_product(totals, terms) / max(len(cells), 1)


@inline_kernel
def _compute_gain(correction: Correction) -> float:
    if not correction.square_sum:
        return 0.0
    shrinkage = correction.n_rows / (
        correction.n_rows + _PRIOR_HORIZONS * len(correction.past_corrections)
    )
    return min(max(shrinkage * correction.product_sum / correction.square_sum, 0.0), 1.0)
