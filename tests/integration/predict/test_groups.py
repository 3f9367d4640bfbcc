"""A long-format file with many series."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from sweeps.errors import UserError
from sweeps.exports.building import export as export_sweep
from sweeps.exports.replay import replay_export
from sweeps.predict import predict_frame, series_update
from sweeps.reporting.report.outline import build_page

PARAMS = {"decoder": "regression", "linear_part": True, "horizon": "1..3", "shares.time_of_day": 0}
DAYS = pd.date_range("2024-01-01", periods=150)


def create_store(name, seed, days=DAYS):
    noise = np.random.default_rng(seed).normal(0, 1, len(days))
    return pd.DataFrame(
        {
            "day": days,
            "store": name,
            "y": ((seed + 1) * (20 + 3 * days.day_of_week + noise)).round(2),
        }
    )


def format_csv(*frames):
    return pd.concat(frames).to_csv(index=False)


STORES = [create_store("a", 0), create_store('=b, "2"', 1), create_store("ü/3", 2)]
UNSWEPT_STORES = [
    create_store("new", 3),
    create_store("short", 4, DAYS[-4:]),
    create_store("flat", 5).assign(y=7),
]


def test_each_series_gets_the_forecasts_that_it_would_alone(export, predict):
    config = export(format_csv(*STORES), params=PARAMS, group_by="store")
    rows = predict_frame(config, pd.concat(STORES).sort_values("day", ascending=False))
    for frame in STORES:
        ungrouped = predict_frame(export(format_csv(frame), params=PARAMS), frame)
        grouped = rows[rows.series == frame.store[0]].drop(columns="series")
        pd.testing.assert_frame_equal(grouped.reset_index(drop=True), ungrouped)
    export(format_csv(*STORES), params=PARAMS, group_by="store")
    assert predict(format_csv(*STORES), "--last").series[::3].tolist() == ["a", '\'=b, "2"', "ü/3"]


def test_a_row_of_dashes_and_a_combining_accent_change_nothing(export, predict):
    export(clean := format_csv(*STORES), params=PARAMS, group_by="store")
    saved = clean.replace("y\n", "y\n,,-\n", 1).replace("ü", "u\N{COMBINING DIAERESIS}", 9)
    pd.testing.assert_frame_equal(predict(saved), predict(clean))


def test_a_no_break_space_does_not_split_a_series(export, predict):
    export(
        clean := format_csv(create_store("North Side", 0), STORES[0]),
        "last_value",
        group_by="store",
    )
    pd.testing.assert_frame_equal(predict(clean.replace(" ", "\N{NBSP}", 1)), predict(clean))


@pytest.mark.parametrize("max_history", [5000, 80])
def test_one_state_continues_new_short_and_constant_series(
    max_history, export, predict, invoke_predict, monkeypatch
):
    monkeypatch.setattr(series_update, "MAX_REPLAYED_ROWS", max_history)
    export(format_csv(*STORES), params=PARAMS, group_by="store")
    frame = pd.concat([*STORES, *UNSWEPT_STORES])
    frame = frame.assign(y=frame.y.mask(frame.day == DAYS[99]))
    one_pass = predict(format_csv(frame))
    spans = itertools.pairwise([0, 30, 61, 100, 149, 150])
    chunks = pd.concat(
        [
            predict(format_csv(frame[frame.day.isin(DAYS[a:b])]), "--state", "s.npz")
            for a, b in spans
        ]
    )
    columns = ["series", "time", "step", "forecast", "low_80", "high_95"]
    assert sorted(chunks[columns].to_numpy().tolist()) == sorted(
        one_pass[columns].to_numpy().tolist()
    )

    last = predict(format_csv(frame), "--last").set_index("series")
    assert set(last.forecast["short"]) == set(last.value["short"])
    assert set(last.forecast["flat"]) == {"7"}
    expected = 4 * (20 + 3 * pd.to_datetime(last.target_time["new"]).dt.day_of_week)
    np.testing.assert_allclose(last.forecast["new"].astype(float), expected, atol=8)
    message = invoke_predict("best.json", "new.csv")[2]
    for note in ["their forecast: 'short'", "constant: 'flat'", "first rows: 'new'"]:
        assert note in message


def test_a_repeated_time_names_its_series_and_line(export):
    text = format_csv(STORES[0], STORES[2], STORES[2][10:11])
    with pytest.raises(UserError, match=r"line 302: series 'ü/3' has the same time as in line 162"):
        export(text, group_by="store")


def test_many_series_are_pruned_on_a_growing_sample(tmp_path):
    Path("all.csv").write_text(
        format_csv(*(create_store(f"s{n}", n, DAYS[:60]) for n in range(40)), *UNSWEPT_STORES[1:])
    )
    options = {
        "group_by": "store",
        "horizon": "1..2",
        "model": "linear",
        "trials": 14,
        "sampler": "random",
        "lookahead": 0,
        "compare": [],
    }
    record = run_inline("all.csv", tmp_path, **options)
    assert len(record.manifest.cases) == 40
    assert "too short or constant: " in record.manifest.cases[0].summary
    sizes = {sum(map(len, trial.keys)) for trial in record.list_trials()}
    assert {16, 40} <= sizes <= {16, 32, 40}
    [config] = json.loads(json.dumps(export_sweep(record)))
    assert replay_export(config, tmp_path) == config["score"]
    assert "steps" in {figure.name for figure in build_page(record).figures}

    Path("all.csv").write_text(
        format_csv(*(create_store(f"t{n}", n, DAYS[:60]) for n in range(40)))
    )
    with pytest.raises(UserError, match="other series"):
        run_inline("all.csv", tmp_path, **options)
