"""The CLA as an online forecaster."""

import math
import operator
from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cla.calibration import Calibration
from cla.decoders.classifier import Classifier, run_classifier
from cla.decoders.local import LocalLines, run_local_decoder
from cla.decoders.regression import Regression, run_regression
from cla.fields import VALUE, VALUE_PARSER, FieldReader
from cla.inspection import LayerSnapshot, create_snapshot
from cla.io import format_1
from cla.io.archives import File, read_archive, write_archive
from cla.io.exports import read_configs, select_calibration, upgrade_params
from cla.io.state_dict import StateDictReader, flatten_dict
from cla.jit.decorators import is_cached
from cla.kernels.auto_alpha import UPDATE_INTERVAL, AutoAlpha, adjust_feedback
from cla.kernels.network import Network, run_steps
from cla.kernels.readout import BATCH_ROWS, Readout, list_count_names
from cla.linear.forecaster import LinearPart, run_linear_part
from cla.params import Params
from cla.rows import Rows, Trace, from_forecast_table

# Each decoder's state class and kernel, by its name in a saved model. The vote decoder runs in the
# step loop, and the linear part handles all horizons at once, so neither is listed.
_DECODERS: dict[str, tuple[Any, Any]] = {
    "classifier": (Classifier, run_classifier),
    "regression": (Regression, run_regression),
    "local": (LocalLines, run_local_decoder),
}
_KIND = "saved CLA"


