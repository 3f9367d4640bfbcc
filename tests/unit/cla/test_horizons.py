"""Several steps ahead, inputs that are known ahead, and intervals."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from cla.intervals import Intervals
from cla.params.horizon import list_horizons

SMALL = {"n_columns": 512}
LINEAR = {"decoder": "regression", "linear_part": True, **SMALL}
STEPS = np.arange(1500)


def draw_noise(scale, seed=0, size=None):
    return np.random.default_rng(seed).normal(0, scale, size or len(STEPS))


def build_model(rows, known=(), **params):
    calibration = cla.Calibration.fit(rows[:500], known=known)
    return cla.Predictor(cla.Params.preset("nupic", **params), calibration=calibration)


@settings(derandomize=True, max_examples=60)
@given(st.sets(st.integers(1, 30), min_size=1))
def test_a_horizon_has_one_canonical_form(steps):
    horizon = cla.Params(horizon=list(steps)).horizon
    assert list_horizons(horizon) == tuple(sorted(steps))
    assert cla.Params(horizon=str(horizon)).horizon == horizon
    bands = cla.Params(horizon=horizon).bands
    assert [column for band in bands for column in band] == list(range(len(steps)))


@pytest.mark.parametrize("horizon", [0, "5..2", "1..", [], 1.5, "1..5000", "1-24", None, 10**8])
def test_an_invalid_horizon_is_rejected(horizon):
    with pytest.raises(ValueError, match="horizon"):
        cla.Params(horizon=horizon)


@pytest.mark.parametrize("decoder", ["classifier", "vote", "regression", "local"])
def test_each_step_of_a_plain_decoder_is_that_of_its_own_model(decoder):
    rows = cla.Rows(np.sin(STEPS[:600] * np.pi / 10))
    multi_step = (
        build_model(rows, decoder=decoder, horizon=[1, 3, 7], **SMALL).trace(rows).forecasts
    )
    for column, step in enumerate([1, 3, 7]):
        single_step = (
            build_model(rows, decoder=decoder, horizon=step, **SMALL).trace(rows).forecasts
        )
        np.testing.assert_array_equal(multi_step[:, column], single_step)


SHAPES = {
    "season": 10 * np.sin(STEPS * np.pi / 12) + draw_noise(1),
    "trend": STEPS * 0.5 + draw_noise(1),
    "walk": draw_noise(1).cumsum(),
    "growing season": (1 + STEPS / 500) * (STEPS % 24) + draw_noise(0.1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shared_fits_lose_little_to_a_model_for_each_step(shape):
    rows = cla.Rows(values := SHAPES[shape])
    multi_step = build_model(rows, horizon="1..24", **LINEAR).trace(rows).forecasts
    ratios = []
    for step in (1, 7, 13, 24):
        single_step = build_model(rows, horizon=step, **LINEAR).trace(rows).forecasts
        shared_error, separate_error = (
            np.abs(forecasts[700:-step] - values[700 + step :]).mean()
            for forecasts in (multi_step[:, step - 1], single_step)
        )
        ratios.append(shared_error / separate_error)
    assert np.mean(ratios) < 1.15


@pytest.mark.parametrize("labels", [None, np.array(["", "sale"])])
def test_known_inputs_serve_every_step_by_rows_arrays_or_a_saved_model(labels):
    is_on = np.random.default_rng(1).random(len(STEPS)) < 0.15
    values = 100 + 60 * is_on + draw_noise(2)
    values[[600, 601]] = np.nan
    promo = is_on.astype(float) if labels is None else labels[is_on.astype(int)]
    rows = cla.Rows(values, inputs={"promo": promo}).slice_with_known(
        slice(None), ["promo"], range(1, 7)
    )
    params = {"horizon": "1..6", "shares.promo": 1, **LINEAR}
    expected = build_model(rows, ["promo"], **params).trace(rows).forecasts
    for step in range(1, 7):
        errors = np.abs(expected[900:-step, step - 1] - values[900 + step :])
        assert errors[is_on[900 + step :]].mean() < 5

    model = build_model(rows, ["promo"], **params)
    model.trace(rows[:700])
    model.save(file := io.BytesIO())
    model = cla.Predictor.load(io.BytesIO(file.getvalue()))
    for row in range(700, 760):
        forecasts = model.step(
            values[row], inputs={"promo": promo[row]}, known={"promo": rows.known["promo"][row]}
        )
        np.testing.assert_array_equal(forecasts, expected[row])


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 99), st.sampled_from(["normal", "heavy", "changing", "skewed"]))
def test_intervals_have_nominal_coverage_for_any_split_into_calls(seed, kind):
    rng, n_rows = np.random.default_rng(seed), 6000
    values = {
        "normal": rng.normal(size=n_rows),
        "heavy": rng.standard_t(2, n_rows),
        "changing": rng.normal(size=n_rows) * (1 + 9 * (np.arange(n_rows) // 1500 % 2)),
        "skewed": rng.exponential(size=n_rows),
    }[kind]
    forecasts = np.zeros((n_rows, 2))
    widths = Intervals([1, 5]).compute_half_widths(values, forecasts)
    for column, step in enumerate([1, 5]):
        hits = np.abs(values[1000 + step :, None]) <= widths[1000:-step, column]
        np.testing.assert_allclose(hits.mean(axis=0), [0.8, 0.95], atol=0.025)
    split_intervals = Intervals([1, 5])
    np.testing.assert_array_equal(
        split_intervals.compute_half_widths(values[: seed + 1], forecasts[: seed + 1]),
        widths[: seed + 1],
    )
    np.testing.assert_array_equal(
        split_intervals.compute_half_widths(values[seed + 1 :], forecasts[seed + 1 :]),
        widths[seed + 1 :],
    )
