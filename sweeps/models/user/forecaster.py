"""Adapts an instance of a user's class to the `Forecaster` protocol."""

import contextlib
import math
import pickle
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, BinaryIO

import numpy as np

import cla
from sweeps.errors import wrap_user_code_errors


class UserForecaster:
    """Calls the model's `trace` with arrays if it has one, or else its `step` with each value."""

    def __init__(self, create_model: Callable[[], Any]) -> None:
        with wrap_user_code_errors():
            self._model = create_model()

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Returns the model's forecasts. `step` is not called for a NaN value, and NaN results."""
        with wrap_user_code_errors():
            if callable(getattr(self._model, "trace", None)):
                trace = self._model.trace(_copy_rows(rows))
            else:
                step = self._model.step
                trace = [
                    # Converted at once, since `step` may return an array that it later updates.
                    math.nan if value != value or (output := step(value)) is None else float(output)
                    for value in rows.values.tolist()
                ]
            if not isinstance(trace, cla.Trace):
                trace = cla.Trace(trace, None, {})
            forecasts = np.array(trace.forecasts, np.float64)
            if forecasts.shape != (len(rows),):
                raise ValueError(
                    f"the forecasts for {len(rows)} rows have shape {forecasts.shape}, but must be "
                    "one number a row"
                )
            # Copies, since the model may reuse its output buffers in the next call.
            scores = None if trace.anomaly_scores is None else np.array(trace.anomaly_scores)
            counts = {name: np.array(values) for name, values in trace.counts.items()}
        return cla.Trace(forecasts, scores, counts)

    def size(self) -> dict[str, int]:
        """Returns the size of the model's pickled attributes as `bytes`, if they are picklable."""
        with contextlib.suppress(Exception):
            counter = _ByteCounter()
            _AttributePickler(counter).dump(vars(self._model))
            return {"bytes": counter.n_bytes}
        return {}

    def save(self, file: BinaryIO) -> None:
        """Calls the model's `save`."""
        with wrap_user_code_errors():
            self._model.save(file)


class _ByteCounter:
    n_bytes = 0

    def write(self, content: Any) -> None:
        self.n_bytes += memoryview(content).nbytes


class _AttributePickler(pickle.Pickler):
    """Omits classes, functions and modules, whose size would depend on how they were imported."""

    def persistent_id(self, value: Any) -> str | None:
        return "code" if isinstance(value, type | FunctionType | ModuleType) else None


def _copy_rows(rows: cla.Rows) -> cla.Rows:
    """Returns a deep copy, since the series is shared by evaluations and is used to score them."""
    times = None if rows.times is None else rows.times.copy()
    inputs = {name: column.copy() for name, column in rows.inputs.items()}
    known = {name: column.copy() for name, column in rows.known.items()}
    return cla.Rows(rows.values.copy(), times, inputs, known)
