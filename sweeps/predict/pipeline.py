"""The learner of `predict`: a forecaster, its prediction intervals and the anomaly detector."""

import copy
from collections.abc import Sequence

import numpy as np

import cla
from cla.io.archives import array_to_stream, bytes_to_array, serialise_model
from cla.rows import to_forecast_table
from sweeps.errors import SweepError, UserError
from sweeps.models import Forecaster
from sweeps.predict.intervals import ForecastIntervalState
from sweeps.predict.series_state import Arrays


class SeriesPipeline:
    """The `Learner` of one series. Without a forecaster, it forecasts the last value."""

    def __init__(
        self,
        horizons: Sequence[int],
        calibration: cla.Calibration | None = None,
        forecaster: Forecaster | None = None,
    ) -> None:
        self._horizons, self._calibration, self._forecaster = horizons, calibration, forecaster
        period = calibration.period if calibration else None
        self.intervals = ForecastIntervalState(horizons, period)
        self._detector = cla.Detector()

    def process_rows(self, rows: cla.Rows, origin: str, first_index: int) -> Arrays:
        """Returns `anomaly_score`, `alarm`, and the table of `intervals` as `forecasts`."""
        forecasts = np.repeat(rows.values[:, None], len(self._horizons), axis=1)
        try:
            if self._forecaster:
                forecasts = to_forecast_table(self._forecaster.trace(rows).forecasts)
            scores, alarms, _ = self._detector.trace(rows)
        except ValueError as error:
            raise UserError(f"{origin} is incompatible with the model: {error}") from None
        if (is_diverged := np.isfinite(rows.values) & ~np.isfinite(forecasts).all(axis=1)).any():
            row = first_index + is_diverged.argmax() + 1
            raise SweepError(
                f"{origin}: the model diverged: its forecast at row {row:,} is not finite"
            )
        table = self.intervals.process_rows(rows.values, forecasts)
        return {"forecasts": table, "anomaly_score": scores, "alarm": alarms.astype(np.int64)}

    def fork_for_pending_rows(self) -> SeriesPipeline:
        """Copies only the intervals, which extend the last forecast over rows without a value."""
        fork = SeriesPipeline(self._horizons)
        fork.intervals = copy.deepcopy(self.intervals)
        return fork

    def get_state_arrays(self) -> Arrays:
        """Returns the serialized models."""
        assert self._calibration
        return {
            "calibration": bytes_to_array(self._calibration.model_dump_json().encode()),
            "model": serialise_model(self._forecaster),
            "anomalies": serialise_model(self._detector),
            "paths": serialise_model(self.intervals),
        }

    def load_state_arrays(self, arrays: Arrays, retained_rows: cla.Rows) -> None:
        """Loads the detector and the intervals. Format 1 has neither, so they learn the rows."""
        if "paths" in arrays:
            self._detector = cla.Detector.load(array_to_stream(arrays["anomalies"]))
            self.intervals.load(array_to_stream(arrays["paths"]))
        else:
            self._detector.run(retained_rows.values, times=retained_rows.times)
            self.intervals.process_rows(retained_rows.values, np.full(len(retained_rows), np.nan))
