"""`run` and `predict` report an input far outside its range, and forecast near the level."""

import io

import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from tests.support.cli import invoke_command

NOTE = "input 'price' is far outside its earlier range in 14 rows"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds a file whose price is planned at 26 after 19.95 or 19.99, its sweep and its export."""
    directory, random = tmp_path_factory.mktemp("flat_price"), np.random.default_rng(3)
    sales = 240 + 30 * np.sin(2 * np.pi * np.arange(300) / 7) + random.normal(0, 20, 300)
    table = pd.DataFrame(
        {
            "day": pd.date_range("2023-01-02", periods=314),
            "price": np.r_[random.choice([19.95, 19.99], 300), np.full(14, 26.0)],
            "sales": np.r_[sales.round(), np.full(14, np.nan)],
        }
    )
    table.to_csv(directory / "all.csv", index=False)
    table[:280].assign(sales=table.sales[:266]).to_csv(directory / "first.csv", index=False)
    table[266:].to_csv(directory / "second.csv", index=False)
    spec = {"column": "sales", "known": ["price"], "horizon": "1..14", "model": "linear"}
    run_inline(
        str(directory / "all.csv"),
        directory / "cla-runs",
        **spec,
        trials=1,
        confirm=False,
        compare=[],
    )
    assert not invoke_command(directory, "export", "all", "-o", "best.json").returncode
    return directory


def test_run_reports_the_input(directory):
    settings = ["--set", "column=sales", "--set", "known=price", "--set", "horizon=1..14"]
    result = invoke_command(directory, "run", "all.csv", *settings, "--dry-run")
    output = result.stdout + result.stderr
    assert f"{NOTE} (last: 26 in line 315, after 19.95 to 19.99)" in output


def test_predict_reports_the_input_and_stays_near_the_level(directory):
    result = invoke_command(directory, "predict", "best.json", "all.csv", "--last")
    assert NOTE in result.stderr
    forecasts = pd.read_csv(io.StringIO(result.stdout))
    assert len(forecasts) == 14
    assert forecasts.forecast.between(180, 300).all()


def test_a_state_remembers_the_range(directory):
    options = ["--state", "state.npz", "--last"]
    first = invoke_command(directory, "predict", "best.json", "first.csv", *options)
    second = invoke_command(directory, "predict", "best.json", "second.csv", *options)
    assert (first.returncode, second.returncode) == (0, 0)
    assert "far outside" not in first.stderr
    assert NOTE in second.stderr
