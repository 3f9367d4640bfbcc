"""Finds slow configs: the time of a step over random configs and kinds of series.

    python -m benchmarks.corners [--configs 200] [--steps 20000]

Generated series take the default search, with the update methods' deltas, the decoder and the cells
of a column (up to 32) added. Real series take the default search of a file.

benchmarks/work.py says how a config's work is counted.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from vega_datasets import local_data

import cla
from benchmarks.table import print_table
from benchmarks.work import measure_work
from sweeps.data import DataFile, load_series, parse_source
from sweeps.data.series import Series
from sweeps.models import MODELS
from sweeps.models.base import FileSweep
from sweeps.spec import ModelSpec, load_spec
from sweeps.spec.parsing import parse_search
from sweeps.spec.space import Space

SYNTHETIC_SERIES = {
    "periodic": ["sine", "combined_sine_5"],
    "chaotic": ["logistic"],
    "noisy": ["noisy_sine"],
}
EXTRA_PARAMETERS = ("delta_a", "delta_b", "decoder", "decode_from", "cells_per_column")
PRINTED_PARAMETERS = ("alpha", "n_ar", "update_method", "cells_per_column", "decoder")


def list_workloads(n_steps: int) -> Iterator[tuple[str, Series, dict[str, Any], dict[str, Any]]]:
    """Yields each series with its kind, and its fixed and searched parameters."""
    fields = cla.Params.model_json_schema()["properties"]
    search = MODELS["cla"].get_defaults().search | {
        name: fields[name]["search"] for name in EXTRA_PARAMETERS
    }
    for kind, names in SYNTHETIC_SERIES.items():
        for name in names:
            yield (
                kind,
                load_series(parse_source(name, Path()), steps=n_steps, horizon=1),
                {},
                search,
            )
    for name, column in [("seattle_temps", "temp"), ("seattle_weather", "wind")]:
        frame = getattr(local_data, name)()[["date", column]]
        series = load_series(DataFile(name=name), steps=0, horizon=1, data=frame)
        files = FileSweep([series], "mae", horizon_count=1, named=(), is_search_given=False)
        defaults = MODELS["cla"].get_defaults(files)
        yield "real", series, dict(defaults.fixed), dict(defaults.search)


def print_spread(runs: pd.DataFrame) -> None:
    rows = []
    for kind, group in [*runs.groupby("kind", sort=False), ("all", runs)]:
        median, worst = group.time.median(), group.loc[group.time.idxmax()]
        statistics = [median, worst.time, worst.time / median, worst.work / group.work.median()]
        rows.append([kind, len(group), *(f"{value:.1f}" for value in statistics)])
    header = [
        "Series",
        "Configs",
        "Median µs a step",
        "Worst",
        "Over the median",
        "Its work, likewise",
    ]
    print_table(header, rows)


def print_slowest(runs: pd.DataFrame) -> None:
    median = {"config": "(the median)", "series": "", **runs[["time", "work"]].median()}
    rows = [
        [run["config"], run["series"], f"{run['time']:.1f}", f"{run['work']:,.0f}"]
        for run in [*runs.nlargest(5, "time").to_dict("records"), median]
    ]
    print_table(["Slowest configs", "Series", "µs a step", "Synapses a step"], rows)


def main(configs: int = 200, steps: int = 20_000) -> None:
    """Prints both tables; --steps is the length of the generated series."""
    cla.Predictor(cla.Params(decoder="regression", linear_part=True)).step(0.5)
    workloads, rng, runs = list(list_workloads(steps)), np.random.default_rng(0), []
    for number in range(configs):
        kind, series, fixed, search = workloads[number % len(workloads)]
        space = Space(
            load_spec({"datasets": ["sine"]}),
            ModelSpec(model="cla", name="cla", search=parse_search(search)),
        )
        params = cla.Params(
            **fixed | space.map_point(rng.random(len(space.distributions)).tolist())
        )
        config = ", ".join(f"{name} {getattr(params, name)}" for name in PRINTED_PARAMETERS)
        time, work = measure_work(
            cla.Predictor(params, calibration=series.calibration), series.rows
        )
        runs.append(
            {"kind": kind, "series": series.name, "config": config, "time": time, "work": work}
        )
    print_spread(pd.DataFrame(runs))
    print_slowest(pd.DataFrame(runs))


if __name__ == "__main__":
    typer.run(main)
