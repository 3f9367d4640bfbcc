"""NuPIC at Table 1's sizes, for benchmarks.kernel. It runs on Python 2.7.

    python nupic_peer.py VALUES.npy FORECASTS.npy SEED

It prints the CPU seconds of the step loop. NuPIC gets its fastest setting: the C++ pooler and
memory, 21 adjacent synapses a column, pooler learning off, and each bucket's code made beforehand.
The classifier is the Python one, since the C++ one's softmax is faulty.
"""

import sys
import time

import numpy as np
from nupic.algorithms.sdr_classifier import SDRClassifier
from nupic.bindings.algorithms import SpatialPooler, TemporalMemory

N_BITS, CHUNK, N_COLUMNS = 421, 21, 2048
N_BUCKETS = N_BITS - CHUNK + 1
LOW, HIGH = -0.01, 1.01


def encode_bucket(bucket):
    bits = np.zeros(N_BITS, np.uint32)
    bits[bucket : bucket + CHUNK] = 1
    return bits


def build_pooler(seed):
    pooler = SpatialPooler(
        inputDimensions=[N_BITS],
        columnDimensions=[N_COLUMNS],
        globalInhibition=True,
        numActiveColumnsPerInhArea=40,
        stimulusThreshold=1,
        synPermConnected=0.1,
        boostStrength=0.0,
        seed=seed,
    )
    for column in range(N_COLUMNS):
        window = encode_bucket(column * N_BUCKETS // N_COLUMNS)
        pooler.setPotential(column, window)
        pooler.setPermanence(column, (0.2 * window).astype(np.float32))
    return pooler


def build_memory(seed):
    return TemporalMemory(
        columnDimensions=[N_COLUMNS],
        cellsPerColumn=4,
        activationThreshold=16,
        initialPermanence=0.21,
        connectedPermanence=0.5,
        minThreshold=10,
        maxNewSynapseCount=20,
        permanenceIncrement=0.1,
        permanenceDecrement=0.1,
        predictedSegmentDecrement=0.0,
        maxSegmentsPerCell=128,
        maxSynapsesPerSegment=32,
        seed=seed,
    )


def main(values_path, forecasts_path, seed):
    values = np.load(values_path).tolist()
    # NuPIC takes a seed of 0 to mean the clock.
    pooler, memory = build_pooler(int(seed) + 1), build_memory(int(seed) + 1)
    classifier = SDRClassifier(steps=[1], alpha=0.1, actValueAlpha=0.3)
    codes = [encode_bucket(bucket) for bucket in range(N_BUCKETS)]
    columns = np.zeros(N_COLUMNS, np.uint32)
    forecasts = []
    started = time.clock()
    for step, value in enumerate(values):
        bucket = int((value - LOW) / (HIGH - LOW) * (N_BUCKETS - 1) + 0.5)
        pooler.compute(codes[bucket], False, columns)
        memory.compute(columns.nonzero()[0].astype(np.uint32), True)
        cells, truth = memory.getActiveCells(), {"bucketIdx": bucket, "actValue": value}
        result = classifier.compute(step, cells, truth, learn=True, infer=True)
        forecasts.append(result["actualValues"][result[1].argmax()])
    print(time.clock() - started)
    np.save(forecasts_path, np.array(forecasts, float))


if __name__ == "__main__":
    main(*sys.argv[1:])