class Predictor:
    """A CLA that reads a series row by row and learns online.

    Results depend only on the parameters, the seed, the calibration and the rows. They do not
    depend on how the rows are split into calls, on saving and loading, or on the machine. An
    instance is not thread-safe.

    Args:
        params: The parameters; by default Table 1 of the double-layer paper, with one layer.
        seed: The seed of all random choices.
        calibration: The series' ranges and fields; by default `input_min` to `input_max`.

    Attributes:
        anomaly_score: The fraction of the last row's active columns that were not predicted. It is
            NaN before the first row, after a missing value, and without temporal memory.
    """

    def __init__(
        self, params: Params | None = None, *, seed: int = 0, calibration: Calibration | None = None
    ) -> None:
        self._params = params = params or Params()
        self._seed = operator.index(seed)
        self._calibration = calibration or Calibration.from_range(
            params.input_min, params.input_max
        )
        self.anomaly_score = math.nan
        self._reader = FieldReader(params, self.calibration)
        self._network = Network(params, self.calibration, self._reader.fields, self.seed)
        self._readout = Readout(params, self._reader.n_signals)
        self._count_names = list_count_names(params)
        self._decoders: dict[str, Any] = {}
        if params.has_linear_part:
            linear = LinearPart(params, self.calibration, self._network.encoder, self._reader.known)
            self._decoders["linear"], self._decode = linear, run_linear_part
        elif params.decoder in _DECODERS:
            decoder_class, self._decode = _DECODERS[params.decoder]
            for column, horizon in enumerate(params.horizons):
                name = f"{params.decoder}_{horizon}" if column else params.decoder
                self._decoders[name] = decoder_class(params, self.calibration, column)
        is_auto = any(layer.feedback.is_adaptive for layer in self._network.layers[:-1])
        self._auto = AutoAlpha(params, self.calibration) if is_auto else None

    @property
    def params(self) -> Params:
        """The model's parameters. They are read-only."""
        return self._params

    @property
    def seed(self) -> int:
        """The model's seed."""
        return self._seed

    @property
    def calibration(self) -> Calibration:
        """The model's calibration."""
        return self._calibration

    @classmethod
    def from_config(cls, path: str | PathLike[str], *, dataset: str | None = None) -> Self:
        """Builds an untrained model from the best config of an export.

        Args:
            path: The file that `cla-sweep export` wrote.
            dataset: The dataset whose calibration to use. Required if the calibrations differ.
        """
        config = read_configs(path)[0]
        if config["model"] != "cla":
            raise ValueError(f"model in {path} is {config['model']!r} but must be 'cla'")
        params = Params(**config["params"])
        return cls(
            params, seed=config["seed"], calibration=select_calibration(config, params, dataset)
        )

    def step(
        self,
        value: float,
        *,
        time: Any = None,
        inputs: Mapping[str, Any] | None = None,
        known: Mapping[str, Any] | None = None,
    ) -> Any:
        """Reads one row and returns the forecast for `horizon` rows later, or one per horizon.

        Args:
            value: The row's value; NaN if it is missing.
            time: Its local time, as a datetime or datetime64. Required by calendar fields.
            inputs: Its other columns by name, for the enabled fields.
            known: For the inputs that are known in advance, also their value at each target.
        """
        readout = self._readout
        readout.signals[0, VALUE] = VALUE_PARSER.parse_value(value)
        if self._reader.needs_context:
            self._reader.read_context(readout.signals[0], time, inputs, known)
        self._process_batch(1)
        return (
            readout.forecasts.item(0) if len(readout.horizons) == 1 else readout.forecasts[0].copy()
        )

    def run(
        self,
        values: ArrayLike,
        *,
        times: ArrayLike | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
        known: Mapping[str, ArrayLike] | None = None,
    ) -> np.ndarray:
        """Reads many rows, as `step` does. Forecast t estimates `values[t + horizon]`."""
        return self.trace(Rows(values, times, inputs or {}, known or {})).forecasts  # type: ignore[arg-type]

    def trace(self, rows: Rows) -> Trace:
        """Reads many rows and returns their forecasts, anomaly scores and counts."""
        signals, readout = self._reader.read_rows(rows), self._readout
        forecasts = np.empty((len(rows), len(readout.horizons)))
        anomaly_scores = np.empty(len(rows))
        counts = np.empty((len(self._count_names), len(rows)), np.int32)
        start = 0
        period = UPDATE_INTERVAL if self._auto else BATCH_ROWS
        while n_rows := min(period - self._network.step % period, len(rows) - start):
            span = slice(start, start + n_rows)
            readout.signals[:n_rows] = signals[span]
            self._process_batch(n_rows)
            forecasts[span] = readout.forecasts[:n_rows]
            anomaly_scores[span] = readout.anomaly_scores[:n_rows]
            counts[:, span] = readout.counts[:n_rows].T
            start += n_rows
        return Trace(
            from_forecast_table(forecasts),
            anomaly_scores if self.params.temporal_memory else None,
            dict(zip(self._count_names, counts, strict=True)),
        )

    def inspect(self, *, synapses: bool = True) -> list[LayerSnapshot]:
        """Returns a copy of each layer's state after the last row, from the bottom up.

        Args:
            synapses: Whether to list the synapses, which takes much longer than listing the cells.
        """
        return [create_snapshot(layer, with_synapses=synapses) for layer in self._network.layers]

    def size(self) -> dict[str, int]:
        """Returns the numbers of `synapses` and `segments` in all temporal memories."""
        segments = [layer.memory.segments for layer in self._network.layers]
        return {
            "synapses": sum(layer_segments.count_synapses() for layer_segments in segments),
            "segments": sum(layer_segments.size for layer_segments in segments),
        }

    def _process_batch(self, n_rows: int) -> None:
        row = 0
        while (row := run_steps(self._network, self._readout, row, n_rows)) < n_rows:
            for layer in self._network.layers:
                layer.grow_storage()
        for decoder in self._decoders.values():
            self._decode(decoder, self._readout)
        if self._auto:
            adjust_feedback(self._auto, self._network, self._readout)
        self.anomaly_score = self._readout.anomaly_scores.item(n_rows - 1)

    def save(self, file: File) -> None:
        """Writes the model's settings and learned state to a path or a binary file, as .npz."""
        settings = {
            "params": self.params.to_flat_dict(),
            "seed": self.seed,
            "calibration": self.calibration.model_dump(mode="json"),
            "anomaly_score": self.anomaly_score,
        }
        state_dict = self._network.get_state_dict()
        if self._decoders:
            state_dict["readout"] = self._readout.get_state_dict_at(self._network.step)
            state_dict |= {
                name: decoder.get_state_dict() for name, decoder in self._decoders.items()
            }
        if self._auto:
            state_dict["auto_alpha"] = self._auto.get_state_dict()
        write_archive(file, _KIND, {"settings": settings}, flatten_dict(state_dict))

    @classmethod
    def load(cls, file: File) -> Self:
        """Reads a saved model, which continues exactly as the original would.

        Raises:
            ValueError: The file is not a saved CLA, is corrupt or modified, or has a newer format.
        """
        with read_archive(file, _KIND) as archive:
            settings, is_format_1 = archive.header["settings"], archive.header["format"] == 1
            params = Params(**upgrade_params("cla", settings["params"], archive.header["format"]))
            calibration = Calibration.model_validate(settings["calibration"])
            model = cls(params, seed=settings["seed"], calibration=calibration)
            model.anomaly_score = float(settings["anomaly_score"])
            arrays = (
                format_1.read_cla(archive, params.max_horizon) if is_format_1 else archive.arrays
            )
            model._network.load_state_dict(saved := StateDictReader(arrays))
            if model._decoders:
                step = model._network.step
                model._readout.load_state_dict_at(saved["readout"], step, params.n_decoded_cells)
            for name, decoder in model._decoders.items():
                decoder.load_state_dict(saved[name])
            if model._auto:
                model._auto.load_state_dict(saved["auto_alpha"])
        return model


def compile_kernels() -> None:
    """Compiles or loads the step loop and the classifier. Other decoders compile on first use."""
    Predictor().step(0.5)


def kernels_are_cached() -> bool:
    """Returns whether the step loop can run without compiling."""
    return is_cached(run_steps)
