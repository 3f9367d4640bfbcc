"""An LSTM that learns online, as the rival of the double-layer paper."""

from typing import BinaryIO, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cla import Calibration, Rows, Trace
from cla.io.archives import read_archive, write_archive
from cla.io.state_dict import StateDictReader
from sweeps.models.lstm import network
from sweeps.models.lstm.inputs import InputEncoder, get_centre_and_radius
from sweeps.models.lstm.params import LSTMParams

_ARCHIVE_KIND = "saved LSTM"


class LSTM:
    """At each row, takes one gradient step on the example whose target has arrived, then forecasts.

    With `batch_size` above 1, the step also replays earlier examples.

    Once the weights stop being finite, every forecast is NaN and no more steps are computed.
    """

    def __init__(self, params: LSTMParams, *, seed: int, calibration: Calibration) -> None:
        self.params, self._seed = params, seed
        self.calibration = calibration
        self._encoder = InputEncoder(params.used_fields, calibration)
        self._shape = network.Shape(
            self._encoder.n_features,
            params.units,
            params.window,
            params.optimizer,
            params.batch_size,
        )
        self._state = network.create_initial_state(self._shape, seed)
        # The rows that later examples will read. A NaN value excludes its example.
        history_length = params.max_horizon + params.n_replayed_rows
        feature_shape = (history_length + params.window - 1, self._shape.n_features)
        self._features = np.zeros(feature_shape, np.float32)
        self._values = np.full(history_length, np.nan)

    def trace(self, rows: Rows) -> Trace:
        """Returns a forecast from each row, and NaN from one whose value is missing."""
        forecasts = np.full(len(rows), np.nan)
        for start in range(0, len(rows), network.BLOCK_ROWS):
            if network.has_diverged(self._state):
                break
            block = slice(start, start + network.BLOCK_ROWS)
            with np.errstate(over="ignore", invalid="ignore"):  # Divergence gives NaN forecasts.
                forecasts[block] = self._forecast_block(rows[block])
        return Trace(forecasts, None, {})

    def size(self) -> dict[str, int]:
        """Returns its number of `weights`: those of two dense layers and four gates."""
        units = self.params.units
        dense_weights = (self._shape.n_features + 1) * units + units + 1
        gate_weights = 4 * (2 * units + 1) * units
        return {"weights": dense_weights + gate_weights}

    def save(self, file: BinaryIO) -> None:
        """Writes the whole state as an npz archive."""
        header = {
            "params": self.params.to_flat_dict(),
            "calibration": self.calibration.model_dump(mode="json"),
            "seed": self._seed,
            "n_rows": self._encoder.n_rows,
        }
        arrays = {f"arr_{index}": array for index, array in enumerate(self._state)}
        arrays.update(held=self._encoder.last_values, features=self._features, values=self._values)
        write_archive(file, _ARCHIVE_KIND, header, arrays)

    @classmethod
    def load(cls, file: BinaryIO) -> Self:
        """Returns a model that continues exactly as the saved one would."""
        with read_archive(file, _ARCHIVE_KIND) as archive:
            header, reader = archive.header, StateDictReader(archive.arrays)
            model = cls(
                LSTMParams.model_validate(header["params"]),
                seed=header.get("seed", 0),  # Format 1 had no replay to seed.
                calibration=Calibration.model_validate(header["calibration"]),
            )
            model._state = [
                reader.read_like(f"arr_{i}", initial) for i, initial in enumerate(model._state)
            ]
            model._encoder.n_rows = int(StateDictReader(header).read_integers("n_rows", ()))
            model._encoder.last_values = reader.read_like("held", model._encoder.last_values)
            model._features = reader.read_like("features", model._features)
            model._values = reader.read_like("values", model._values)
        return model

    def _forecast_block(self, rows: Rows) -> np.ndarray:
        params, n_rows = self.params, len(rows)
        row_indices = self._encoder.n_rows + np.arange(n_rows)
        features = np.concatenate([self._features, self._encoder.encode_rows(rows)])
        values = np.concatenate([self._values, rows.values])
        values[~np.isfinite(values)] = np.nan
        self._features, self._values = features[n_rows:], values[n_rows:]

        # Entry `latest[i]` of these belongs to the row `horizon` before row i of the block.
        latest = params.n_replayed_rows + np.arange(n_rows)
        windows = sliding_window_view(features, params.window, axis=0).swapaxes(1, 2)
        centre, radius = get_centre_and_radius(self.calibration, params.target)
        bases = values if params.target == "change" else np.where(np.isnan(values), np.nan, centre)
        batches = latest[:, None] - self._draw_lags(row_indices)
        targets = (values[batches + params.max_horizon] - bases[batches]) / radius
        targets[row_indices % params.train_every > 0] = np.nan
        half_life = params.learning_rate_half_life or np.inf
        steps = network.Steps(
            example_windows=windows[batches],
            targets=targets,
            rates=params.learning_rate / (1 + row_indices / half_life),
            windows=windows[latest + params.max_horizon],
        )
        self._state, outputs = network.run_block(self._shape, self._state, steps)
        return bases[latest + params.max_horizon] + radius * outputs.astype(np.float64)

    def _draw_lags(self, row_indices: np.ndarray) -> np.ndarray:
        """Returns [row, example], how many rows before the latest example each one lies."""
        params = self.params
        generator = np.random.PCG64([self._seed, 1])
        generator.advance(int(row_indices[0]) * params.batch_size)  # Independent of chunking.
        fractions = np.random.Generator(generator).random((len(row_indices), params.batch_size))
        fractions[:, 0] = 0
        max_lags = np.clip(row_indices - params.max_horizon, 0, params.n_replayed_rows)
        return np.ceil(fractions * max_lags[:, None]).astype(np.int64)
