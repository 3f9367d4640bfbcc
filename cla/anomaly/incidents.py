"""Raises one alarm per incident, and another only if a much larger anomaly starts within it."""

import math
from typing import ClassVar

from cla.anomaly.levels import Levels
from cla.jit.decorators import inline_kernel
from cla.jit.state import State

_MAX_QUIET_EVIDENCE = 1.2
_NEW_ALARM_STEP_RATIO = 4
_NEW_ALARM_LEVEL_RATIO, _PAUSE_ROWS = 1.25, 20


class Incident(State):
    """The current incident, if any. A level above 1 is anomalous.

    Attributes:
        has_alarmed: Whether any alarm has been raised.
        size: The largest step or `size` argument during the incident.
        peak: Its highest level.
        n_quiet: The number of consecutive quiet rows. `quiet_rows` end it; fewer are a pause.
        earlier_peak: The peak before its last pause, or 0 if it has not paused since an alarm.
    """

    _saved_fields = ("has_alarmed", "size", "peak", "n_quiet", "earlier_peak")
    _stored_names: ClassVar = {"has_alarmed": "has_begun", "n_quiet": "n_calm"}

    quiet_rows: int
    has_alarmed: bool
    size: float
    peak: float
    n_quiet: int
    earlier_peak: float

    def __init__(self, quiet_rows: int) -> None:
        self.quiet_rows = quiet_rows


@inline_kernel
def update_incident(
    incident: Incident, level: float, residual_evidence: float, size: float, levels: Levels
) -> bool:
    """Updates `incident` with a row, and returns whether the row raises an alarm.

    Args:
        residual_evidence: Evidence that the row still differs from earlier rows. It persists in a
            long incident, after the values have stopped being extreme.
        size: The distance of the values from their usual level, which is the step to expect when
            the incident ends.
    """
    is_active = incident.has_alarmed and incident.n_quiet < incident.quiet_rows
    if not is_active:
        incident.peak, incident.size = 0.0, math.sqrt(levels.variance) / 2
    is_alarm = level > 1 and (
        not is_active
        or levels.step > _NEW_ALARM_STEP_RATIO * incident.size
        or level > _NEW_ALARM_LEVEL_RATIO * incident.earlier_peak > 0
    )
    incident.size = max(incident.size, levels.step, size)
    incident.peak = max(incident.peak, level)
    is_quiet = level <= 1 and not (is_active and residual_evidence > _MAX_QUIET_EVIDENCE)
    incident.n_quiet = incident.n_quiet + 1 if is_quiet else 0
    if is_alarm or incident.n_quiet == _PAUSE_ROWS:
        incident.earlier_peak = 0.0 if is_alarm else incident.peak
    incident.has_alarmed |= is_alarm
    return is_alarm
