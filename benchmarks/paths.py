"""Multi-step forecasts against statsforecast: `python -m benchmarks.paths PYTHON DATA_DIRECTORY`.

PYTHON is that of an environment with statsforecast, which needs an older pandas. The data are CSV
files, as for `benchmarks.real_series`. Each series gets the default sweep for a path of one
shortest cycle, or else of 6 rows. All models then forecast from the same few held-out rows, the
peers being fitted anew on all rows up to each. A time is that of one such forecast from scratch,
with its intervals, of rows that are in memory.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import typer

from benchmarks.real_series import list_specs
from benchmarks.table import print_table
from sweeps.api import run_inline
from sweeps.exports.building import export
from sweeps.predict import Deployment
from sweeps.record import Record
from sweeps.spec import load_cases, load_spec

_PEERS, _N_ORIGINS, _MAX_HORIZON = ["MSTL", "AutoETS"], 12, 48
_HEADER = ["Series", "Steps", "Over MSTL", "Over AutoETS", "Over linear", "CPU time over MSTL's"]


def run_peers(python: Path, job: dict[str, Any], scratch: Path) -> dict[str, Any]:
    (jobs_path := scratch / "jobs.json").write_text(json.dumps([job | {"models": _PEERS}]))
    script, results_path = (
        Path(__file__).with_name("statsforecast_peer.py"),
        scratch / "results.json",
    )
    subprocess.run([python, "-P", "-W", "ignore", script, jobs_path, results_path], check=True)
    return json.loads(results_path.read_text())[0]


def measure_sweep(record: Record, python: Path) -> list[float]:
    """Returns the metrics of `_HEADER`, and then MSTL's time and the winner's coverage."""
    series, horizon = record.load_case(0), record.manifest.spec.horizons[-1]
    values, [config] = series.rows.values, export(record)
    value_indices = np.flatnonzero(~np.isnan(values[:-horizon]))
    origins = np.unique(
        np.quantile(
            value_indices[value_indices >= series.test_from - 1],
            np.linspace(0, 1, _N_ORIGINS),
            method="lower",
        )
    )
    job = {
        "values": pd.Series(values).ffill().bfill().tolist(),
        "periods": sorted(season.period for season in series.calibration.seasons),
        "horizon": horizon,
        "origins": origins.tolist(),
    }
    peers = run_peers(python, job, record.directory)
    assert record.confirmation and record.verdict
    paths = {name: np.array(peers[name]["paths"]) for name in _PEERS}
    for entry in record.confirmation.measured:
        if entry.name in ("winner", "linear"):
            model = record.manifest.spec.get_model_definition(entry.model).build_for(
                series, entry.params, seed=config["seed"]
            )
            paths[entry.name] = model.trace(series.rows).forecasts[origins]
    truth = values[origins[:, None] + np.arange(1, horizon + 1)]
    errors = {name: np.nanmean(np.abs(path - truth)) for name, path in paths.items()}
    dataset = Deployment(config).read(config["datasets"][0]["source"]["path"])
    for _ in range(2):  # The first may compile.
        started = time.process_time()
        Deployment(config).forecast_once(dataset, only_last=True)
    return [
        *(errors["winner"] / errors[name] for name in (*_PEERS, "linear")),
        (time.process_time() - started) / peers["MSTL"]["seconds"],
        peers["MSTL"]["seconds"],
        *record.verdict.winner.coverage.values(),
    ]


def main(python: Path, data_directory: Path, directory: Path | None = None) -> None:
    """With --directory the sweeps are kept, and an interrupted run resumes."""
    rows: dict[tuple[str, Any], list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        (directory := directory or Path(scratch)).mkdir(exist_ok=True)
        for name, spec in list_specs(data_directory, directory).items():
            [series] = load_cases(load_spec(spec))
            shortest = min((season.period for season in series.calibration.seasons), default=6)
            horizon = min(shortest, _MAX_HORIZON, (series.n_rows - series.test_from) // 2)
            record = run_inline(
                spec | {"name": "sweep", "horizon": f"1..{horizon}"}, directory / name
            )
            rows[name, horizon] = measure_sweep(record, python)
    columns = list(zip(*rows.values(), strict=True))
    rows["Mean", ""] = [*map(geometric_mean, columns[:-2]), *map(fmean, columns[-2:])]
    print_table(
        [*_HEADER, "MSTL's s", "In 80%", "In 95%"],
        [[*key, *(f"{x:.3f}" for x in row)] for key, row in rows.items()],
    )
    ratios, seconds = columns[3:5]
    print(f"Over all series, the CPU time is {fmean(ratios, seconds):.2f} of MSTL's.")


if __name__ == "__main__":
    typer.run(main)
