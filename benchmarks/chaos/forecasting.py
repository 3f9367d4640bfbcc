"""Injects faults into `predict --state` on a growing file, whose forecasts must equal one pass."""

import collections
import contextlib
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.chaos.faults import fill_disk, truncate_file
from sweeps.api import run_inline
from sweeps.exports.building import export

ROWS_PER_CHUNK = 300


def inject_faults(
    disk: Path, rng: random.Random, fault_count: int, fault_counts: collections.Counter[str]
) -> list[list[Any]]:
    """Runs each chunk with a fault and then without. Returns a row for each comparison."""
    data, config, state = disk.with_name("load.csv"), disk.with_name("best.json"), disk / "s.npz"
    times = pd.date_range("2020", periods=ROWS_PER_CHUNK * (fault_count + 1), freq="h")
    noise = np.random.default_rng(0).normal(size=len(times))
    frame = pd.DataFrame({"time": times, "kw": 50 + 9 * np.sin(times.hour / 4) + noise})
    frame[:ROWS_PER_CHUNK].to_csv(data, index=False)
    record = run_inline(data, disk.with_name("tuned"), trials=1, confirm=False)
    config.write_text(json.dumps(export(record)[0]))
    lines: set[str] = set()
    traceback_count = 0

    def run_predict(*options: Any, timeout_seconds: float | None = None) -> int | None:
        """Returns the exit code, or None after a timeout. Any output is added to `lines`."""
        nonlocal traceback_count
        command = [sys.executable, "-m", "sweeps", "predict", config, data, "-o", disk / "out.csv"]
        exit_code = None
        with contextlib.suppress(subprocess.TimeoutExpired):
            result = subprocess.run(
                [*command, *options], capture_output=True, timeout=timeout_seconds
            )
            exit_code = result.returncode
            traceback_count += result.stderr.count(b"Traceback")
        with contextlib.suppress(FileNotFoundError):
            lines.update((disk / "out.csv").read_text().splitlines())
            (disk / "out.csv").unlink()
        return exit_code

    duration = 0.0
    state_options = ("--state", state, "--overlap", "skip")
    for chunk_index in range(fault_count + 1):
        frame[: ROWS_PER_CHUNK * (chunk_index + 1)].to_csv(data, index=False)
        fault = chunk_index and rng.choice(
            ["SIGKILL to", "A full disk during", "A truncated state for"]
        )
        if fault == "SIGKILL to":
            run_predict(*state_options, timeout_seconds=duration * rng.uniform(0.6, 1))
        elif fault == "A full disk during":
            with fill_disk(disk, rng):
                run_predict(*state_options)
        elif fault:
            backup = state.read_bytes()
            truncate_file(state, rng)
            if run_predict(*state_options) != 2:
                sys.exit("A truncated state was not refused.")
            state.write_bytes(backup)
        if fault:
            fault_counts[f"{fault} `predict`"] += 1
        start_time = time.monotonic()
        run_predict(*state_options)
        duration = time.monotonic() - start_time
    incremental_lines = lines.copy()
    lines.clear()
    run_predict()
    return [
        ["Rows of forecasts", f"{len(lines) - 1:,}", 1, int(incremental_lines != lines)],
        ["Tracebacks of `predict`", 0, 1, int(traceback_count > 0)],
    ]
