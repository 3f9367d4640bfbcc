"""The linear part's forecast: ridge fits and naive forecasts, weighted by their recent errors.

No single ridge penalty or memory length suits both a hundred rows of a random walk and a year of
traffic data, and a search on few rows cannot select one. The blend selects among them online.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np

from cla.io.state_dict import StateDictReader
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, Int64s, State, zeros
from cla.linear.least_squares import add_example, dot_product, is_refit_due, solve_ridge
from cla.linear.limits import TermLimits, extend_limits
from cla.linear.running_stats import update_moving_average
from cla.linear.terms import Terms, are_inputs_limited
from cla.params import Params

_SHORT, _LONG = range(2)
_LONG_MEMORY_FACTOR = 15
# Losses are averaged over this many horizons. A band's losses cover several steps, so they converge
# sooner.
_MIN_LOSS_ROWS, _LOSS_HORIZONS, _BAND_LOSS_HORIZONS = 200, 25, 4
_BAND_REFIT_FACTOR = 6
_SHARPNESS = 4.0
_MIN_EXAMPLES_FOR_OUTLIERS = 5
# An input term is fitted as if this many examples had shown no effect at its largest magnitude.
_PRIOR_EXAMPLES = 0.5


class Blend(State):
    """The experts: the ridge fits, then the naive forecasts. All forecast relative to the anchor.

    Attributes:
        loss_rows: The approximate number of rows that the losses average.
        refit_factor: Multiplies the interval between refits; 1 for a single horizon.
        typical_error: The blend's recent mean absolute error, with outliers clipped.
        retentions: [memory], the forgetting factor, which multiplies example weights at each row.
        n_effective: [memory], the exponentially decayed count of examples.
        sums: [memory, term, :], the normal equations. `system` is scratch space for solving them.
        memories: [fit], the index of the memory that it uses.
        sizes: [fit], the number of leading terms that it uses.
        ridges: [fit], its L2 penalty, in rows.
        priors: [term], scratch space; added to its sum of squares, and 0 except for input terms.
        weights: [fit, term].
        losses: [expert], its recent mean absolute or squared error.
        expert_weights: [expert], its unnormalised weight in the latest forecast.
        past_terms: [step % horizon, term]. `past_experts` and `past_blends` hold the forecasts of
            the experts and of the blend for the same steps.
    """

    _saved_fields = (
        "n_examples",
        "typical_error",
        "n_effective",
        "sums",
        "weights",
        "losses",
        "past_terms",
        "past_experts",
        "past_blends",
    )
    _stored_names: ClassVar = {"n_effective": "n_remembered"}

    n_examples: int
    loss_rows: int
    refit_factor: int
    is_squared: bool
    typical_error: float
    retentions: Float64s
    n_effective: Float64s
    sums: Annotated[np.ndarray, np.float64, 3]
    system: Float64Table
    memories: Int64s
    sizes: Int64s
    ridges: Float64s
    weights: Float64Table
    losses: Float64s
    expert_weights: Float64s
    past_terms: Float64Table
    past_experts: Float64Table
    past_blends: Float64s
    limits: TermLimits
    priors: Float64s

    def __init__(self, params: Params, terms: Terms, horizon: int) -> None:
        n_terms, self.is_squared = len(terms.penalties), params.linear_loss == "squared"
        memories, sizes, ridges = zip(
            (_LONG, terms.n_core, 3.0),
            (_LONG, terms.n_unseasonal, 1.0),
            (_LONG, n_terms, 1.0),
            (_LONG, n_terms, 30.0),
            (_LONG, n_terms, 500.0),
            (_SHORT, n_terms, 5.0),
            (_SHORT, n_terms, 100.0),
            strict=True,
        )
        n_horizons = _BAND_LOSS_HORIZONS if params.horizons[1:] else _LOSS_HORIZONS
        self.refit_factor = _BAND_REFIT_FACTOR if params.horizons[1:] else 1
        self.loss_rows = max(_MIN_LOSS_ROWS, n_horizons * horizon)
        self.retentions = 1 - 1 / (params.linear_memory * np.array([1, _LONG_MEMORY_FACTOR]))
        self.n_effective = np.zeros(2)
        self.sums = zeros((2, n_terms, n_terms + 1), np.float64)
        self.system = zeros((n_terms, n_terms + 1), np.float64)
        self.memories, self.sizes = np.array(memories), np.array(sizes)
        # Errors less than a horizon apart are strongly correlated, so they count as one example.
        self.ridges = horizon * params.linear_ridge * np.array(ridges)
        self.weights = np.zeros((len(sizes), n_terms))
        self.losses = np.zeros(len(sizes) + terms.naive.shape[1])
        self.expert_weights = np.zeros(len(self.losses))
        self.past_terms = np.zeros((horizon, n_terms))
        self.past_experts = np.zeros((horizon, len(self.losses)))
        self.past_blends = np.zeros(horizon)
        self.limits, self.priors = TermLimits(terms.input_terms), np.zeros(n_terms)

    def get_state_dict(self) -> dict[str, Any]:
        return super().get_state_dict() | self.limits.get_state_dict()

    def load_state_dict(self, saved: StateDictReader) -> None:
        super().load_state_dict(saved)
        if "magnitudes" in saved:
            self.limits.load_state_dict(saved)
        elif self.n_examples:
            # The first term is a constant near 1, so its sum of squares is the examples' weight.
            squares = np.diagonal(self.sums[_LONG])
            self.limits.estimate_magnitudes(squares / squares[0])


@kernel
def forecast_blend(blend: Blend, terms: np.ndarray, naive: np.ndarray, ring_index: int) -> float:
    """Returns the forecast minus the anchor, and stores each expert's at `ring_index`."""
    experts, n_fits = blend.past_experts[ring_index], len(blend.sizes)
    for fit in range(n_fits):
        experts[fit] = dot_product(blend.weights[fit, : blend.sizes[fit]], terms)
    for i in range(len(naive)):
        experts[n_fits + i] = naive[i]
    # Weights concentrate on the lowest loss as examples accumulate. An integer exponent avoids the
    # C library's pow.
    power = int(
        _SHARPNESS * math.sqrt(min(blend.n_examples, blend.loss_rows) / len(blend.past_blends))
    )
    min_loss = _find_min_loss(blend)
    total = total_weight = 0.0
    for i in range(len(experts)):
        expert_weight = 0.0
        if blend.losses[i] <= 1e3 * min_loss:
            expert_weight = (min_loss / blend.losses[i]) ** power if min_loss else 1.0
            total += expert_weight * experts[i]
            total_weight += expert_weight
        blend.expert_weights[i] = expert_weight
    blend.past_blends[ring_index] = total / total_weight
    return blend.past_blends[ring_index]


