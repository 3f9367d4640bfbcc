"""Measures the synapse operations that a run requires, and its CPU time.

Work is counted in synapses a step: those that leave the on-bits and the active cells, which must be
counted, and those of the active columns and the predicting segments, which may learn. Synapses that
are created or removed are left out.
"""

import time
from typing import NamedTuple

import numpy as np

import cla
from cla.kernels.activity import Activity
from cla.kernels.synapses import SLOTS, Synapses

N_SAMPLES = 97  # A prime, so that samples do not lock to one phase of a cycle.


class Work(NamedTuple):
    microseconds: float
    n_synapses: float


def count_synapses(synapses: Synapses, activity: Activity, segments: np.ndarray) -> int:
    """Counts the synapses that leave active inputs, and those on `segments`."""
    if not synapses.no_input:
        return 0
    total = np.count_nonzero(synapses.inputs.reshape(-1, SLOTS)[segments] != synapses.no_input)
    for source in activity.members[: activity.size]:
        masks = synapses.index.masks[synapses.index.starts[source] :][
            : synapses.index.lengths[source]
        ]
        total += np.bitwise_count(masks.view(np.uint64)).sum(dtype=int)
    return int(total)


def count_step_synapses(model: cla.Predictor) -> int:
    network = model._network
    total, inputs = 0, network.encoder.on_bits
    for layer in network.layers:
        pooler, memory = layer.pooler, layer.memory
        total += count_synapses(pooler.synapses, inputs, pooler.active[: pooler.n_active])
        predicting = memory.predicting[: memory.n_predicting]
        total += count_synapses(memory.segments.synapses, memory.active, predicting)
        inputs = memory.active
    return total


def measure_work(model: cla.Predictor, rows: cla.Rows) -> Work:
    """Runs a model, and returns a step's mean CPU time and its work at evenly spaced steps."""
    seconds, samples = 0.0, []
    for indices in np.array_split(np.arange(len(rows)), N_SAMPLES):
        started = time.process_time()
        model.trace(rows[indices[0] : indices[-1] + 1])
        seconds += time.process_time() - started
        samples.append(count_step_synapses(model))
    return Work(seconds * 1e6 / len(rows), float(np.mean(samples)))
