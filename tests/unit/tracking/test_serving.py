"""Any slice of a table gets the forecasts of one pass, a note, or a refusal."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sweeps.api import run_inline
from sweeps.errors import UserError
from sweeps.exports.building import export
from sweeps.predict import predict_frame, series_update
from sweeps.predict.serving import Served
from tests.support.paths import CHECKOUT
from tests.support.tracking import SINGLE_TRIAL, write_load_file

HISTORY_LENGTH, ROW_COUNT = 100, 120

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:cla-sweep")


def build_models(directory, frame):
    """Sweeps the first rows, and returns the config and its models with and without rows."""
    frame[:HISTORY_LENGTH].to_csv(path := directory / "history.csv", index=False)
    record = run_inline(path, directory / "runs", **SINGLE_TRIAL)
    [config], models = export(record), []
    for omits_rows in (False, True):
        (states := directory / f"states-{omits_rows}").mkdir()
        models.append(Served(config | {"omits_rows": omits_rows}, states))
        models[-1].write_states([record.load_case(0)])
    return config, *models


@pytest.fixture(scope="module", params=["", "+02:00"], ids=["local", "offset"])
def timestamped_models(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("timed")
    frame = write_load_file(directory / "load.csv", ROW_COUNT)
    frame["time"] += request.param
    config, *models = build_models(directory, frame)
    return frame, predict_frame(config, frame), *models


@settings(deadline=None, derandomize=True, database=None, max_examples=8)
@given(st.integers(0, HISTORY_LENGTH), st.integers(HISTORY_LENGTH, ROW_COUNT), st.booleans())
@example(0, ROW_COUNT, False)
@example(HISTORY_LENGTH, ROW_COUNT, False)
@example(HISTORY_LENGTH - 10, HISTORY_LENGTH, True)
def test_a_slice_that_reaches_the_end_of_the_history_equals_one_pass(
    timestamped_models, start, stop, only_last
):
    frame, one_pass, stateful, stateless = timestamped_models
    if stop == HISTORY_LENGTH:
        start, only_last = min(start, stop - 1), True
    first_row = stop - 1 if only_last else HISTORY_LENGTH if start else 0
    expected = one_pass[first_row:stop][["target_time", "forecast", "high_95"]]
    table = stateful.answer(frame[start:stop], only_last=only_last)
    pd.testing.assert_frame_equal(table[expected.columns], expected.reset_index(drop=True))
    if start:
        with pytest.raises(UserError, match="logged without the sweep's rows"):
            stateless.answer(frame[start:stop], only_last=only_last)
    else:
        pd.testing.assert_frame_equal(stateless.answer(frame[:stop], only_last=only_last), table)


def test_an_untrained_start_is_reported_or_requested(timestamped_models):
    frame, _, stateful, stateless = timestamped_models
    with pytest.warns(UserWarning, match="starts untrained"):
        table = stateful.answer(frame[20:60])
    cold = stateless.answer(frame[20:60], cold_start=True, with_notes=True)
    pd.testing.assert_frame_equal(cold, table.assign(notes=""))
    with pytest.raises(UserError, match="logged without"):
        stateless.answer(frame.drop(range(1, 90)))
    with pytest.raises(UserError, match=r"no timestamps.*cold_start"):
        stateful.answer(frame.kw[HISTORY_LENGTH:])


def test_a_history_without_timestamps_is_recognised_by_its_values(tmp_path):
    frame = write_load_file(tmp_path / "load.csv", ROW_COUNT)[["kw"]]
    config, stateful, stateless = build_models(tmp_path, frame)
    expected = predict_frame(config, frame).forecast
    for model in (stateful, stateless):
        forecasts = model.answer(np.nextafter(frame, 0)).forecast
        np.testing.assert_allclose(forecasts, expected)
    new_rows = frame[HISTORY_LENGTH:]
    np.testing.assert_array_equal(stateful.answer(new_rows).forecast, expected[HISTORY_LENGTH:])
    with pytest.raises(UserError, match=r"must start with them \(100 rows\)"):
        stateless.answer(new_rows)


def test_an_overlap_that_cannot_be_compared_is_skipped_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(series_update, "CORRECTABLE_ROWS", 20)
    frame = write_load_file(tmp_path / "load.csv", ROW_COUNT)
    config, stateful, _ = build_models(tmp_path, frame)
    expected = predict_frame(config, frame).forecast[HISTORY_LENGTH:]
    for table in (frame[10:], frame[85:].drop(90)):
        with pytest.warns(UserWarning, match="no row of the sweep is corrected"):
            np.testing.assert_array_equal(stateful.answer(table).forecast, expected)


def test_rounded_values_are_not_another_series(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.predict.merging._MAX_BULK_CORRECTIONS", 10)
    frame = write_load_file(tmp_path / "load.csv", ROW_COUNT)
    frame["kw"] /= 7
    _, stateful, _ = build_models(tmp_path, frame)
    window, new_count = frame[50:], ROW_COUNT - HISTORY_LENGTH
    assert len(stateful.answer(pd.read_json(io.StringIO(window.to_json())))) == new_count
    expected = stateful.answer(window).forecast
    forecasts = stateful.answer(window.astype({"kw": "float32"})).forecast
    np.testing.assert_allclose(forecasts[-new_count:], expected, rtol=1e-4)
    with pytest.raises(UserError, match="another series"):
        stateful.answer(window.assign(kw=window.kw + 1))


def test_the_artifacts_of_a_format_2_model_continue(tmp_path):
    """Such a model has a state without extents, and calls the `Served` that is imported."""
    samples = CHECKOUT / "tests/formats/2"
    config = json.loads((samples / "exports/linear.json").read_text())
    shutil.copy(samples / "states/linear.npz", tmp_path / "0.npz")
    model, frame = Served(config, tmp_path, None), pd.read_csv(samples / "load.csv")
    expected = pd.read_csv(samples / "expected/states/linear.csv").forecast
    table = model.answer(pd.read_csv(samples / "states/linear.csv"), only_last=False)
    np.testing.assert_allclose(table.forecast, expected)
    pd.testing.assert_frame_equal(model.answer(frame), predict_frame(config, frame))