@kernel
def mix_experts(blend: Blend, weights: np.ndarray) -> None:
    """Writes the latest forecast's coefficients to `weights`: terms, then naive forecasts."""
    n_fits, n_terms = blend.weights.shape
    total_weight = 0.0
    for expert_weight in blend.expert_weights:
        total_weight += expert_weight
    for i in range(n_terms):
        weights[i] = 0.0
    for fit in range(n_fits):
        fraction = blend.expert_weights[fit] / total_weight
        for i in range(n_terms):
            weights[i] += fraction * blend.weights[fit, i]
    for i in range(len(weights) - n_terms):
        weights[n_terms + i] = blend.expert_weights[n_fits + i] / total_weight


@kernel
def learn_blend(blend: Blend, terms: Terms, ring_index: int, target: float) -> None:
    """Learns `target`, the observed value minus the anchor of the forecast at `ring_index`."""
    blend.n_examples += 1
    _update_expert_losses(blend, blend.past_experts[ring_index], target)
    error = abs(target - blend.past_blends[ring_index])
    clipped_error = _clip_outlier(blend, error, 5 * blend.typical_error)
    blend.typical_error = update_moving_average(
        blend.typical_error, clipped_error, blend.n_examples, 0.01
    )
    # Weighting squared error by 1 / |error| minimises absolute error, which is what is scored.
    # Without `error_floor`, the first rows of a series that starts flat would outweigh all others.
    error_floor = 0.01 / blend.n_examples
    weight = 1 / max(error, blend.typical_error, error_floor)
    weight = 1.0 if blend.is_squared else weight
    for memory, retention in enumerate(blend.retentions):
        add_example(blend.sums[memory], blend.past_terms[ring_index], target, weight, retention)
        blend.n_effective[memory] = blend.n_effective[memory] * retention + 1
    # Wider limits must not be used with weights that were fitted without this example.
    is_extended = extend_limits(blend.limits, blend.past_terms[ring_index])
    is_limited = are_inputs_limited(terms)
    if (is_limited and is_extended) or is_refit_due(blend.n_examples, blend.refit_factor):
        # The smaller the unexplained error, the less shrinkage is needed to suppress noise.
        last_value_loss = blend.losses[len(blend.sizes)]
        unexplained = _find_min_loss(blend) / last_value_loss if last_value_loss else 1.0
        typical_weight = 1.0 if blend.is_squared else 1 / max(blend.typical_error, error_floor)
        prior_weight = _PRIOR_EXAMPLES * unexplained * typical_weight if is_limited else 0.0
        for i, index in enumerate(blend.limits.indices):
            magnitude = blend.limits.magnitudes[i]
            blend.priors[index] = prior_weight * magnitude * magnitude
        for fit, memory in enumerate(blend.memories):
            ridge = blend.ridges[fit] * unexplained * (1.0 if blend.is_squared else unexplained)
            ridge /= blend.n_effective[memory]
            weights = blend.weights[fit, : blend.sizes[fit]]
            solve_ridge(
                blend.sums[memory], terms.penalties, ridge, blend.priors, weights, blend.system
            )


@inline_kernel
def _update_expert_losses(blend: Blend, experts: np.ndarray, target: float) -> None:
    """Updates the losses, minus most of any outlier error that all share: it masks ratios."""
    min_error = math.inf
    for expert in experts:
        min_error = min(min_error, abs(target - expert))
    shared_error = min_error - _clip_outlier(blend, min_error, 3 * _find_min_loss(blend))
    for i in range(len(experts)):
        error = abs(target - experts[i]) - shared_error
        error = (target - experts[i]) * (target - experts[i]) if blend.is_squared else error
        blend.losses[i] = update_moving_average(
            blend.losses[i], error, blend.n_examples, 1 / blend.loss_rows
        )


@inline_kernel
def _clip_outlier(blend: Blend, error: float, limit: float) -> float:
    return min(error, limit) if limit and blend.n_examples > _MIN_EXAMPLES_FOR_OUTLIERS else error


@inline_kernel
def _find_min_loss(blend: Blend) -> float:
    min_loss = math.inf
    for loss in blend.losses:
        min_loss = min(min_loss, loss)
    return min_loss
