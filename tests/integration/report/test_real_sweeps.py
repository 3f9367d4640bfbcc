"""Reports of real evaluations on files with gaps or extreme values."""

import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from sweeps.exports.building import export
from sweeps.predict import predict_frame
from sweeps.reporting.report import build_page
from sweeps.tasks.forecasting.report.forecasts import build_forecast_panel

WAVE = np.sin(np.arange(900) / 5)


def run_file_sweep(directory, values, **spec):
    times = pd.date_range("2024-01-01", periods=len(values), freq="h")
    pd.DataFrame({"time": times, "kw": values}).to_csv(directory / "load.csv", index=False)
    defaults = {"search": {}, "compare": ["lookup"], "confirm": {"seeds": 2}}
    return run_inline({"datasets": [str(directory / "load.csv")], **defaults, **spec}, directory)


def test_forecasts_are_those_of_predict_at_their_dates_with_gaps_left_open(tmp_path):
    times = pd.date_range("2024-01-01", periods=950, freq="h").delete(range(800, 850))
    pd.DataFrame({"time": times, "kw": WAVE}).to_csv(path := tmp_path / "load.csv", index=False)
    record = run_inline(path, tmp_path, search={}, compare=[], confirm={"seeds": 2}, horizon="1..3")
    panel = build_forecast_panel(record, 0, record.confirmation.exported[0])
    truth, *forecasts = panel.lines
    assert (panel.x_label, panel.y_label) == ("time", "kw")
    assert truth.x[np.isnan(truth.y)].tolist() == [times[800]]
    rows = predict_frame(export(record)[0], path).set_index(["step", "target_time"]).forecast
    for step, line in zip([1, 3], forecasts, strict=True):
        np.testing.assert_array_equal(line.y, rows[step][line.x])
    verdict_text = " ".join(record.verdict.sentences)
    assert "is not the papers' CLA" in verdict_text
    assert "its linear part alone has" in verdict_text


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.where(np.arange(900) // 250 % 2, WAVE, np.nan), id="long gaps"),
        pytest.param(np.where(np.arange(900) < 700, WAVE, 0), id="a tail of zeros"),
        pytest.param(1e12 + 1e3 * WAVE, id="huge values"),
    ],
)
def test_degenerate_series_give_a_verdict_and_figures_without_warnings(tmp_path, values, recwarn):
    record = run_file_sweep(tmp_path, values)
    page = build_page(record)
    has_ratio = np.ptp(values[720:]) != 0
    score = record.verdict.winner.score
    assert score.high is not None if has_ratio else score is None
    assert [figure.name for figure in page.figures] == [
        *(["scores"] if has_ratio else []),
        "error",
        "transitions",
        "forecasts",
    ]
    assert [str(warning.message) for warning in recwarn] == []
