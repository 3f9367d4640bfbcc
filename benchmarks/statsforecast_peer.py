"""Runs in an environment of its own: `python statsforecast_peer.py JOBS.json RESULTS.json`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from statsforecast.models import MSTL, AutoETS


def compute_forecast(
    name: str, values: np.ndarray, periods: list[int], horizon: int
) -> list[float]:
    periods = [period for period in periods if 2 * period < len(values)]
    if name == "MSTL" and periods:
        return (
            MSTL(season_length=periods).forecast(values, horizon, level=[80, 95])["mean"].tolist()
        )
    # ETS has a parameter for each slot, and so takes only a short season.
    season = periods[0] if periods and periods[0] <= 52 else 1
    recent = values[-2000:]  # It forgets the rest anyway, and would take minutes over them.
    return AutoETS(season_length=season).forecast(recent, horizon, level=[80, 95])["mean"].tolist()


results = []
for job in json.loads(Path(sys.argv[1]).read_text()):
    values, job_results = np.array(job["values"]), {}
    for name in job["models"]:
        compute_forecast(name, np.arange(50.0) % 4 + 1, [4], 1)  # So that no start-up is timed.
        started = time.process_time()
        paths = [
            compute_forecast(name, values[: n + 1], job["periods"], job["horizon"])
            for n in job["origins"]
        ]
        job_results[name] = {
            "paths": paths,
            "seconds": (time.process_time() - started) / len(paths),
        }
    results.append(job_results)
Path(sys.argv[2]).write_text(json.dumps(results))
