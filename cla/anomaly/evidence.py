"""Converts each signal's distance to evidence, normalised by the signal's own history."""

import math
from typing import ClassVar

import numpy as np

from cla.anomaly.levels import AVERAGING_ROWS
from cla.jit.decorators import kernel
from cla.jit.state import Float64s, State, zeros

BASELINE_EVIDENCE = 0.8
"""Approximately the mean evidence on noise. A signal with too little history reports this."""
# Caps a distance in the mean square, so that one incident does not mask later ones.
_MAX_RATIO = 6
_LAG = 50
_MIN_ROWS = 20


class Evidence(State):
    """One signal's evidence: sqrt(distance / RMS distance).

    The square root damps one large distance, so that several signals must agree.

    Attributes:
        recent: [n_distances % _LAG], the latest distances. They enter `mean_square` after a delay,
            so that an incident does not mask itself.
        value: The latest evidence. It is unchanged while the distance is NaN.
    """

    _saved_fields = ("recent", "n_distances", "mean_square", "value")
    _stored_names: ClassVar = {"n_distances": "n_taken"}

    recent: Float64s
    n_distances: int
    mean_square: float
    value: float

    def __init__(self, value: float = BASELINE_EVIDENCE) -> None:
        self.recent, self.value = zeros(_LAG, np.float64), value


@kernel
def update_evidence(
    evidence: Evidence, distance: float, min_scale: float, is_warmed_up: bool
) -> None:
    """Updates `evidence` with the signal's next `distance`. NaN is ignored."""
    if math.isnan(distance):
        return
    slot, n_averaged = evidence.n_distances % _LAG, evidence.n_distances - _LAG + 1
    delayed, evidence.recent[slot] = evidence.recent[slot], distance
    evidence.n_distances += 1
    if n_averaged > 0:
        if is_warmed_up and n_averaged > _MIN_ROWS:
            delayed = min(delayed, _MAX_RATIO * (math.sqrt(evidence.mean_square) + min_scale))
        evidence.mean_square += (delayed * delayed - evidence.mean_square) / min(
            n_averaged, AVERAGING_ROWS
        )
    if n_averaged > _MIN_ROWS:
        evidence.value = math.sqrt(distance / (math.sqrt(evidence.mean_square) + min_scale))
