"""The linear forecaster, run as a CLA without temporal memory, so that the two cannot differ."""

from typing import BinaryIO, Self

import cla
from cla.io.state_dict import count_numbers
from cla.params.linear import LinearParams
from sweeps.models.linear.model import LinearAloneParams


class Linear:
    """Ridge regressions on lags, seasons and input columns, blended by their recent errors."""

    def __init__(
        self, params: LinearAloneParams, *, seed: int, calibration: cla.Calibration
    ) -> None:
        fields = ["value", *params.columns]
        disabled_memory = {"temporal_memory": False, "decoder": "regression", "regression_rate": 0}
        cla_params = cla.Params.model_validate(
            params.model_dump(include=set(LinearParams.model_fields))
            | disabled_memory
            | dict.fromkeys(["n_columns", "n_active_columns"], len(fields))
            | {"linear_part": True, "shares": dict.fromkeys(fields, 1)}
        )
        self._predictor = cla.Predictor(cla_params, calibration=calibration)

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Forecasts from each row, then learns it."""
        trace = self._predictor.trace(rows)
        return cla.Trace(trace.forecasts, None, {"fallbacks": trace.counts["fallbacks"]})

    def size(self) -> dict[str, int]:
        """Returns the number of elements in its state, as `weights`."""
        return {"weights": count_numbers(self._predictor._decoders["linear"].get_state_dict())}

    def save(self, file: BinaryIO) -> None:
        """Writes the whole state."""
        self._predictor.save(file)

    @classmethod
    def load(cls, file: BinaryIO) -> Self:
        """Returns a model that continues exactly as the saved one would."""
        model = cls.__new__(cls)
        model._predictor = cla.Predictor.load(file)
        return model
