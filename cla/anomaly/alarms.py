"""Combines the signals into each row's score and alarm."""

import math
from typing import Any

import numpy as np

from cla.anomaly.cycles import Cycles, measure_cycle
from cla.anomaly.evidence import BASELINE_EVIDENCE, Evidence, update_evidence
from cla.anomaly.incidents import Incident, update_incident
from cla.anomaly.levels import Levels, measure_flatness, measure_range
from cla.anomaly.shapes import Shapes, measure_shape
from cla.io.state_dict import StateDictReader
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, State
from cla.params.detector import SIGNALS, WEIGHTED_SIGNALS, DetectorParams

NO_ALARM = -1
_RANGE, _SHAPE, _SLOW_SHAPE, _SEASON, _CLA, _FLAT = range(len(SIGNALS))
_MIN_BURST_SCALE, _BURST_RATE = 0.02, 1 / 4
_MIN_DEVIATION = 1e-6  # Relative to the warm-up's range, or to its value if constant.


class DetectorState(State):
    """The state of a detector, apart from its CLA.

    Attributes:
        weights: [signal], summing to 1.
        bursts: The running mean of the fraction of the CLA's columns that burst.
    """

    _saved_fields = ("levels", "shapes", "slow_shapes", "cycles", "bursts", "incident")

    warm_up: int
    threshold: float
    least_scale: float
    weights: Float64s
    levels: Levels
    shapes: Shapes
    slow_shapes: Shapes
    cycles: Cycles
    bursts: float
    evidence: tuple[Evidence, ...]
    incident: Incident

    def __init__(self, params: DetectorParams, warm_up: int, n_slots: int) -> None:
        self.warm_up, self.threshold = warm_up, params.threshold
        self.incident, self.least_scale = Incident(params.quiet_rows), params.least_scale
        self.weights = np.array(params.weights) / sum(params.weights)
        self.levels, self.cycles = Levels(), Cycles(n_slots)
        self.shapes, self.slow_shapes = Shapes(2, 8), Shapes(params.slow_rows, 16)
        self.evidence = (Evidence(0), *(Evidence() for _ in WEIGHTED_SIGNALS[1:]))

    def get_state_dict(self) -> dict[str, Any]:
        evidence = zip(WEIGHTED_SIGNALS, self.evidence, strict=True)
        return super().get_state_dict() | {
            "evidence": {
                name: signal_evidence.get_state_dict() for name, signal_evidence in evidence
            }
        }

    def load_state_dict(self, saved: StateDictReader) -> None:
        super().load_state_dict(saved)
        for name, signal_evidence in zip(WEIGHTED_SIGNALS, self.evidence, strict=True):
            signal_evidence.load_state_dict(saved["evidence"][name])


@entry_point
def score_rows(
    state: DetectorState,
    positions: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    bursts: np.ndarray,
    scores: np.ndarray,
    causes: np.ndarray,
) -> None:
    """Writes each row's score, and in `causes` the signal that raised its alarm or `NO_ALARM`."""
    for row in range(len(values)):
        is_warmed_up = state.levels.n_values >= state.warm_up
        _update_signals(state, positions[row], slots[row], values[row], bursts[row], is_warmed_up)
        level, cause = _combine_evidence(state)
        flatness = measure_flatness(state.levels, state.warm_up)
        if flatness > level:
            level, cause = flatness, _FLAT
        level *= is_warmed_up
        residual_evidence = max(state.evidence[_SHAPE].value, state.evidence[_SEASON].value)
        size = state.levels.high - state.levels.low if flatness > 1 else state.cycles.distance
        is_alarm = update_incident(state.incident, level, residual_evidence, size, state.levels)
        causes[row] = cause if is_alarm else NO_ALARM
        odds = (level * level) * (level * level)
        scores[row] = odds / (1 + odds)


@inline_kernel
def _update_signals(
    state: DetectorState, position: int, slot: int, value: float, bursts: float, is_warmed_up: bool
) -> None:
    min_scale = state.least_scale * max(math.sqrt(state.levels.variance), _MIN_DEVIATION)
    excess = measure_range(state.levels, position, value, state.warm_up)
    cycle_distance = measure_cycle(state.cycles, slot, value)
    distances = (
        max(excess, state.cycles.excess / 2),
        measure_shape(state.shapes, position, value),
        measure_shape(state.slow_shapes, position, value),
        cycle_distance,
    )
    if not math.isnan(bursts):
        state.bursts += _BURST_RATE * (bursts - state.bursts)
    if 2 * state.levels.n_values > state.warm_up:  # Before that, nearly every value is novel.
        for signal in range(len(distances)):
            update_evidence(state.evidence[signal], distances[signal], min_scale, is_warmed_up)
        update_evidence(
            state.evidence[len(distances)], state.bursts, _MIN_BURST_SCALE, is_warmed_up
        )


@inline_kernel
def _combine_evidence(state: DetectorState) -> tuple[float, int]:
    """Returns the weighted mean evidence divided by the threshold, and its largest contributor."""
    total, cause, max_contribution = 0.0, _RANGE, -math.inf
    for signal in range(len(state.weights)):
        weight, evidence = state.weights[signal], state.evidence[signal].value
        total += weight * evidence
        contribution = weight * (evidence - BASELINE_EVIDENCE * (signal != _RANGE))
        if weight and contribution > max_contribution:
            cause, max_contribution = signal, contribution
    return total / state.threshold, cause
