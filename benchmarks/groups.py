"""Many short series, and many steps: `python -m benchmarks.groups [--series 10000]`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import cla
from benchmarks.table import print_table

_N_ROWS = 200


def write_stores(path: Path, n_series: int) -> None:
    """Writes daily counts with a weekly pattern, at levels from 5 to 500."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=_N_ROWS)
    means = np.outer(5 * 100 ** random.random(n_series), 1 + 0.1 * days.day_of_week)
    index = pd.MultiIndex.from_product([range(n_series), days], names=["store", "day"])
    pd.DataFrame({"sales": random.poisson(means).ravel()}, index).to_csv(path)


def time_command(directory: Path, *arguments: str) -> list[str]:
    """Returns a command's wall time, and the peak memory of its own process."""
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "sweeps", *arguments],
        cwd=directory,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return [
        " ".join(arguments),
        f"{time.monotonic() - started:.0f} s",
        f"{usage.ru_maxrss / 1e3:.0f} MB",
    ]


def time_steps(horizon: int | str) -> float:
    """Returns the CPU microseconds per row of the CLA for files, on 20,000 hourly rows."""
    hours = np.arange(20_000)
    values = np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, len(hours))
    rows = cla.Rows(values, np.datetime64("2024-01-01T00") + hours)
    params = cla.Params.preset("nupic", horizon=horizon, decoder="regression", linear_part=True)
    model = cla.Predictor(params, calibration=cla.Calibration.fit(rows[:2000]))
    model.trace(rows[:1])
    started = time.process_time()
    model.trace(rows[1:])
    return (time.process_time() - started) * 1e6 / len(hours)


def main(series: int = 10_000, horizon: str = "1..7") -> None:
    single_step, multi_step = time_steps(1), time_steps("1..48")
    print(f"A row takes {single_step:.0f} µs for one step, and {multi_step:.0f} µs for 48.")
    with tempfile.TemporaryDirectory() as scratch:
        write_stores((directory := Path(scratch)) / "stores.csv", series)
        predict = ["predict", "best.json", "stores.csv", "--last"]
        commands = [
            ["run", "stores.csv", "--set", "group_by=store", "--set", f"horizon={horizon}"],
            ["export", "stores", "-o", "best.json"],
            predict,
            [*predict, "--state", "stores.npz"],
        ]
        print_table(
            ["Command", "Time", "Memory"],
            (time_command(directory, *arguments) for arguments in commands),
        )


if __name__ == "__main__":
    typer.run(main)
