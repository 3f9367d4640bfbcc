"""The chunk encoder: each input field's value becomes a run of adjacent on-bits."""

import math
from collections.abc import Sequence

import numpy as np

from cla.calibration import Calibration
from cla.fields import CHANGE, ROW, VALUE, Field
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Int64s, State, zeros
from cla.kernels.activity import Activity, add_member, clear_members
from cla.kernels.arithmetic import median_of_three
from cla.params import Params


class Encoder(State):
    """The input fields, whose bit strings are concatenated. `Field` documents the per-field arrays.

    Attributes:
        first_bits: [field + 1], the index of each field's first bit.
        on_bits: The current row's on-bits, grouped by field.
        first_on_bits: [field + 1], the index of each field's first entry in `on_bits`.
        last_value: The latest non-missing value, or NaN.
        middle: The midpoint of the value's calibrated range.
        shift: The offset by which that range has drifted to follow the series.
    """

    _saved_fields = ("last_value", "shift")

    signals: Int64s
    lows: Float64s
    spans: Float64s
    n_buckets: Int64s
    strides: Int64s
    is_periodic: Int64s
    chunk_length: int
    first_bits: Int64s
    on_bits: Activity
    first_on_bits: Int64s
    last_value: float
    drift_rate: float
    middle: float
    shift: float

    def __init__(self, params: Params, calibration: Calibration, fields: Sequence[Field]) -> None:
        self.signals = np.array([field.signal for field in fields], np.int64)
        self.lows = np.array([field.low for field in fields], np.float64)
        self.spans = np.array([field.span for field in fields], np.float64)
        self.n_buckets = np.array([field.n_buckets for field in fields], np.int64)
        self.strides = np.array([field.stride for field in fields], np.int64)
        self.is_periodic = np.array([field.is_periodic for field in fields], np.int64)
        self.chunk_length = chunk_length = params.chunk_length
        self.first_bits = np.cumsum([0, *(field.count_bits(chunk_length) for field in fields)])
        self.on_bits = Activity(int(self.first_bits[-1]))
        self.first_on_bits = zeros(len(fields) + 1, np.int64)
        self.last_value = math.nan
        self.drift_rate = params.drift_rate
        self.middle = (calibration.low + calibration.high) / 2


@inline_kernel
def find_bucket(value: float, low: float, span: float, n_buckets: int) -> tuple[int, bool]:
    """Returns the bucket nearest to `value`, and whether `value` was clipped to the range."""
    fraction = (value - low) / span
    return int(min(max(fraction, 0.0), 1.0) * (n_buckets - 1) + 0.5), fraction < 0 or fraction > 1


@inline_kernel
def derive_signals(encoder: Encoder, signals: np.ndarray, step: int) -> None:
    """Sets the `CHANGE` and `ROW` signals, and updates the encoder's `shift` and `last_value`."""
    signals[CHANGE] = signals[VALUE] - encoder.last_value
    signals[ROW] = step
    if encoder.drift_rate and not math.isnan(signals[CHANGE]):
        # The median prevents a single spike from shifting the range.
        centre = encoder.middle + encoder.shift
        offset = median_of_three(centre, encoder.last_value, signals[VALUE]) - centre
        encoder.shift += encoder.drift_rate * offset
    if not math.isnan(signals[VALUE]):
        encoder.last_value = signals[VALUE]


@kernel
def encode_row(encoder: Encoder, signals: np.ndarray) -> bool:
    """Sets `encoder.on_bits` for a row, and returns whether any field was clipped.

    A field whose value is missing has no on-bits.
    """
    clear_members(encoder.on_bits)
    is_any_clipped = False
    for field in range(len(encoder.signals)):
        value = signals[encoder.signals[field]]
        if encoder.signals[field] == VALUE:
            value -= encoder.shift
        if not math.isnan(value):
            low, span, n_buckets = (
                encoder.lows[field],
                encoder.spans[field],
                encoder.n_buckets[field],
            )
            if encoder.is_periodic[field]:
                bucket = int((value - low) % span / span * n_buckets + 0.5) % n_buckets
            else:
                bucket, is_clipped = find_bucket(value, low, span, n_buckets)
                is_any_clipped |= is_clipped
            first, stop = encoder.first_bits[field], encoder.first_bits[field + 1]
            start = first + bucket * encoder.strides[field]
            for bit in range(start, start + encoder.chunk_length):
                add_member(encoder.on_bits, bit if bit < stop else bit - stop + first)
        encoder.first_on_bits[field + 1] = encoder.on_bits.size
    return is_any_clipped
