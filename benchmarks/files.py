"""Time and memory of reading a CSV file and of `predict` and `detect`, as the file grows.

    python -m benchmarks.files [ROWS ...]     # default: 1000 1000000; add 10000000 for the full run

Each figure is that of a whole new process, imports included.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from benchmarks.table import print_table
from cla.io.formats import FORMAT
from sweeps.data import DataFile, load_series

_READ = (
    "import sys; from sweeps.data import DataFile, load_series; "
    "load_series(DataFile(path=sys.argv[1]), steps=0, horizon=1)"
)
_COMMAND = "import sweeps.cli; sweeps.cli.main()"
_WRITE = "import sys, benchmarks.files as f; f.write_files(sys.argv[1], int(sys.argv[2]))"
_MODELS = {"last_value": {}, "cla": {"decoder": "regression", "shares.time_of_day": 1}}


def write_files(directory: str, n_rows: int) -> None:
    """Writes a noisy daily cycle by the minute, in ISO and in German format."""
    minutes = np.arange(n_rows)
    noise = np.random.default_rng(0).normal(0, 1, n_rows)
    frame = pd.DataFrame(
        {
            "time": pd.date_range("2000-01-01", periods=n_rows, freq="min"),
            "kw": (100 + 40 * np.sin(minutes * 2 * np.pi / 1440) + noise).round(2),
        }
    )
    frame.to_csv(Path(directory, "plain.csv"), index=False)
    text = frame.time.astype(str).str
    frame["time"] = text[8:10] + "." + text[5:7] + "." + text[:4] + text[10:16]
    frame.to_csv(Path(directory, "german.csv"), index=False, sep=";", decimal=",")

    calibration = load_series(DataFile(), steps=0, horizon=1, data=frame[:10_000]).calibration
    datasets = [{"name": "load", "calibration": calibration.model_dump(mode="json")}]
    for model, params in _MODELS.items():
        config = {"format": FORMAT, "model": model, "params": params, "seed": 0}
        Path(directory, f"{model}.json").write_text(json.dumps(config | {"datasets": datasets}))


def measure_process(code: str, *arguments: str) -> tuple[float, float, float]:
    """Returns the wall seconds, CPU seconds and peak megabytes of a Python process."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE
    ) as process:
        messages = process.stderr.read() if process.stderr else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(messages.decode())
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(rows: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    """Prints the table."""
    # In processes of their own, since a child's peak memory starts at its parent's.
    measure_process("import cla; cla.Detector(warm_up=20).run(range(99)); cla.compile_kernels()")
    table = []
    for n_rows in rows or (1000, 1_000_000):
        with tempfile.TemporaryDirectory() as directory:
            measure_process(_WRITE, directory, str(n_rows))
            plain, output = f"{directory}/plain.csv", f"{directory}/out.csv"
            jobs = {
                "read `2000-01-31 12:00:00,1.5`": [_READ, plain],
                "read `31.01.2000 12:00;1,5`": [_READ, f"{directory}/german.csv"],
            }
            for model in _MODELS:
                arguments = ["predict", f"{directory}/{model}.json", plain, "-o", output]
                jobs[f"predict, {model}"] = [_COMMAND, *arguments]
            jobs["detect"] = [_COMMAND, "detect", plain, "-o", f"{directory}/alarms.csv"]
            for name, job in jobs.items():
                wall, cpu, peak = measure_process(*job)
                table.append([f"{n_rows:,}", name, f"{wall:.1f}", f"{cpu:.1f}", f"{peak:,.0f}"])
    print_table(["Rows", "Work", "Wall s", "CPU s", "Peak MB"], table)


if __name__ == "__main__":
    typer.run(main)
