"""The range rule, which accounts for much of the NAB score of Numenta's detector."""

import numpy as np

import cla
from sweeps.models.detectors.model import RangeRuleParams


class RangeRule:
    """Raises an alarm for a value outside the earlier range by over `margin` times its width."""

    def __init__(self, params: RangeRuleParams, *, seed: int, calibration: cla.Calibration) -> None:
        self._margin, self._low, self._high = params.margin, np.nan, np.nan

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Returns 1 for each row with an alarm."""
        lows = np.fmin.accumulate(np.append(self._low, rows.values))
        highs = np.fmax.accumulate(np.append(self._high, rows.values))
        self._low, self._high = lows[-1], highs[-1]
        excess = np.maximum(rows.values - highs[:-1], lows[:-1] - rows.values)
        return cla.Trace((excess > self._margin * (highs - lows)[:-1]).astype(float), None, {})

    def size(self) -> dict[str, int]:
        """Returns the size of its state: the minimum and the maximum."""
        return {"weights": 2}
