import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from sweeps.data import load_series, parse_source
from sweeps.models import BASELINES, MODELS
from sweeps.models.base import FileSweep
from sweeps.spec import load_spec, resolve_spec


def get_defaults(series):
    return MODELS["cla"].get_defaults(FileSweep(series, "mae", 1, (), is_search_given=False))


@pytest.fixture
def write_table(tmp_path):
    def write_table(n_rows, *, frequency="h", offset=0):
        steps = np.arange(n_rows)
        noise = np.random.default_rng(0).normal(size=n_rows)
        table = pd.DataFrame({"kw": offset + 20 + 9 * np.sin(steps * np.pi / 12) + steps + noise})
        if frequency:
            table["time"] = pd.date_range("2020", periods=n_rows, freq=frequency)
        path = tmp_path / f"{n_rows}{frequency}{offset}.csv"
        table.to_csv(path, index=False)
        return path

    return write_table


def load_file(path):
    return load_series(parse_source(str(path), path.parent), steps=0, horizon=1)


def list_searched_fields(*paths):
    search = get_defaults([load_file(path) for path in paths]).search
    return {name.removeprefix("shares.") for name in search if name.startswith("shares.")}


def test_searches_the_fields_that_every_series_has(write_table):
    assert list_searched_fields(write_table(1000)) == {"change", "time_of_day", "time_of_week"}
    assert list_searched_fields(write_table(60, frequency="MS")) == {"change", "time_of_year"}
    assert list_searched_fields(write_table(200, frequency=None)) == {"change", "period"}
    assert list_searched_fields(write_table(1000), write_table(200, frequency=None)) == {
        "change",
        "period",
    }


def test_roots_are_for_series_without_negative_values(write_table):
    assert "linear_roots" in get_defaults([load_file(write_table(100))]).search
    assert "linear_roots" not in get_defaults([load_file(write_table(100, offset=-50))]).search


def test_only_a_long_enough_series_chooses_its_decoder(write_table):
    assert get_defaults([load_file(write_table(100))]).fixed["decoder"] == "regression"
    assert "decoder" in get_defaults([load_file(write_table(1000))]).search


def test_long_series_get_fewer_trials(write_table):
    series, spec = load_file(write_table(1000)), load_spec(write_table(1000))
    single, hundred, maximum = (
        resolve_spec(spec, [series] * count).trials for count in (1, 100, 10_000)
    )
    assert single > hundred > maximum > 8


def test_the_default_sweep_of_a_short_trending_series_matches_the_baselines(write_table, tmp_path):
    verdict = run_inline(write_table(200, frequency="MS"), tmp_path / "runs", trials=12).verdict
    errors = {model.name: model.datasets[0].mae for model in verdict.models}
    assert errors["winner"] < 1.05 * min(errors[name] for name in BASELINES)
