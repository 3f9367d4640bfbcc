import math
from pathlib import Path

import numpy as np
import pytest

from sweeps.data import load_series, parse_source
from sweeps.data.series import Series
from sweeps.data.synthetic_spec import GENERATED_SERIES
from sweeps.errors import UserError

SIMPLE_SERIES = [name for name in GENERATED_SERIES if name != "switching"]


def load_generated(entry, steps=1000, **options):
    return load_series(parse_source(entry, Path()), steps=steps, horizon=1, **options)


@pytest.mark.parametrize("n_terms", [1, 2, 3, 4, 5])
def test_waves_match_the_double_layer_paper(n_terms):
    def compute_paper_value(t):
        harmonics = [2 * k - 1 for k in range(1, n_terms + 1)]
        return sum(math.sin((t - 1) * n * math.pi / 50) / n for n in harmonics) / 2 + 1 / 2

    series = load_generated("sine" if n_terms == 1 else f"combined_sine_{n_terms}")
    np.testing.assert_allclose(
        series.rows.values, [compute_paper_value(t) for t in range(1, 1001)], atol=1e-12
    )
    assert (series.calibration.low, series.calibration.high) == (-0.01, 1.01)
    assert series.calibration.period == 100


def test_logistic_matches_the_double_layer_paper():
    values = load_generated("logistic").rows.values
    assert values[0] == 0.4
    np.testing.assert_array_equal(values[1:], 3.6 * values[:-1] * (1 - values[:-1]))


def test_noisy_sine_is_scored_against_the_clean_one():
    series = load_generated("noisy_sine")
    np.testing.assert_allclose(series.truth, np.sin(np.arange(1000) * np.pi / 50), atol=1e-12)
    noise = series.rows.values - series.truth
    assert -0.01 <= noise.min() < -0.0099 < 0.0099 < noise.max() <= 0.01


def test_the_source_alone_fixes_the_noise():
    short, long = load_generated("noisy_sine", 300), load_generated("noisy_sine")
    np.testing.assert_array_equal(short.rows.values, long.rows.values[:300])
    assert load_generated({"series": "noisy_sine", "noise_seed": 1}).digest != long.digest


def test_the_last_half_is_scored_unless_all_is():
    assert (load_generated("sine").score_from, load_generated("sine").test_from) == (500, 1000)
    assert load_generated("sine", score_all=True).score_from == 1


@pytest.mark.parametrize("name", SIMPLE_SERIES)
def test_a_saved_series_loads_equal(name, tmp_path):
    series = load_generated(name)
    series.save(tmp_path / "0.npz")
    loaded = Series.load(tmp_path / "0.npz")
    assert (loaded.digest, loaded.calibration) == (series.digest, series.calibration)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("sin", "did you mean 'sine'"),
        ({"path": "a.csv", "colum": "kw"}, "did you mean 'column'"),
        ({"series": "sine", "low": 2}, "low is 2 but must be below high"),
        ({"path": "a.csv", "encoding": "rot13"}, "encoding is 'rot13'"),
        ({"path": "a.csv", "time_zone": "Berlin"}, "IANA"),
        ({"path": "a.csv", "test_from": 0.8}, "test_from is 0.8"),
        ({"series": "sine", "r": 3.9}, "sine has no r; it has period"),
        ({"series": "logistic", "r": 4.5}, "r is 4.5"),
        ("switching", "needs `between`"),
        ({"series": "switching", "between": ["sine", "noisy_sine"]}, "noise of their own"),
        ({"path": "a.csv", "low": 0}, "need as_benchmark"),
        ({"path": "a.csv", "as_benchmark": True, "test_from": 9}, "holds nothing out"),
        (3, "must be a name, a path or a mapping"),
    ],
)
def test_a_bad_entry_is_refused(entry, message):
    with pytest.raises(UserError, match=message):
        parse_source(entry, Path())


def test_waves_are_the_same_under_any_c_library(monkeypatch):
    monkeypatch.setattr(np, "sin", None)
    monkeypatch.setattr(math, "sin", None)
    digests = [load_generated(name, 100).digest[:8] for name in SIMPLE_SERIES]
    assert " ".join(digests[:6]) == "4bd5e1d6 ca157579 50b89bc0 999ee4da fc7a052e e5ecfcdc"
    assert digests[SIMPLE_SERIES.index("logistic")] == "da22b3f7"


def generate_values(series, steps=1000, **shape):
    return load_generated({"series": series, **shape}, steps).rows.values


def test_shape_parameters_are_applied():
    assert generate_values("saw", 5, period=4).tolist() == [0, 0.25, 0.5, 0.75, 0]
    assert generate_values("triangle", 5, period=4, high=2).tolist() == [0, 1, 2, 1, 0]
    assert generate_values("logistic", 2, r=4).tolist() == [0.4, 0.96]
    angles = np.arange(1000)[:, None] * np.arange(1, 50, 2) * 2 * np.pi / 777
    expected = (np.sin(angles) / np.arange(1, 50, 2)).sum(axis=1) / 2 + 0.5
    np.testing.assert_allclose(
        generate_values("combined_sine", period=777, terms=25), expected, atol=1e-12
    )
    series = load_generated({"series": "sine", "period": 80})
    assert (series.name, series.calibration.period) == ("sine_period_80", 80)


@pytest.mark.parametrize("delay", [17, 30])
def test_mackey_glass_satisfies_its_equation(delay):
    fine = [1.2] * (100 * delay + 1)
    for _ in range(10_000):
        delayed = fine[-1 - 100 * delay]
        fine.append(fine[-1] + (0.2 * delayed / (1 + delayed**10) - 0.1 * fine[-1]) / 100)
    actual = generate_values("mackey_glass", 20_000, delay=delay)
    np.testing.assert_allclose(1.5 * actual[:101], fine[100 * delay :: 100], atol=0.01)
    assert 0 < actual.min() < actual.max() < 1
    assert (
        min(np.abs(actual[-2000:] - actual[-2000 - lag : -lag]).max() for lag in range(1, 999))
        > 0.02
    )


@pytest.mark.parametrize("order", ["in_turn", "random"])
def test_switching_series_changes_component_every_interval(order):
    parts = [{"series": "sine"}, {"series": "saw", "high": 0.5}, {"series": "logistic", "r": 3.9}]
    actual = generate_values("switching", between=parts, every=50, order=order)
    is_active = [(generate_values(**part) == actual).reshape(-1, 50).all(axis=1) for part in parts]
    assert (np.sum(is_active, axis=0) == 1).all()
    increments = set(np.diff(np.argmax(is_active, axis=0)) % 3)
    assert increments == ({1} if order == "in_turn" else {1, 2})
    assert (
        generate_values("switching", 420, between=parts, every=50, order=order) == actual[:420]
    ).all()
