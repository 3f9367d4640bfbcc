"""Fixtures for the tests of `predict`."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

from sweeps import cli
from sweeps.data import load_source, parse_source
from sweeps.models import MODELS

SMALL = {
    "cla": {"n_columns": 512, "shares.time_of_day": 0.5},
    "lstm": {"units": 4, "window": 2},
}


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    times = pd.date_range("2024-03-01", periods=600, freq="h")
    noise = np.random.default_rng(0).normal(0, 1, len(times))
    values = (50 + 20 * np.sin(times.hour.to_numpy() * np.pi / 12) + noise).round(2)
    values[[100, 450]] = np.nan
    return pd.DataFrame({"time": times, "kw": values})


@pytest.fixture
def export(tmp_path):
    """Writes best.json as a sweep of the text would, and returns the config."""

    def export(text, model="cla", params=None, **options):
        (tmp_path / "tuned.csv").write_text(text)
        source = parse_source({"path": "tuned.csv", **options}, tmp_path)
        all_series = load_source(source, steps=0, horizon=1)
        (tmp_path / "tuned.csv").unlink()
        datasets = [
            {
                "name": series.name,
                "member": series.member,
                "score_from": series.score_from,
                "source": source.model_dump(mode="json", exclude_defaults=True),
                "calibration": series.calibration.model_dump(mode="json"),
                "conventions": series.conventions.model_dump(mode="json"),
            }
            for series in all_series
        ]
        flat = MODELS[model].parse({**SMALL.get(model, {}), **(params or {})}).to_flat_dict()
        config = {"format": 1, "model": model, "params": flat, "seed": 3, "datasets": datasets}
        (tmp_path / "best.json").write_text(json.dumps(config))
        return config

    return export


@pytest.fixture
def invoke_predict(capfd, monkeypatch):
    """Runs `cla-sweep predict`, and returns its exit code, stdout and stderr."""

    def invoke_predict(*arguments):
        monkeypatch.setattr(sys, "argv", ["cla-sweep", "predict", *arguments])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code, *capfd.readouterr()

    return invoke_predict


@pytest.fixture
def predict(invoke_predict, tmp_path):
    """Predicts from a text, and returns the output's cells as they were written."""

    def predict(text, *arguments):
        (tmp_path / "new.csv").write_text(text)
        code, output, stderr = invoke_predict("best.json", "new.csv", *arguments)
        assert code == 0, stderr
        return pd.read_csv(io.StringIO(output), dtype=str, na_filter=False)

    return predict
