"""Default sweeps of real series: the winner's held-out error beside the baselines'.

Run `python -m benchmarks.real_series [DIRECTORY] [--only NAME]...`. It sweeps each CSV file in
DIRECTORY, then series that statsmodels and vega_datasets ship.
"""

import importlib
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import optuna
import pandas as pd
import typer
from vega_datasets import local_data

from benchmarks.table import print_table
from sweeps.api import run_inline
from sweeps.models import BASELINES

# The protocol of Cui, Ahmad and Hawkins (2016).
_TAXI_DATASET = {"column": "passenger_count", "test_from": 10_000}
_TAXI_HORIZON = 5
_MODELS = ["winner", "columns_only", "linear", *(n for n in BASELINES if n != "last_value")]
_HEADER = ["Series", "Rows", "WAPE", "Over best baseline", *_MODELS, "CPU s"]


def _create_frame(values: Any, times: Any) -> pd.DataFrame:
    return pd.DataFrame({"time": np.asarray(times), "value": np.asarray(values)})


def _load_dataset(name: str) -> pd.DataFrame:
    return importlib.import_module(f"statsmodels.datasets.{name}").load_pandas().data


def list_shipped_series() -> dict[str, pd.DataFrame]:
    """Returns the series by name. Those that start with "+" played no part in the design."""
    macro, co2, danish = (
        _load_dataset("macrodata"),
        _load_dataset("co2"),
        _load_dataset("danish_data"),
    )
    equipment, german = (_load_dataset("elec_equip"), _load_dataset("interest_inflation"))
    quarters = pd.date_range("1959", periods=len(macro), freq="QS")
    weather, jobs = local_data.seattle_weather(), local_data.us_employment()
    seattle, san_francisco = local_data.seattle_temps(), local_data.sf_temps()
    stocks = dict(iter(local_data.stocks().groupby("symbol")))
    return {
        "co2": _create_frame(co2.co2, co2.index),
        "sunspots": pd.DataFrame({"value": _load_dataset("sunspots").SUNACTIVITY}),
        "nile": pd.DataFrame({"value": _load_dataset("nile").volume}),
        "el_nino": pd.DataFrame({"value": _load_dataset("elnino").iloc[:, 1:].to_numpy().ravel()}),
        "us_gdp": _create_frame(macro.realgdp, quarters),
        "us_unemployment": _create_frame(macro.unemp, quarters),
        "us_inflation": _create_frame(macro.infl, quarters),
        "us_bill_rate": _create_frame(macro.tbilrate, quarters),
        "us_jobs": _create_frame(jobs.nonfarm, jobs.month),
        "seattle_rain": _create_frame(weather.precipitation, weather.date),
        "seattle_high": _create_frame(weather.temp_max, weather.date),
        "seattle_hourly": _create_frame(seattle.temp, seattle.date),
        "microsoft": _create_frame(stocks["MSFT"].price, stocks["MSFT"].date),
        "apple": _create_frame(stocks["AAPL"].price, stocks["AAPL"].date),
        "+amazon": _create_frame(stocks["AMZN"].price, stocks["AMZN"].date),
        "+danish_money": _create_frame(danish.lrm, danish.index),
        "+equipment_orders": _create_frame(equipment.iloc[:, 0], equipment.index),
        "+german_inflation": pd.DataFrame({"value": german.Dp}),
        "+san_francisco_hourly": _create_frame(san_francisco.temp, san_francisco.date),
        "+seattle_wind": _create_frame(weather.wind, weather.date),
        "+us_building_jobs": _create_frame(jobs.construction, jobs.month),
        "+us_investment": _create_frame(macro.realinv, quarters),
    }


def list_specs(data_directory: Path | None, scratch: Path) -> dict[str, dict[str, Any]]:
    """Returns each series' spec by name, writing the shipped ones to `scratch`."""
    specs: dict[str, dict[str, Any]] = {}
    for path in sorted(data_directory.glob("*.csv")) if data_directory else []:
        if path.name.startswith("nyc_taxi"):
            dataset = {"path": str(path), **_TAXI_DATASET}
            specs[path.stem] = {"datasets": [dataset], "horizon": _TAXI_HORIZON}
        else:
            specs[path.stem] = {"datasets": [str(path)]}
    for name, table in list_shipped_series().items():
        path = scratch / f"{name.lstrip('+')}.csv"
        table.to_csv(path, index=False)
        specs[name] = {"datasets": [str(path)]}
    return specs


def measure_sweep(spec: dict[str, Any], directory: Path) -> list[str]:
    """Sweeps a series and returns its metrics, in the order of `_HEADER`."""
    started = time.process_time()
    record = run_inline(spec | {"name": "sweep"}, directory)
    assert record.verdict is not None
    measured = {model.name: model.datasets[0] for model in record.verdict.models if model.datasets}
    scores = {name: result.mae / measured["last_value"].mae for name, result in measured.items()}
    return [
        f"{len(record.load_case(0).rows):,}",
        f"{measured['winner'].wape:.2%}",
        f"{scores['winner'] / min(scores[name] for name in BASELINES):.3f}",
        *(f"{scores[name]:.3f}" for name in _MODELS),
        f"{time.process_time() - started:.0f}",
    ]


def main(
    data_directory: Annotated[
        Path | None, typer.Argument(help="Contains more series, as CSV files.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help="The start of a series' name.")] = None,
    seed: int = 0,
) -> None:
    """Prints each model's mean absolute error on the held-out rows, over the last value's."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        rows = (
            [name, *measure_sweep(spec | {"seed": seed}, Path(scratch, name))]
            for name, spec in list_specs(data_directory, Path(scratch)).items()
            if name.startswith(tuple(only or [""]))
        )
        print_table(_HEADER, rows)


if __name__ == "__main__":
    typer.run(main)
