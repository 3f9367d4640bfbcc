"""The logged model returns what `predict` and `detect` return, and reports what they report."""

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowException

from sweeps.api import run_inline
from sweeps.data import split
from sweeps.exports.building import export
from sweeps.predict import detect_frame, predict_frame
from sweeps.reporting.mirror import sync_sweep
from tests.support.tracking import SINGLE_TRIAL, assert_tables_equal, write_load_file

RIVER_MODEL = """
from river import stats

class RunningMean:
    def __init__(self, factor=0.05):
        self.mean = stats.EWMean(factor)

    def step(self, value):
        self.mean.update(value)
        return self.mean.get()
"""


def test_series_beyond_the_sweeps_limit_continue(runs_directory, tmp_path, load_model, monkeypatch):
    monkeypatch.setattr(
        split, "MAX_SWEPT_SERIES", 16
    )  # A sweep of 500 series takes 15 CPU-seconds.
    series_count, days = (
        split.MAX_SWEPT_SERIES + 20,
        pd.date_range("2024-01-01", periods=43, tz="Asia/Tokyo"),
    )
    frame = pd.MultiIndex.from_product(
        [[f"store {index}" for index in range(series_count)], days], names=["store", "day"]
    ).to_frame(index=False)
    noise = np.random.default_rng(0).normal(size=len(frame))
    frame["sold"] = (40 + 9 * (frame.day.dt.day_of_week > 4) + noise).round(2)
    is_history = frame.day < days[-1]
    frame.loc[is_history & (frame.store == "store 0"), "sold"] = 7.0  # Not swept: constant.
    frame[is_history].to_parquet(path := tmp_path / "sales.parquet")
    keys = {"model": "seasonal", "search": {}, "compare": [], "confirm": False}
    record = run_inline(path, runs_directory, group_by="store", **keys)
    assert len(record.manifest.cases) == split.MAX_SWEPT_SERIES
    model = load_model(record, sync_sweep(record))

    new_rows = frame[frame.day == days[-1]]
    with pytest.warns(UserWarning, match="calibrated on their own first rows"):
        forecasts = model.predict(new_rows)
    assert len(forecasts) == series_count
    assert_tables_equal(forecasts, predict_frame(export(record)[0], frame, last=True))
    assert (forecasts.forecast != forecasts.value).all()

    # Without a new row, the last forecasts come from the state, with their time zone.
    with pytest.warns(UserWarning):
        forecasts = model.predict(frame[frame.day == days[-2]], params={"last": True})
    expected = predict_frame(export(record)[0], frame[is_history], last=True)
    columns = ["series", "target_time", "forecast"]
    assert_tables_equal(forecasts[columns], expected[columns])


def test_a_users_model_continues_and_lists_its_imports(runs_directory, tmp_path, load_model):
    """The class has no `save`, so the logged model replays the sweep's rows."""
    frame = write_load_file(path := tmp_path / "load.csv")
    frame[:200].to_csv(path, index=False)
    (tmp_path / "mean.py").write_text(RIVER_MODEL)
    name = f"{tmp_path}/mean.py:RunningMean"
    record = run_inline(path, runs_directory, **SINGLE_TRIAL | {"model": name})
    model = load_model(record, sync_sweep(record))
    expected = predict_frame(export(record)[0], frame, model=name)
    assert_tables_equal(model.predict(frame[200:]), expected[200:])

    with pytest.warns(UserWarning, match="1 gap in time .* 11 steps, after 2024-01-09 07:00"):
        forecasts = model.predict(frame[210:])
    with_gap = predict_frame(export(record)[0], frame.drop(range(200, 210)), model=name)
    assert_tables_equal(forecasts, with_gap[200:])
    cold = model.predict(frame[200:], params={"cold_start": True})
    assert_tables_equal(cold, predict_frame(export(record)[0], frame[200:], model=name))

    [requirements] = runs_directory.glob("mlflow.artifacts/*/models/*/artifacts/requirements.txt")
    assert "river" in [line.partition("==")[0] for line in requirements.read_text().split()]


def test_a_detector_raises_the_alarms_of_detect(runs_directory, tmp_path, load_model):
    frame = write_load_file(path := tmp_path / "load.csv", row_count=1500).assign(incident=0)
    for row in (600, 900, 1350):
        frame.loc[row : row + 5, ["kw", "incident"]] = [150.0, 1]
    frame.to_csv(path, index=False)
    keys = {"trials": 1, "compare": [], "confirm": False}
    record = run_inline(path, runs_directory, column="kw", labels="incident", **keys)
    model = load_model(record, sync_sweep(record))
    alarms = model.predict(frame)
    assert_tables_equal(alarms, detect_frame(frame, export(record)[0]))
    measured = record.get_curves(record.confirmation.measured[0].keys[0][0])["alarms"]
    measured = measured[measured >= record.manifest.cases[0].score_from]
    assert len(measured)
    np.testing.assert_array_equal(np.flatnonzero(alarms.alarm), measured)
    with pytest.raises(MlflowException, match="warm-up"):
        model.predict(frame[:20])
