"""Multi-step forecasts, their intervals and their target times."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from sweeps.errors import UserError
from sweeps.predict import Deployment, predict_frame

LINEAR = {"decoder": "regression", "linear_part": True, "horizon": "1..6"}
DAYS = pd.date_range("2022-01-03", "2024-03-31")


def format_csv(frame):
    return frame.to_csv(index=False)


def create_noise_frame(times, seed=0):
    return pd.DataFrame({"ds": times, "y": np.random.default_rng(seed).normal(50, 1, len(times))})


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    promo = (rng.random(len(DAYS)) < 0.1).astype(int)
    frame = create_noise_frame(DAYS).assign(promo=promo, temp=rng.normal(size=len(DAYS)))
    return frame.assign(
        y=(frame.y + 40 * promo + 3 * frame.temp).mask(frame.index >= len(DAYS) - 6)
    )


@pytest.mark.parametrize("model", ["cla", "linear", "seasonal", "autoregression"])
def test_chunks_give_every_step_of_one_pass_wherever_blank_rows_are_split(
    model, frame, export, predict
):
    frame.loc[500:523, "kw"] = np.nan
    export(format_csv(frame), model, LINEAR if model == "cla" else {"horizon": "1..6"})
    one_pass = predict(format_csv(frame))
    assert one_pass.step.tolist() == list("123456") * len(frame)
    cuts = itertools.pairwise([0, 451, 505, 510, 530, 600])
    chunks = pd.concat([predict(format_csv(frame[a:b]), "--state", "s.npz") for a, b in cuts])
    assert chunks.to_numpy().tolist() == one_pass.to_numpy().tolist()
    repeated = predict(format_csv(frame), "--state", "s.npz", "--overlap", "skip", "--last")
    assert repeated.forecast.tolist() == one_pass.forecast[-6:].tolist()
    assert (
        predict(format_csv(frame), "--last").to_numpy().tolist()
        == one_pass[-6:].to_numpy().tolist()
    )

    ordered = one_pass[300:][["low_95", "low_80", "forecast", "high_80", "high_95"]].astype(float)
    assert (np.diff(ordered) >= 0).all()


@pytest.mark.parametrize("horizon", [6, "1..6"])
def test_a_day_of_blank_values_is_forecast_from_the_last_one(horizon, frame, export):
    truth = frame.set_index("time").kw.copy()
    frame.loc[500:523, "kw"] = np.nan
    rows = predict_frame(export(format_csv(frame), params=LINEAR | {"horizon": horizon}), frame)
    blank, before = (
        rows[rows.time.between(*frame.time[ends])] for ends in ([500, 523], [476, 499])
    )
    assert np.abs(blank.forecast - truth[blank.target_time].to_numpy()).mean() < 2.5
    assert (blank.high_95 - blank.low_95).mean() > 1.3 * (before.high_95 - before.low_95).mean()


WORKING_HOURS = pd.date_range("2024-01-01", "2024-04-05", freq="h")
CALENDARS = {
    "Monday to Saturday": DAYS[DAYS.day_of_week < 6],
    "with a holiday": DAYS[(DAYS.day_of_week < 6) & (DAYS != "2024-03-08")],
    "seven days, then five": DAYS[(DAYS.day_of_week < 5) | (DAYS < "2023-10")],
    "five days, then seven": DAYS[(DAYS.day_of_week < 5) | (DAYS > "2024-02")],
    "three days a week": DAYS[DAYS.day_of_week.isin([0, 2, 4])],
    "business hours": WORKING_HOURS[
        WORKING_HOURS.hour.isin(range(9, 17)) & (WORKING_HOURS.day_of_week < 5)
    ],
    "business month ends": pd.date_range("2012", "2024-11-01", freq="BME"),
    "business month starts": pd.date_range("2012", "2024-11-01", freq="BMS"),
    "month ends": pd.date_range("2012", "2024-11-01", freq="ME"),
    "days with chance gaps": DAYS[
        (np.random.default_rng(0).random(len(DAYS)) < 0.85) | (DAYS > "2024-03-15")
    ],
}


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize("omitted_count", [6, 8])
def test_future_times_keep_the_recent_calendar(name, omitted_count, export):
    frame = create_noise_frame(CALENDARS[name][:-omitted_count])
    rows = predict_frame(
        export(format_csv(frame), "last_value", {"horizon": "1..6"}), frame, last=True
    )
    assert rows.target_time.tolist() == CALENDARS[name][-omitted_count:][:6].tolist()


def test_rows_without_a_value_give_the_future_and_may_get_values_later(frame, export, predict):
    export(format_csv(frame), "linear", {"horizon": "1..2"})
    future_rows = pd.DataFrame({"time": frame.time[[593, 599]], "kw": np.nan})
    rows = predict(format_csv(pd.concat([frame[:590], future_rows])), "--last", "--state", "s.npz")
    assert rows.target_time.tolist() == future_rows.time.astype(str).tolist()
    later = predict(format_csv(frame[590:]), "--state", "s.npz")
    assert later.to_numpy().tolist() == predict(format_csv(frame))[-20:].to_numpy().tolist()


@pytest.mark.parametrize(("model", "params"), [("cla", LINEAR), ("lstm", {"horizon": "1..2"})])
def test_only_known_inputs_are_read_ahead(model, params, sales, export):
    shares = {"shares.promo": 1, "shares.temp": 1}
    config = export(
        format_csv(sales), model, params | shares, column="y", known="promo", inputs="temp"
    )
    original = predict_frame(config, sales)
    is_earlier = original.time < DAYS[700]
    for column, is_read in [("promo", True), ("temp", False), ("y", False)]:
        changed = sales.assign(
            **{column: sales[column].mask(sales.index == 700, sales[column][700] + 1)}
        )
        differs = predict_frame(config, changed).forecast != original.forecast
        assert differs[is_earlier].any() == is_read
        assert differs[~is_earlier].any()


def test_a_known_input_without_a_value_is_refused_by_its_line(sales, export, invoke_predict):
    export(format_csv(sales), params=LINEAR | {"shares.promo": 1}, column="y", known="promo")
    for frame, line in [
        (sales[:-1], len(sales) - 5),
        (sales.assign(promo=sales.promo.mask(sales.index == 70)), 72),
    ]:
        Path("new.csv").write_text(format_csv(frame))
        code, output, message = invoke_predict("best.json", "new.csv")
        assert (code, output) == (2, "")
        assert f"line {line}: " in message
        assert "'promo'" in message


def test_a_sweep_uses_known_inputs_and_reports_the_coverage(sales, tmp_path):
    sales.to_csv("sales.csv", index=False)
    options = {"column": "y", "known": ["promo"], "horizon": "1..3", "trials": 1, "confirm": False}
    record = run_inline("sales.csv", tmp_path, **options)
    winner = record.verdict.winner
    assert winner.datasets[0].mae < 3.2  # The unknown temperature alone leaves 2.5.
    assert winner.coverage == pytest.approx({80: 0.8, 95: 0.95}, abs=0.06)
    assert all(model.coverage for model in record.verdict.models)
    with pytest.raises(UserError, match=r"sales.csv .* line 326.* horizon 400"):
        run_inline("sales.csv", tmp_path / "other", **options | {"horizon": "1..400"})


def test_intermittent_demand_shows_its_bias_and_rmse_removes_it(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.date_range("2018", periods=3000)
    pd.DataFrame({"ds": days, "y": rng.integers(1, 9, 3000) * (rng.random(3000) < 0.3)}).to_csv(
        "d.csv", index=False
    )
    options = {"search": {}, "confirm": False, "compare": []}
    by_mae, by_rmse = (
        run_inline("d.csv", tmp_path, name=name, objective=name, **options).verdict
        for name in ("mae", "rmse")
    )
    assert "less than the truth; `objective: rmse`" in " ".join(by_mae.sentences)
    demand = by_rmse.winner.datasets[0]
    assert abs(demand.bias) < 0.08 * demand.mae / demand.wape


def test_a_deployment_continues_in_memory(frame, export):
    config = export(format_csv(frame), params=LINEAR)
    deployment = Deployment(config)
    chunks = [
        chunk.to_frame()
        for part in (frame[:451], frame[451:])
        for chunk in deployment.advance(deployment.read(part))
    ]
    pd.testing.assert_frame_equal(
        pd.concat(chunks, ignore_index=True), predict_frame(config, frame)
    )


@pytest.mark.parametrize("is_grouped", [False, True])
def test_without_a_new_value_the_last_forecasts_use_the_latest_known_inputs(
    is_grouped, sales, export, predict, invoke_predict
):
    sales = sales.assign(store="a")
    options = {"column": "y", "known": "promo", **({"group_by": "store"} if is_grouped else {})}
    export(format_csv(sales), "linear", {"horizon": "1..6", "shares.promo": 1}, **options)
    arguments = ["--last", "--state", "s.npz", "--overlap", "skip"]
    first = predict(format_csv(sales), *arguments)
    assert predict(format_csv(sales), *arguments).forecast.tolist() == first.forecast.tolist()
    sales.loc[len(sales) - 2, "promo"] ^= 1
    revised = predict(format_csv(sales), "--last").forecast.tolist()
    assert revised != first.forecast.tolist()
    assert predict(format_csv(sales), *arguments).forecast.tolist() == revised
