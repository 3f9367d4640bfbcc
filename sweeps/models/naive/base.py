"""The last-value baseline, which is also the base class of the other baselines."""

from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

import cla
from cla.io import format_1
from cla.io.archives import read_archive, write_archive
from cla.io.state_dict import StateDictReader, count_numbers, flatten_dict
from cla.jit.state import State

_ARCHIVE_KIND = "saved baseline"


class _EmptyState(State):
    """The state of a model that learns nothing."""


class LastValue:
    """Forecasts the current value. The other baselines use that as their fallback."""

    _params_class: ClassVar[type[cla.ModelParams]] = cla.ModelParams

    def __init__(self, params: Any, *, seed: int = 0, calibration: cla.Calibration) -> None:
        self.params = params
        self.calibration = calibration
        self._row_count = 0
        self._state = self._create_state()

    def _create_state(self) -> Any:
        """Returns the initial `State`."""
        return _EmptyState()

    def _write_forecasts(self, rows: cla.Rows, forecasts: np.ndarray) -> None:
        """Learns `rows` and fills `forecasts`. A NaN that remains selects the fallback."""

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Forecasts from each row, then learns it. A missing value gets no forecast."""
        if np.isinf(rows.values).any():
            raise ValueError("a value is infinite but must be finite, or NaN if missing")
        forecasts = np.full(len(rows), np.nan)
        self._write_forecasts(rows, forecasts)
        self._row_count += len(rows)
        is_fallback = np.isnan(forecasts)
        forecasts[is_fallback] = rows.values[is_fallback]
        return cla.Trace(forecasts, None, {"fallbacks": is_fallback.astype(np.int8)})

    def size(self) -> dict[str, int]:
        """Returns the number of elements in its state, as `weights`."""
        return {"weights": count_numbers(self._state.get_state_dict())}

    def save(self, file: BinaryIO) -> None:
        """Writes the whole state."""
        settings = {
            "params": self.params.to_flat_dict(),
            "calibration": self.calibration.model_dump(mode="json"),
            "n_rows": self._row_count,
        }
        write_archive(
            file, _ARCHIVE_KIND, {"settings": settings}, flatten_dict(self._state.get_state_dict())
        )

    @classmethod
    def load(cls, file: BinaryIO) -> Self:
        """Returns a model that continues exactly as the saved one would."""
        with read_archive(file, _ARCHIVE_KIND) as archive:
            settings, is_format_1 = archive.header["settings"], archive.header["format"] == 1
            model = cls(
                cls._params_class.model_validate(settings["params"]),
                calibration=cla.Calibration.model_validate(settings["calibration"]),
            )
            model._row_count = int(StateDictReader(settings).read_integers("n_rows", ()))
            arrays = format_1.read_fields(archive) if is_format_1 else archive.arrays
            model._state.load_state_dict(StateDictReader(arrays))
        return model


class ChangeForecaster(LastValue):
    """A baseline that forecasts the change, on a scale where the calibrated range is [0, 1]."""

    def _write_changes(self, values: np.ndarray, changes: np.ndarray) -> None:
        raise NotImplementedError

    def _write_forecasts(self, rows: cla.Rows, forecasts: np.ndarray) -> None:
        span = self.calibration.high - self.calibration.low
        self._write_changes((rows.values - self.calibration.low) / span, forecasts)
        forecasts *= span
        forecasts += rows.values
