"""The SDR classifier: a softmax over the value's buckets, with a weight per cell and bucket.

Errors below `classifier_tolerance` change no weight, so a cell's weights stay zero outside a narrow
band of buckets, and only that band is read.
"""

import math
from typing import Any

import numpy as np

from cla.calibration import Calibration
from cla.fields import VALUE
from cla.io.state_dict import StateDictReader, pack_sets
from cla.jit.bits import find_lowest_bit
from cla.jit.decorators import entry_point, inline_kernel, kernel
from cla.jit.simd import (
    Vector,
    broadcast,
    load,
    reduce_add,
    reduce_max,
    store,
    to_float32,
    to_int32,
    where,
)
from cla.jit.state import Float32s, Float64s, Int32s, State, sparse_zeros, zeros
from cla.kernels.arithmetic import approximate_exp
from cla.kernels.encoder import find_bucket
from cla.kernels.readout import Readout, get_cell_history, set_forecast
from cla.params import Params

TILE = 16
# Odds round to zero at this exponent, and lower ones would produce slow subnormal numbers.
_MIN_EXPONENT = -30.0


class Classifier(State):
    """The weights, in tiles of 16 buckets, and the latest softmax.

    Attributes:
        column: The column of `Readout.forecasts` that it writes.
        low: The value of the first bucket.
        span: The distance from `low` to the value of the last bucket.
        weights: [(tile * n_cells + cell) * TILE + bucket % TILE].
        first_tiles: [cell], the first tile of its band of weights.
        stop_tiles: [cell], the exclusive end of that band.
        bucket_values: [bucket], the running mean of the values in it, or NaN.
        logits: [bucket], padded to whole tiles; the latest sums of weights.
        top_logit: The largest logit.
        has_logits: Whether `logits` are those of the previous step. False after loading.
        odds: [bucket], scratch space. Integers, so that their sum is independent of the order.
    """

    column: int
    low: float
    span: float
    n_buckets: int
    n_cells: int
    rate: float
    tolerance: float
    value_rate: float
    weights: Float32s
    first_tiles: Int32s
    stop_tiles: Int32s
    bucket_values: Float64s
    logits: Float32s
    top_logit: float
    has_logits: bool
    odds: Int32s

    def __init__(self, params: Params, calibration: Calibration, column: int) -> None:
        self.column = column
        self.low, self.span = calibration.low, calibration.high - calibration.low
        self.n_buckets = params.resolutions["value"]
        self.n_cells = n_cells = params.n_decoded_cells
        self.rate = params.classifier_rate
        self.tolerance = params.classifier_tolerance
        self.value_rate = params.bucket_value_rate
        n_tiles = -(-self.n_buckets // TILE)
        self.weights = sparse_zeros((n_tiles * n_cells * TILE,), np.float32)
        self.first_tiles = np.full(n_cells, n_tiles, np.int32)
        self.stop_tiles = zeros(n_cells, np.int32)
        self.bucket_values = np.full(self.n_buckets, np.nan)
        self.logits = zeros(n_tiles * TILE, np.float32)
        self.odds = zeros(n_tiles * TILE, np.int32)

    def get_state_dict(self) -> dict[str, Any]:
        """Returns the nonzero weights, by cell and bucket."""
        tiles = np.arange(len(self.logits) // TILE)
        in_band = (self.first_tiles[:, None] <= tiles) & (tiles < self.stop_tiles[:, None])
        cells, tiles = np.nonzero(in_band)
        weights = self.weights.reshape(-1, TILE)[tiles * self.n_cells + cells]
        rows, lanes = np.nonzero(weights)
        sizes = np.bincount(cells[rows], minlength=self.n_cells)
        return {
            "bucket_values": self.bucket_values,
            "buckets": pack_sets(sizes, tiles[rows] * TILE + lanes),
            "weights": weights[rows, lanes],
        }

    def load_state_dict(self, saved: StateDictReader) -> None:
        self.bucket_values[:] = saved.read_floats("bucket_values", (self.n_buckets,))
        cells, _, buckets = saved.read_sets("buckets", self.n_cells, self.n_buckets, self.n_buckets)
        tiles, lanes = np.divmod(buckets, TILE)
        indices = (tiles * self.n_cells + cells) * TILE + lanes
        self.weights[indices] = saved.read_floats("weights", cells.shape)
        np.minimum.at(self.first_tiles, cells, tiles.astype(np.int32))
        np.maximum.at(self.stop_tiles, cells, tiles.astype(np.int32) + 1)


@entry_point
def run_classifier(classifier: Classifier, readout: Readout) -> None:
    """For each row, learns from the forecast that targeted it, and then forecasts."""
    for row in range(readout.n_rows):
        shift = readout.shifts[row]
        value = readout.signals[row, VALUE] - shift
        if not math.isnan(value):
            forecast = _classify_row(classifier, readout, readout.first_step + row, value)
            set_forecast(readout, row, classifier.column, forecast + shift)


@inline_kernel
def _classify_row(classifier: Classifier, readout: Readout, step: int, value: float) -> float:
    """Learns `value` as the target of the cells of `horizon` steps ago, then forecasts.

    Returns:
        The running mean of the most probable bucket (the lowest on ties), or NaN if no logit is
        positive.
    """
    bucket, _ = find_bucket(value, classifier.low, classifier.span, classifier.n_buckets)
    mean = classifier.bucket_values[bucket]
    mean = value if math.isnan(mean) else mean + classifier.value_rate * (value - mean)
    classifier.bucket_values[bucket] = mean
    horizon = readout.horizons[classifier.column]
    origin_cells = get_cell_history(readout, step - horizon)
    if len(origin_cells):
        # At horizon 1 the previous forecast's logits are still valid: no weight has changed.
        if horizon > 1 or not classifier.has_logits:
            _sum_weights(classifier, origin_cells)
        _update_weights(classifier, origin_cells, bucket)
    _sum_weights(classifier, get_cell_history(readout, step))
    classifier.has_logits = True
    if classifier.top_logit > 0:
        for start in range(0, len(classifier.logits), TILE):
            best = load(classifier.logits, start, TILE) == classifier.top_logit
            if best:
                return classifier.bucket_values[start + find_lowest_bit(best)]
    return math.nan


@inline_kernel
def _mask_valid_buckets(classifier: Classifier, start: int) -> int:
    """Returns the mask of a tile's buckets that are not padding."""
    return (1 << min(classifier.n_buckets - start, TILE)) - 1


@kernel
def _sum_weights(classifier: Classifier, cells: np.ndarray) -> None:
    """Sets the logits to the sums of the weights of `cells`, added in the order of `cells`."""
    n_tiles = len(classifier.logits) // TILE
    first, stop = np.int32(n_tiles), np.int32(0)
    for cell in cells:
        first = min(first, classifier.first_tiles[cell])
        stop = max(stop, classifier.stop_tiles[cell])
    top = broadcast(np.float32(-np.inf), TILE)
    for tile in range(n_tiles):
        sums = broadcast(np.float32(0), TILE)
        if first <= tile < stop:
            base = tile * classifier.n_cells
            for cell in cells:
                sums += load(classifier.weights, (base + cell) * TILE, TILE)
        store(classifier.logits, tile * TILE, sums)
        top = where(_mask_valid_buckets(classifier, tile * TILE), max(top, sums), top)
    classifier.top_logit = reduce_max(top)


@inline_kernel
def _to_odds(classifier: Classifier, logits: Vector) -> Vector:
    exponents = min(max(logits - classifier.top_logit, _MIN_EXPONENT), 0)
    return to_int32(approximate_exp(exponents) * (2**30 // classifier.n_buckets))


@inline_kernel
def _update_weights(classifier: Classifier, cells: np.ndarray, bucket: int) -> None:
    """Adds the rate times the softmax error, for target `bucket`, to the weights of `cells`."""
    odds_at_zero = _to_odds(classifier, broadcast(np.float32(0), TILE))
    sums = broadcast(np.int32(0), TILE)
    for start in range(0, len(classifier.logits), TILE):
        logits, odds = load(classifier.logits, start, TILE), odds_at_zero
        if logits != 0:
            odds = _to_odds(classifier, logits)
        odds = where(_mask_valid_buckets(classifier, start), odds, 0)
        store(classifier.odds, start, odds)
        sums += odds
    scale = -1 / reduce_add(sums)
    for tile in range(len(classifier.logits) // TILE):
        errors = to_float32(load(classifier.odds, tile * TILE, TILE)) * scale
        if tile == bucket // TILE:
            errors = where(1 << (bucket % TILE), errors + 1, errors)
        above_tolerance = (errors > classifier.tolerance) | (errors < -classifier.tolerance)
        if above_tolerance:
            changes = where(above_tolerance, errors * classifier.rate, 0)
            base = tile * classifier.n_cells
            for cell in cells:
                start = (base + cell) * TILE
                store(classifier.weights, start, load(classifier.weights, start, TILE) + changes)
                classifier.first_tiles[cell] = min(classifier.first_tiles[cell], tile)
                classifier.stop_tiles[cell] = max(classifier.stop_tiles[cell], tile + 1)
