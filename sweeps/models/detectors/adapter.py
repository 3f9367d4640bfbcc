"""Adapts `cla.Detector` to the `Forecaster` protocol."""

from typing import BinaryIO, Self

import cla
from cla.params.detector import MIN_WARM_UP


class DetectorAdapter:
    """Runs a `cla.Detector`. Of the calibration it uses only a user-specified `period`."""

    def __init__(
        self,
        params: cla.ModelParams,
        *,
        seed: int,
        calibration: cla.Calibration,
        warm_up: int = MIN_WARM_UP,
    ) -> None:
        self._detector = cla.Detector(
            warm_up=warm_up, period=calibration.period, **params.model_dump()
        )

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Returns 1 for each row with an alarm, and the scores."""
        detections = self._detector.trace(rows)
        return cla.Trace(detections.alarms.astype(float), detections.scores, {})

    def size(self) -> dict[str, int]:
        """Returns the size of the detector's CLA."""
        return self._detector.size()

    def save(self, file: BinaryIO) -> None:
        """Writes the whole state."""
        self._detector.save(file)

    @classmethod
    def load(cls, file: BinaryIO) -> Self:
        """Returns a model that continues exactly as the saved one would."""
        model = cls.__new__(cls)
        model._detector = cla.Detector.load(file)
        return model
