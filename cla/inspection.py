"""A layer's state as plain arrays, for plots and analysis."""

from typing import NamedTuple

import numpy as np

from cla.kernels.layer import Layer
from cla.kernels.synapses import FULL_PERMANENCE, SLOTS, Synapses


class SynapseList(NamedTuple):
    """Synapses, sorted by owner and then by source.

    Attributes:
        owners: int[synapse], the segment or column that the synapse belongs to.
        sources: int[synapse], the presynaptic cell or input bit.
        permanences: float[synapse], from 0 to 1.
    """

    owners: np.ndarray
    sources: np.ndarray
    permanences: np.ndarray


class LayerSnapshot(NamedTuple):
    """A layer's state. Cell i of column c is `c * cells_per_column + i`; sets are ascending.

    Attributes:
        predictive_cells: The cells predicted for the next row, including by feedback.
        fed_back_cells: The cells that the layer above predicts.
        alpha: The current alpha of that feedback; 1 means no feedback.
        segments: int[segment], the cell that owns the segment.
        synapses: The segments' synapses, whose sources are this layer's cells.
        column_synapses: The columns' synapses, from input bits or cells of the layer below.
    """

    cells_per_column: int
    active_columns: np.ndarray
    active_cells: np.ndarray
    predictive_cells: np.ndarray
    fed_back_cells: np.ndarray
    alpha: float
    segments: np.ndarray
    synapses: SynapseList | None
    column_synapses: SynapseList | None


def create_snapshot(layer: Layer, *, with_synapses: bool) -> LayerSnapshot:
    """Copies a layer's state."""
    pooler, memory, depth = layer.pooler, layer.memory, layer.memory.cells_per_column
    active = memory.active.members[: memory.active.size].astype(np.int64)
    has_memory = len(memory.predictive_cells) > 0
    columns = np.flatnonzero(memory.predictive_cells)
    indices, offsets = np.nonzero(memory.predictive_cells[columns, None] >> np.arange(depth) & 1)
    segments, n_columns = memory.segments.storage_indices[: memory.segments.size], pooler.n_columns
    return LayerSnapshot(
        cells_per_column=depth,
        active_columns=(
            np.unique(active // depth)
            if has_memory
            else pooler.active[: pooler.n_active].astype(np.int64)
        ),
        active_cells=active,
        predictive_cells=columns[indices] * depth + offsets,
        fed_back_cells=np.flatnonzero(memory.is_fed_back.view(bool)),
        alpha=min(layer.feedback.threshold / memory.n_ar, 1.0),
        segments=memory.segments.cells[segments].astype(np.int64),
        synapses=_list_synapses(memory.segments.synapses, segments) if with_synapses else None,
        column_synapses=_list_synapses(pooler.synapses, np.arange(n_columns))
        if with_synapses
        else None,
    )


def _list_synapses(synapses: Synapses, segments: np.ndarray) -> SynapseList:
    slots = synapses.list_slots(segments)
    numbers = np.zeros(len(synapses.index.counts), np.int64)
    numbers[segments] = np.arange(len(segments))
    return SynapseList(
        numbers[slots // SLOTS],
        synapses.inputs[slots].astype(np.int64),
        synapses.permanences[slots] / FULL_PERMANENCE,
    )
