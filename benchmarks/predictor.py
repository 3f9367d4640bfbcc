"""What `cla.Predictor` costs around its step loop, and its memory growth on noise.

    python -m benchmarks.predictor

Times are CPU time. Compilation and memory are measured in new processes.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np

import cla
from benchmarks.kernel import generate_series
from benchmarks.table import print_table

N_STEPS = 100_000
N_NOISE_STEPS = 60_000
FIRST_STEP = """
import cla, time
cla.Predictor().step(0.5)
print(f"{time.process_time():.1f} s,", end=" ")
cla.Predictor(cla.Params(decoder="regression", linear_part=True)).step(0.5)
print(f"or {time.process_time():.1f} s with the linear part", end="")
"""
# Linux's high-water mark of this program; getrusage would also count the parent's.
PEAK_MEMORY = """
import re, sys, time, cla, numpy as np
model = cla.Predictor(cla.Params(alpha=float(sys.argv[2])))
model.step(0.5)
for part in np.array_split(np.load(sys.argv[1]), 4):
    started = time.process_time()
    model.run(part)
    megabytes = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000
    print(f"{(time.process_time() - started) * 1e6 / len(part):.0f} µs, {megabytes:.0f} MB")
"""


def measure_cpu_seconds(action: Callable[[], object], n_repeats: int = 1) -> float:
    """Returns the median CPU time of an action."""
    seconds = []
    for _ in range(n_repeats):
        started = time.process_time()
        action()
        seconds.append(time.process_time() - started)
    return median(seconds)


def run_python(code: str, *arguments: object, **environment: str) -> str:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def measure_step(values: np.ndarray, params: cla.Params, has_times: bool) -> str:
    """Compares `step` with `run`, in alternating chunks of the same series."""
    times = np.datetime64("2020-01-01") + np.arange(len(values)) * np.timedelta64(30, "m")
    rows = cla.Rows(values, times if has_times else None)
    calibration = cla.Calibration.fit(rows[:5000])
    stepped, batched = (cla.Predictor(params, calibration=calibration) for _ in range(2))
    step_seconds = run_seconds = 0.0
    for start in range(0, len(values), 5000):
        part = rows[start : start + 5000]
        pairs = list(zip(part.values.tolist(), times[start : start + 5000].tolist(), strict=True))
        started = time.process_time()
        for value, timestamp in pairs:
            stepped.step(value, time=timestamp)
        middle = time.process_time()
        batched.trace(part)
        step_seconds, run_seconds = (
            step_seconds + middle - started,
            run_seconds + time.process_time() - middle,
        )
    return f"{(step_seconds - run_seconds) * 1e6 / len(values):.1f} µs"


def measure_storage(values: np.ndarray, params: cla.Params) -> str:
    model = cla.Predictor(params)
    model.run(values)
    save_time = measure_cpu_seconds(lambda: model.save(io.BytesIO()), 5)
    model.save(file := io.BytesIO())
    load_time = measure_cpu_seconds(lambda: cla.Predictor.load(io.BytesIO(file.getbuffer())), 5)
    megabytes = len(file.getbuffer()) / 1e6
    return f"{save_time * 1e3:.0f} ms, {load_time * 1e3:.0f} ms, {megabytes:.1f} MB"


def measure_build(params: cla.Params) -> str:
    # The first step wires the columns, so it counts as building.
    return f"{measure_cpu_seconds(lambda: cla.Predictor(params).step(0.5), 11) * 1e3:.1f} ms"


def measure_costs(logistic: np.ndarray) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            seconds = run_python(FIRST_STEP, NUMBA_CACHE_DIR=cache)
            yield f"New process to first step, {state} cache", seconds
    cla.compile_kernels()
    sine, calendar = generate_series("sine", N_STEPS), cla.Params(shares={"time_of_day": 1})
    yield "`step` over a step of `run`", measure_step(sine, cla.Params(), has_times=False)
    yield "The same with a calendar field", measure_step(sine, calendar, has_times=True)
    for name, params in {
        "one layer": cla.Params(),
        "two layers": cla.Params(alpha=0.25),
        "two layers, 32 cells": cla.Params(alpha=0.25, cells_per_column=32, pooler="conventional"),
    }.items():
        yield f"Build, {name}", measure_build(params)
        yield f"Save, load, size: {name}, logistic", measure_storage(logistic, params)


def measure_growth(logistic: np.ndarray) -> Iterator[list[str]]:
    noise = np.random.default_rng(0).random(N_NOISE_STEPS)
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {"logistic": logistic, "uniform noise": noise}.items():
            np.save(path := Path(directory, "values.npy"), values)
            for alpha in (1, 0.25):
                quarters = run_python(PEAK_MEMORY, path, alpha).splitlines()
                yield [f"{len(values):,} steps of {name}, α = {alpha}", *quarters]


def main() -> None:
    logistic = generate_series("logistic", N_STEPS)
    print_table(["What", "Cost"], measure_costs(logistic))
    header = ["A step and the process's peak memory", "First quarter", "Second", "Third", "Last"]
    print_table(header, measure_growth(logistic))


if __name__ == "__main__":
    main()
