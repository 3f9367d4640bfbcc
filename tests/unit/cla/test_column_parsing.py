"""`run`, `step` and the LSTM parse a row's time, numbers and labels identically."""

import numpy as np
import pandas as pd
import pytest

import cla
from sweeps import models

N_ROWS = 96
VALUES = np.arange(N_ROWS) * 7 % 11 / 11
TIMES = pd.date_range("2024-06-01", periods=N_ROWS, freq="h")
ZONED = TIMES.tz_localize("Asia/Tokyo")
LABELS = np.resize(["1", "2", "3", ""], N_ROWS)
NUMBERS = np.resize([1, 2, 3, np.nan], N_ROWS)
FLAGS = np.arange(N_ROWS) % 5 == 0
PLAIN = {"times": TIMES.to_numpy(), "shift": LABELS, "temp": NUMBERS, "flag": FLAGS.astype(str)}
SHARES = dict.fromkeys(["time_of_day", "shift", "temp", "flag"], 1)
REPRESENTATIONS = {
    "a zoned index": {"times": ZONED},
    "a zoned series": {"times": pd.Series(ZONED)},
    "zoned in Arrow": {"times": pd.Series(ZONED).convert_dtypes(dtype_backend="pyarrow")},
    "zoned datetimes": {"times": list(ZONED.to_pydatetime())},
    "text with offsets": {"times": [time.isoformat() for time in ZONED]},
    "labels as floats": {"shift": NUMBERS},
    "labels as integers": {"shift": pd.Series(NUMBERS).astype("Int64")},
    "labels in a list": {"shift": [label or float("nan") for label in LABELS.tolist()]},
    "labels as categories": {"shift": pd.Series(NUMBERS).astype("category")},
    "numbers with None": {"temp": [None if n != n else n for n in NUMBERS]},
    "numbers with NA": {"temp": pd.Series(NUMBERS).astype("Float64").astype(object)},
    "booleans": {"flag": FLAGS},
}


def create_rows(columns):
    return cla.Rows(VALUES, columns["times"], {k: v for k, v in columns.items() if k != "times"})


def build_model(model="cla", **params):
    calibration = cla.Calibration.fit(create_rows(PLAIN))
    return models.MODELS[model].build({"shares": SHARES, **params}, seed=0, calibration=calibration)


def run_by_step(columns):
    model = build_model(decoder="regression", decode_from="active")
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [
        model.step(v, time=row["times"], inputs=row) for v, row in zip(VALUES, records, strict=True)
    ]


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_every_representation_gives_the_same_forecasts(name):
    columns, expected = PLAIN | REPRESENTATIONS[name], run_by_step(PLAIN)
    model = build_model(decoder="regression", decode_from="active")
    assert model.trace(create_rows(columns)).forecasts.tolist() == run_by_step(columns) == expected
    plain, variant = (
        build_model("lstm", units=2).trace(create_rows(table)) for table in (PLAIN, columns)
    )
    np.testing.assert_array_equal(variant.forecasts, plain.forecasts)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("times", pd.NaT, "follows time_of_day"),
        ("times", None, "follows time_of_day"),
        ("temp", np.inf, "temp is inf"),
        ("temp", "warm", "temp is 'warm'"),
    ],
)
def test_an_invalid_value_is_rejected_by_every_entry_point(name, value, message):
    columns = PLAIN | {name: [value, *PLAIN[name][1:]]}
    with pytest.raises(ValueError, match=message):
        run_by_step(columns)
    for model in (build_model(), build_model("lstm", units=2)):
        with pytest.raises(ValueError, match=message):
            model.trace(create_rows(columns))


def test_a_missing_label_is_no_category():
    rows = cla.Rows(VALUES[:4], inputs={"shift": ["day", None, float("nan"), 3.0]})
    assert cla.Calibration.fit(rows).categories == {"shift": ("3", "day")}


@pytest.mark.parametrize("name", ["params", "seed", "calibration"])
def test_constructor_arguments_are_read_only(name):
    model = cla.Predictor()
    with pytest.raises(AttributeError):
        setattr(model, name, getattr(model, name))
