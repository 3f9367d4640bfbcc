"""The regression decoder with its linear part: a shared forecast plus the cells' correction."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cla.calibration import Calibration
from cla.fields import VALUE
from cla.io.state_dict import StateDictReader
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import Float64s, State
from cla.kernels.encoder import Encoder
from cla.kernels.readout import Readout, get_cell_history, set_forecast
from cla.linear.bands import Band, forecast_band, learn_band
from cla.linear.terms import Terms, compute_terms
from cla.params import Params

# The root transform is nearly linear below this fraction of the range's largest magnitude.
_ROOT_UNIT_RATIO = 0.025
# Far beyond any real series, and low enough that sums of squares stay finite.
_MAX_POSITION = 1e30


class LinearPart(State):
    """The linear part's state. It works on positions: root-transformed values scaled to [0, 1].

    Attributes:
        unit: The magnitude above which the root transform becomes nonlinear.
        low: The transformed lower bound of the calibrated range.
        span: The transformed length of that range.
        has_been_negative: Whether any value was negative. Until then, forecasts are at least 0.
        bands: From the first horizon to the last.
        positions: A ring buffer by step, as long as the widest band. NaN is a missing value.
        changes: [column], scratch space.
    """

    _saved_fields = ("has_been_negative", "terms")

    n_roots: int
    unit: float
    low: float
    span: float
    has_been_negative: bool
    encoder: Encoder
    terms: Terms
    bands: tuple[Band, ...]
    positions: Float64s
    changes: Float64s

    def __init__(
        self, params: Params, calibration: Calibration, encoder: Encoder, known: Mapping[str, int]
    ) -> None:
        self.encoder = encoder
        self.n_roots = params.linear_roots
        self.unit = _ROOT_UNIT_RATIO * max(abs(calibration.low), abs(calibration.high))
        low, high = (
            _apply_roots.py_func(end, self.unit, self.n_roots)  # type: ignore[attr-defined]
            for end in (calibration.low, calibration.high)
        )
        self.low, self.span = low, high - low or 1.0
        self.terms = Terms(params, calibration, known)
        self.bands = tuple(Band(params, self.terms, columns) for columns in params.bands)
        widths = (params.horizons[band[-1]] - params.horizons[band[0]] for band in params.bands)
        self.positions = np.full(max(widths) + 1, np.nan)
        self.changes = np.zeros(len(params.horizons))

    def get_state_dict(self) -> dict[str, Any]:
        other_bands = {f"band_{band.first}": band.get_state_dict() for band in self.bands[1:]}
        ring = {"positions": self.positions} if len(self.positions) > 1 else {}
        return super().get_state_dict() | self.bands[0].get_state_dict() | other_bands | ring

    def load_state_dict(self, saved: StateDictReader) -> None:
        super().load_state_dict(saved)
        for band in self.bands:
            band.load_state_dict(saved[f"band_{band.first}"] if band.first else saved)
        if len(self.positions) > 1:
            self.positions = saved.read_like("positions", self.positions)


@entry_point
def run_linear_part(linear: LinearPart, readout: Readout) -> None:
    """For each row, learns from the forecasts that targeted it, and then forecasts."""
    for row in range(readout.n_rows):
        step, value = readout.first_step + row, readout.signals[row, VALUE]
        position = math.nan
        if not math.isnan(value):
            linear.has_been_negative |= value < 0
            position = (_apply_roots(value, linear.unit, linear.n_roots) - linear.low) / linear.span
            position = min(max(position, -_MAX_POSITION), _MAX_POSITION)
        linear.positions[step % len(linear.positions)] = position
        for index in range(len(linear.bands)):
            learn_band(linear.bands[index], linear.terms, readout, step, linear.positions)
        if not math.isnan(value):
            compute_terms(linear.terms, linear.encoder, step, position, readout.signals[row])
            _forecast_row(linear, readout, row)


@inline_kernel
def _forecast_row(linear: LinearPart, readout: Readout, row: int) -> None:
    step, terms = readout.first_step + row, linear.terms
    for index in range(len(linear.bands)):
        forecast_band(
            linear.bands[index], terms, get_cell_history(readout, step), step, linear.changes
        )
    for column, change in enumerate(linear.changes):
        transformed = linear.low + linear.span * (terms.anchor + change)
        forecast = _invert_roots(transformed, linear.unit, linear.n_roots)
        if math.isfinite(forecast):
            forecast = forecast if linear.has_been_negative else max(forecast, 0.0)
            set_forecast(readout, row, column, forecast)


@inline_kernel
def _apply_roots(value: float, unit: float, n_roots: int) -> float:
    """Compresses large values like a logarithm. Unlike log, sqrt is the same on every machine."""
    if not n_roots:
        return value
    magnitude = 1 + abs(value) / unit
    for _ in range(n_roots):
        magnitude = math.sqrt(magnitude)
    return math.copysign(magnitude - 1, value)


@inline_kernel
def _invert_roots(transformed: float, unit: float, n_roots: int) -> float:
    if not n_roots:
        return transformed
    magnitude = 1 + abs(transformed)
    for _ in range(n_roots):
        magnitude *= magnitude
    return math.copysign((magnitude - 1) * unit, transformed)
