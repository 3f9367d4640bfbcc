"""The adaptive feedback threshold for `alpha="auto"`.

Feedback is disabled until over 3% of forecasts miss by more than one bucket. The threshold is then
chosen every 128 steps from the hit counts of feedback-only predictions.
"""

import math
from typing import ClassVar

import numpy as np

from cla.calibration import Calibration
from cla.fields import VALUE
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, State, zeros
from cla.kernels.feedback import DISABLED, Feedback
from cla.kernels.network import Network, recompute_predictions
from cla.kernels.readout import Readout
from cla.params import Params

UPDATE_INTERVAL = 128
"""Steps between threshold updates. A batch of rows must not span an update."""
_COUNT_DECAY = 15 / 16  # Applied at each update, which gives a memory of about 2,000 steps.
_MAX_MISS_RATE = 0.03
_MIN_HIT_RATE = 0.04


class AutoAlpha(State):
    """Statistics of the forecast errors.

    Attributes:
        tolerance: The width of a bucket. A forecast with a larger error is a miss.
        pending: [step % horizon], the first-horizon forecasts whose targets have not arrived.
        n_forecasts: The exponentially decayed count of scored forecasts.
        n_misses: The same for misses.
        is_enabled: Whether the miss rate has exceeded its limit since the second layer started.
    """

    _saved_fields = ("pending", "n_forecasts", "n_misses", "is_enabled")
    _stored_names: ClassVar = {"is_enabled": "is_engaged"}

    tolerance: float
    pending: Float64s
    n_forecasts: float
    n_misses: float
    is_enabled: bool

    def __init__(self, params: Params, calibration: Calibration) -> None:
        self.tolerance = (calibration.high - calibration.low) / (params.resolutions["value"] - 1)
        self.pending = zeros(params.horizons[0], np.float64)
        self.pending[:] = math.nan


@entry_point
def adjust_feedback(auto: AutoAlpha, network: Network, readout: Readout) -> None:
    """Counts a decoded batch's misses, and updates each threshold at the end of an interval."""
    for row in range(readout.n_rows):
        slot = (readout.first_step + row) % len(auto.pending)
        error = abs(auto.pending[slot] - readout.signals[row, VALUE])
        auto.pending[slot] = readout.forecasts[row, 0]
        auto.n_forecasts += not math.isnan(error)
        auto.n_misses += error > auto.tolerance
    if network.step % UPDATE_INTERVAL:
        return
    if network.step > network.layers[1].start:
        auto.is_enabled |= auto.n_misses > _MAX_MISS_RATE * auto.n_forecasts
    auto.n_forecasts *= _COUNT_DECAY
    auto.n_misses *= _COUNT_DECAY
    for level in range(len(network.layers) - 1):
        feedback = network.layers[level].feedback
        if feedback.is_adaptive:
            threshold = _select_threshold(feedback)
            feedback.threshold = threshold if auto.is_enabled else DISABLED
    recompute_predictions(network)


@inline_kernel
def _select_threshold(feedback: Feedback) -> int:
    """Returns the threshold with most hits in excess of `_MIN_HIT_RATE`, and decays the counts."""
    best, best_gain, gain = DISABLED, 0.0, 0.0
    for support in range(DISABLED, 0, -1):
        gain += feedback.n_hits[support] - _MIN_HIT_RATE * feedback.n_predictions[support]
        if gain > best_gain:
            best, best_gain = support - 1, gain
        feedback.n_hits[support] *= _COUNT_DECAY
        feedback.n_predictions[support] *= _COUNT_DECAY
    return best
