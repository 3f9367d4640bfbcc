"""The LSTM's compiled scan against Keras' own loop, and a worker's memory over 30 trials.

Usage: python -m benchmarks.lstm
"""

import itertools
import random
import time
from collections.abc import Iterator

import numpy as np
import psutil

import cla
from benchmarks.table import print_table
from sweeps.models import MODELS
from sweeps.models.lstm.forecaster import LSTM
from sweeps.models.lstm.network import Shape, build_model
from sweeps.models.lstm.params import LSTMParams

UNIT_RANGE = cla.Calibration.from_range(-1, 1)
"""Scales nothing, so that the loop needs no scaling of its own."""


def run_keras_loop(params: LSTMParams, values: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Forecasts by `train_on_batch` at a constant rate; also gives a step's CPU seconds."""
    model = build_model(Shape(1, params.units, params.window, params.optimizer), seed)
    padded = np.concatenate([np.zeros(params.window - 1), values]).astype(np.float32)
    windows = [padded[None, t : t + params.window, None] for t in range(len(values))]
    forecasts, cpu_times = [], []
    model.optimizer.learning_rate = params.learning_rate
    for t, value in enumerate(values):
        if t >= params.horizon:
            model.train_on_batch(windows[t - params.horizon], np.float32([[value]]))
        forecasts.append(model.predict_on_batch(windows[t])[0, 0])
        cpu_times.append(time.process_time())
    return np.array(forecasts), float(np.median(np.diff(cpu_times)))


def measure_scan_seconds(params: LSTMParams, values: np.ndarray) -> float:
    """Returns the CPU seconds of a step, excluding compilation."""
    model = LSTM(params, seed=0, calibration=UNIT_RANGE)
    model.trace(cla.Rows(values[:1]))
    started = time.process_time()
    model.trace(cla.Rows(values))
    return (time.process_time() - started) / len(values)


def measure_speed(values: np.ndarray) -> Iterator[list[str]]:
    """Yields each optimizer's cost in the loop and in the scan."""
    for optimizer in ("adam", "rmsprop", "sgd"):
        params = LSTMParams(units=32, window=10, optimizer=optimizer, learning_rate_half_life=0)
        loop, scan = (
            run_keras_loop(params, values[:500], seed=0)[1],
            measure_scan_seconds(params, values),
        )
        yield [optimizer, f"{loop * 1e6:.0f}", f"{scan * 1e6:.1f}", f"{loop / scan:.0f}"]


def measure_memory(values: np.ndarray) -> Iterator[list[object]]:
    """Yields this process's resident memory around each batch of trials."""
    space = MODELS["lstm"].get_defaults().search
    shapes = list(itertools.product(space["units"], space["window"], space["optimizer"]))
    random.Random(0).shuffle(shapes)
    for label, trials in [
        ("30 of one shape, each with its own rate, seed and length", [(32, 10, "adam")] * 30),
        ("10 from the default search, each of a new shape", shapes[:10]),
        ("30 more from the default search", shapes[-30:]),
    ]:
        before = psutil.Process().memory_info().rss
        for seed, (units, window, optimizer) in enumerate(trials):
            params = LSTMParams(
                units=units, window=window, optimizer=optimizer, learning_rate=0.01 / (1 + seed)
            )
            LSTM(params, seed=seed, calibration=UNIT_RANGE).trace(cla.Rows(values[: 3000 + seed]))
        yield [label, before // 10**6, psutil.Process().memory_info().rss // 10**6]


def main() -> None:
    """Prints both tables."""
    values = np.sin(np.arange(20_000) * np.pi / 50)
    header = ["32 units, window 10", "Loop, µs a step", "Scan, µs a step", "Ratio"]
    print_table(header, measure_speed(values))
    print_table(["Trials", "MB before", "MB after"], measure_memory(values))


if __name__ == "__main__":
    main()
