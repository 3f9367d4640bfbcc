"""M4 Hourly, from one long file: `python -m benchmarks.m4 M4_DIRECTORY DIRECTORY`.

M4_DIRECTORY contains `Hourly-train.csv` and `Hourly-test.csv` of Mcompetitions/M4-methods. The
series have no times, so all get the same arbitrary start. The sweep never reads the test file.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import sweeps
from benchmarks.table import print_table
from sweeps.predict import predict_frame

_HORIZON, _SEASON = 48, 24


def read_long_format(path: Path) -> pd.DataFrame:
    """Returns one of M4's files, which have a row for each series, with a row for each value."""
    wide = pd.read_csv(path, index_col=0).rename_axis("id")
    wide.columns = pd.date_range("2020-01-06", periods=wide.shape[1], freq="h", name="time")
    return pd.Series(wide.stack(), name="value").dropna().reset_index()


def compute_metrics(train: pd.DataFrame, test: pd.DataFrame, forecasts: pd.DataFrame) -> list[str]:
    """Returns sMAPE, MASE, MSIS and the coverage of both intervals, as the competition has them."""
    scales = train.groupby("id", sort=False).value.agg(lambda x: x.diff(_SEASON).abs().mean())
    assert forecasts.series.tolist() == test.id.tolist()
    truth, scale = test.value.to_numpy(), scales[test.id].to_numpy()
    errors = (forecasts.forecast - truth).abs()
    misses = [
        np.maximum(forecasts[f"low_{n}"] - truth, truth - forecasts[f"high_{n}"]).clip(0)
        for n in (80, 95)
    ]
    return [
        f"{(200 * errors / (forecasts.forecast.abs() + np.abs(truth))).mean():.2f}",
        f"{(errors / scale).mean():.3f}",
        f"{((forecasts.high_95 - forecasts.low_95 + 40 * misses[1]) / scale).mean():.2f}",
        *(f"{(miss == 0).mean():.1%}" for miss in misses),
    ]


def main(m4: Path, directory: Path) -> None:
    train, test = (
        read_long_format(m4 / "Hourly-train.csv"),
        read_long_format(m4 / "Hourly-test.csv"),
    )
    directory.mkdir(parents=True, exist_ok=True)
    train.to_csv(path := directory / "hourly.csv", index=False)
    started = time.monotonic()
    result = sweeps.run(path, dir=directory, group_by="id", horizon=f"1..{_HORIZON}")
    print(f"{result}\nThe sweep took {time.monotonic() - started:.0f} s.")
    assert result.record.confirmation
    rows = []
    for entry in result.record.confirmation.measured:
        if entry.name in ("winner", "linear", "seasonal"):
            config = result.export() | {"model": entry.model, "params": entry.params}
            started = time.process_time()
            forecasts = predict_frame(config, path, last=True)
            rows.append(
                [
                    entry.name,
                    *compute_metrics(train, test, forecasts),
                    f"{time.process_time() - started:.0f}",
                ]
            )
    print_table(["Model", "sMAPE", "MASE", "MSIS", "In 80%", "In 95%", "CPU s"], rows)


if __name__ == "__main__":
    typer.run(main)
