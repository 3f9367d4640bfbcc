"""Bands: groups of adjacent horizons that share their fits, and apply them to their own terms.

A band learns from only one of its horizons per row, so it costs little more than a single horizon.
"""

import math

import numpy as np

from cla.jit.decorators import inline_kernel
from cla.jit.state import Float64s, State
from cla.kernels.readout import Readout, get_cell_history
from cla.linear.blend import Blend, forecast_blend, learn_blend, mix_experts
from cla.linear.correction import (
    Correction,
    compute_adjacent_correction,
    compute_correction,
    learn_correction,
)
from cla.linear.least_squares import dot_product
from cla.linear.limits import clip_terms
from cla.linear.terms import Terms, are_inputs_limited
from cla.params import Params

# Its multiples modulo 1 are evenly distributed, and do not synchronise with any season.
_GOLDEN_RATIO = 0.6180339887498949


class Band(State):
    """The learned state for the horizons with indices [first, stop).

    Attributes:
        past_anchors: [step % the band's largest horizon], NaN where the value was missing.
        weights: The weights of its latest forecast, from `mix_experts`.
    """

    _saved_fields = ("past_anchors", "blend", "correction")

    first: int
    stop: int
    past_anchors: Float64s
    blend: Blend
    correction: Correction
    weights: Float64s

    def __init__(self, params: Params, terms: Terms, columns: range) -> None:
        self.first, self.stop, horizon = columns.start, columns.stop, params.horizons[columns[-1]]
        self.past_anchors = np.full(horizon, np.nan)
        self.blend = Blend(params, terms, horizon)
        self.correction = Correction(params, len(terms.penalties), horizon)
        self.weights = np.zeros(len(terms.penalties) + terms.naive.shape[1])


@inline_kernel
def learn_band(
    band: Band, terms: Terms, readout: Readout, step: int, positions: np.ndarray
) -> None:
    """Learns from the row whose last target is `step`. `positions` is a ring buffer by step."""
    origin, blend = step - len(band.past_anchors), band.blend
    ring_index = step % len(band.past_anchors)
    target = origin + terms.horizons[_select_column(band, origin)]
    change = positions[target % len(positions)] - band.past_anchors[ring_index]
    band.past_anchors[ring_index] = math.nan
    if not math.isnan(change):
        residual = change - blend.past_blends[ring_index]
        learn_blend(blend, terms, ring_index, change)
        learn_correction(
            band.correction,
            get_cell_history(readout, origin),
            ring_index,
            residual,
            blend.typical_error,
        )


@inline_kernel
def forecast_band(
    band: Band, terms: Terms, cells: np.ndarray, step: int, changes: np.ndarray
) -> None:
    """Writes the forecast of each of the band's horizons, minus the anchor, to `changes`."""
    ring_index, selected = step % len(band.past_anchors), _select_column(band, step)
    band.past_anchors[ring_index] = terms.anchor
    # The example keeps its unclipped terms, so that a real effect is learned at its true size.
    for i, term in enumerate(terms.terms[selected]):
        band.blend.past_terms[ring_index, i] = term
    if are_inputs_limited(terms):
        for column in range(band.first, band.stop):
            clip_terms(band.blend.limits, terms.terms[column])
    changes[selected] = forecast_blend(
        band.blend, terms.terms[selected], terms.naive[selected], ring_index
    )
    changes[selected] += compute_correction(
        band.correction, cells, terms.terms[selected], ring_index
    )
    if band.stop - band.first > 1:
        mix_experts(band.blend, band.weights)
    for column in range(band.first, band.stop):
        if column != selected:
            column_terms = terms.terms[column]
            change = dot_product(column_terms, band.weights) + dot_product(
                terms.naive[column], band.weights[len(column_terms) :]
            )
            changes[column] = change + compute_adjacent_correction(
                band.correction, len(cells), column_terms
            )


@inline_kernel
def _select_column(band: Band, step: int) -> int:
    """Returns the column of the forecast at `step` that the band will learn from."""
    return band.first + int(max(step, 0) * _GOLDEN_RATIO % 1.0 * (band.stop - band.first))
