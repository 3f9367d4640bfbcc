"""The stack of layers, and the step loop that computes each row's cells."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

from cla.calibration import Calibration
from cla.fields import VALUE, Field
from cla.io.state_dict import StateDictReader
from cla.jit.decorators import entry_point, inline_kernel
from cla.jit.state import State
from cla.kernels.activity import Activity, add_member, clear_members
from cla.kernels.arithmetic import derive_stream
from cla.kernels.encoder import Encoder, derive_signals, encode_row
from cla.kernels.feedback import apply_feedback, update_feedback_hit_counts
from cla.kernels.index import MAX_SLACK
from cla.kernels.layer import Layer, needs_resize, pool_cells
from cla.kernels.learning import count_transitions, learn_transition
from cla.kernels.memory import list_predictive_cells, predict_cells, reset_context
from cla.kernels.pooler import deactivate_columns
from cla.kernels.readout import (
    BURSTS,
    CASE_1,
    CASE_2,
    CASE_3,
    CLIPS,
    FALLBACKS,
    FED_BACK,
    Readout,
    get_layer_counts,
    set_forecast,
    store_cell_history,
)
from cla.kernels.vote import Vote, forecast_by_vote
from cla.kernels.wiring import Wiring, pool_fields, wire_columns
from cla.params import Params

# Each layer has two random streams.
_WIRING_STREAM, _LEARNING_STREAM = range(2)


class Network(State):
    """A CLA without its decoder. One compilation serves all parameter values.

    Attributes:
        stream: The root from which all random streams are derived.
        step: The number of rows read.
        layers: From the bottom up.
        cells: Scratch space: the predictive cells, or the active columns if there is no memory.
    """

    stream: int
    step: int
    has_memory: bool
    reads_predictive_cells: bool
    falls_back_on_middle: bool
    is_decoded_by_vote: bool
    encoder: Encoder
    wiring: Wiring
    layers: tuple[Layer, ...]
    cells: Activity
    vote: Vote

    def __init__(
        self, params: Params, calibration: Calibration, fields: Sequence[Field], seed: int
    ) -> None:
        self.stream = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8], signed=True)
        self.has_memory = params.temporal_memory
        self.reads_predictive_cells = params.reads_predictive_cells
        self.falls_back_on_middle = params.empty_forecast == "middle" and not params.has_linear_part
        self.is_decoded_by_vote = params.decoder == "vote"
        self.encoder = Encoder(params, calibration, fields)
        self.wiring = Wiring(params)
        layers, n_inputs = [], int(self.encoder.first_bits[-1])
        for layer_params, start in params.layers():
            layers.append(Layer(layer_params, n_inputs, start))
            n_inputs = layer_params.n_columns * layer_params.cells_per_column
        layers[0].pooler.synapses.index.reserve_entries(
            MAX_SLACK * params.n_columns * params.n_column_synapses
        )
        self.layers = tuple(layers)
        self.cells = Activity(params.n_decoded_cells)
        self.vote = Vote(params, calibration, self.encoder.first_bits)

    def get_state_dict(self) -> dict[str, Any]:
        return {"step": self.step} | {
            name: stage.get_state_dict() for name, stage in self._get_stages().items()
        }

    def load_state_dict(self, saved: StateDictReader) -> None:
        self.step = saved.read_integers("step", ())
        if self.step:  # The first step wires the columns, so there is no state before it.
            for name, stage in self._get_stages().items():
                stage.load_state_dict(saved[name])
            recompute_predictions(self)

    def _get_stages(self) -> dict[str, State]:
        """Returns the stages that have run, keyed by their names in a saved model."""
        stages: dict[str, State] = {"encoder": self.encoder}
        for number, layer in enumerate(self.layers, 1):
            if self.step > layer.start:
                stages[f"layer_{number}.pooler"] = layer.pooler
                if self.has_memory:
                    stages[f"layer_{number}.memory"] = layer.memory
                if layer.feedback.is_adaptive:
                    stages[f"layer_{number}.feedback"] = layer.feedback
        return stages


@entry_point
def recompute_predictions(network: Network) -> None:
    """Recomputes predictions and feedback from the synapses and active cells, between steps."""
    for level in range(len(network.layers)):
        predict_cells(network.layers[level].memory)
    _feed_back_downwards(network, network.step - 1)


@entry_point
def run_steps(network: Network, readout: Readout, first: int, stop: int) -> int:
    """Processes rows [first, stop) of a batch, and returns the first unprocessed row.

    It returns early, between steps, if a capacity could be exceeded. The caller then calls
    `grow_storage` on each layer and resumes from that row.
    """
    readout.first_step, readout.n_rows = network.step - first, stop
    for row in range(first, stop):
        is_resize_needed = False
        for level in range(len(network.layers)):
            is_resize_needed |= needs_resize(network.layers[level], level > 0)
        if is_resize_needed:
            return row
        if network.step == 0:
            stream = derive_stream(network.stream, _WIRING_STREAM)
            wire_columns(network.wiring, network.layers[0].pooler, network.encoder, stream)
        _run_step(network, readout, row)
        _write_readout(network, readout, row)
        network.step += 1
    return stop


@inline_kernel
def _run_step(network: Network, readout: Readout, row: int) -> None:
    pooler = network.layers[0].pooler
    signals, counts = readout.signals[row], readout.counts[row]
    for count in range(len(counts)):
        counts[count] = 0
    readout.anomaly_scores[row] = math.nan
    derive_signals(network.encoder, signals, network.step)
    if math.isnan(signals[VALUE]):
        deactivate_columns(pooler)
        for level in range(len(network.layers)):
            reset_context(network.layers[level].memory)
    else:
        counts[CLIPS] = encode_row(network.encoder, signals)
        pool_fields(network.wiring, pooler, network.encoder)
        if network.has_memory:
            _learn_upwards(network, readout, row)
            n_bursts = get_layer_counts(readout, row, 0)[BURSTS]
            readout.anomaly_scores[row] = n_bursts / max(pooler.n_active, 1)
    _feed_back_downwards(network, network.step)
    for level in range(len(network.layers) - 1):
        get_layer_counts(readout, row, level)[FED_BACK] = network.layers[level].feedback.n_fed_back


@inline_kernel
def _learn_upwards(network: Network, readout: Readout, row: int) -> None:
    for level in range(len(network.layers)):
        layer = network.layers[level]
        if network.step < layer.start:
            return
        if level:
            below = network.layers[level - 1].memory
            pool_cells(layer, below.active, _get_stream(network, level, _WIRING_STREAM))
        counts = get_layer_counts(readout, row, level)
        transitions = count_transitions(layer.memory, layer.pooler)
        counts[CASE_1], counts[CASE_2], counts[CASE_3], counts[BURSTS] = transitions
        if layer.feedback.is_adaptive:
            update_feedback_hit_counts(layer.feedback, layer.pooler)
        stream = _get_stream(network, level, _LEARNING_STREAM)
        learn_transition(layer.memory, layer.pooler, stream, network.step)
        predict_cells(layer.memory)


@inline_kernel
def _feed_back_downwards(network: Network, step: int) -> None:
    for level in range(len(network.layers) - 1, 0, -1):
        above, below = network.layers[level], network.layers[level - 1]
        if step >= above.start:
            apply_feedback(below.feedback, below.memory, above.pooler, above.memory)


@inline_kernel
def _get_stream(network: Network, level: int, purpose: int) -> int:
    return derive_stream(derive_stream(network.stream, 2 * level + purpose), network.step)


@inline_kernel
def _write_readout(network: Network, readout: Readout, row: int) -> None:
    """Writes the fallback forecast, then runs the vote or stores the cells for the decoder."""
    encoder, first = network.encoder, network.layers[0]
    readout.shifts[row], readout.counts[row, FALLBACKS] = encoder.shift, 1
    fallback = encoder.last_value
    if network.falls_back_on_middle and not math.isnan(readout.signals[row, VALUE]):
        fallback = encoder.middle + encoder.shift
    for column in range(len(readout.horizons)):
        readout.forecasts[row, column] = fallback
    cells = network.cells
    if network.reads_predictive_cells:
        list_predictive_cells(first.memory, cells)
    elif network.has_memory:
        cells = first.memory.active
    else:
        clear_members(cells)
        for position in range(first.pooler.n_active):
            add_member(cells, first.pooler.active[position])
    if network.is_decoded_by_vote:
        for column in range(len(readout.horizons)):
            forecast = forecast_by_vote(network.vote, column, first.pooler, first.memory, cells)
            set_forecast(readout, row, column, forecast + encoder.shift)
    else:
        store_cell_history(readout, network.step, cells)
