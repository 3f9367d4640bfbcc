"""The step loop's speed and error at Table 1's sizes, side by side with NuPIC.

    python -m benchmarks.kernel [--nupic DIR] [--steps 100000] [--seeds 5]

DIR is a Python 2.7 environment with NuPIC; if it does not exist, micromamba creates it. NuPIC runs
one seed, which takes a few minutes. Times are CPU time and include building our model.
With `NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=` ours are compiled for AVX2. Without the second
setting, Numba still uses this CPU's AVX-512.
"""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import typer

import cla
from benchmarks.table import print_table
from sweeps.data import load_series, parse_source

SERIES = ("sine", "combined_sine_2", "logistic")
ONE_LAYER = "One layer, preset nupic"
PAPERS_LAYER = "The paper's one layer"
TWO_LAYERS = "The paper's two layers (α = 0.25)"
COLUMNS_ALONE = "Columns alone, regression"
MODELS = {
    ONE_LAYER: cla.Params.preset("nupic"),
    PAPERS_LAYER: cla.Params(),
    TWO_LAYERS: cla.Params(alpha=0.25),
    "Three layers": cla.Params(alpha=0.25, n_layers=3),
    COLUMNS_ALONE: cla.Params(decoder="regression", temporal_memory=False),
}
NUPIC_PACKAGES = [
    *("nupic==1.0.5", "nupic.bindings==1.0.6", "numpy==1.12.1", "pyproj==1.9.3", "PyYAML==3.10"),
    *("python-dateutil==2.1", "six", "validictory==0.9.1", "unittest2==0.5.1", "mock==1.0.1"),
]


class Run(NamedTuple):
    microseconds: float
    error: float


def generate_series(name: str, n_steps: int) -> np.ndarray:
    """Returns the values of a benchmark series."""
    return load_series(parse_source(name, Path()), steps=n_steps, horizon=1).rows.values


def summarise_run(values: np.ndarray, forecasts: np.ndarray, seconds: float) -> Run:
    """Returns the time of a step, and the mean e(t) of the last half."""
    errors = np.abs(forecasts[:-1] - values[1:])
    return Run(seconds * 1e6 / len(values), 100 * errors[len(errors) // 2 :].mean())


def run_predictor(params: cla.Params, values: np.ndarray, seed: int) -> Run:
    started = time.process_time()
    forecasts = cla.Predictor(params, seed=seed).run(values)
    return summarise_run(values, forecasts, time.process_time() - started)


def run_nupic(environment: Path, values: np.ndarray) -> Run:
    script = Path(__file__).with_name("nupic_peer.py")
    with tempfile.TemporaryDirectory() as directory:
        values_path, forecasts_path = (
            Path(directory, "values.npy"),
            Path(directory, "forecasts.npy"),
        )
        np.save(values_path, values)
        output = subprocess.check_output(
            [environment / "bin/python", script, values_path, forecasts_path, "0"]
        )
        return summarise_run(values, np.load(forecasts_path), float(output))


def install_nupic(environment: Path) -> None:
    create = ["micromamba", "create", "-y", "-c", "conda-forge", "-p", str(environment.resolve())]
    subprocess.run([*create, "python=2.7", "pip"], check=True)
    subprocess.run([environment / "bin/pip", "install", "--no-deps", *NUPIC_PACKAGES], check=True)


def print_speeds(runs: dict[str, list[Run]]) -> None:
    means = {name: geometric_mean(run.microseconds for run in row) for name, row in runs.items()}
    header = [
        "Model",
        f"µs a step: {', '.join(SERIES)}",
        "Geometric mean",
        "Over one layer",
        "e(t)",
    ]
    rows = [
        [
            name,
            ", ".join(f"{run.microseconds:.1f}" for run in row),
            f"{means[name]:.1f}",
            f"{means[name] / means[ONE_LAYER]:.2f}",
            ", ".join(f"{run.error:.4f}" for run in row),
        ]
        for name, row in runs.items()
    ]
    print_table(header, rows)


def print_sharing_bounds(
    values_by_series: dict[str, np.ndarray], runs: dict[str, list[Run]]
) -> None:
    """Prints the most that sharing work between trials could save."""
    rows = []
    for index, (series, values) in enumerate(values_by_series.items()):
        one_layer, two_layers, pooler = (
            runs[name][index].microseconds for name in (PAPERS_LAYER, TWO_LAYERS, COLUMNS_ALONE)
        )
        start = values[: MODELS[TWO_LAYERS].second_layer_start]
        single_layer_phase = (
            run_predictor(MODELS[PAPERS_LAYER], start, 0).microseconds * len(start) / len(values)
        )
        rows.append(
            [
                series,
                f"{pooler / one_layer:.0%}, {pooler / two_layers:.0%}",
                f"{single_layer_phase / two_layers:.0%}",
            ]
        )
    header = ["Series", "The pooler, of one layer and of two", "Steps before the second layer"]
    print_table(header, rows)


def main(nupic: Path | None = None, steps: int = 100_000, seeds: int = 5) -> None:
    """Prints both tables; without --nupic, for our models alone."""
    if nupic and not nupic.exists():
        install_nupic(nupic)
    for params in MODELS.values():  # Each decoder is compiled or loaded on first use.
        cla.Predictor(params).run(np.zeros(2))
    runs: dict[str, list[Run]] = {name: [] for name in MODELS}
    values_by_series = {series: generate_series(series, steps) for series in SERIES}
    for values in values_by_series.values():
        # Runs are interleaved, so that a change in the machine's load affects all models.
        by_seed = [
            [run_predictor(params, values, seed) for params in MODELS.values()]
            for seed in range(seeds)
        ]
        for name, mean in zip(MODELS, np.mean(by_seed, axis=0), strict=True):
            runs[name].append(Run(*mean))
        if nupic:
            runs.setdefault("NuPIC 1.0.5", []).append(run_nupic(nupic, values))
    print_speeds(runs)
    print_sharing_bounds(values_by_series, runs)


if __name__ == "__main__":
    typer.run(main)
