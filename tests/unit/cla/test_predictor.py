"""Invariants of the predictor's results, and its validation of input."""

import copy
import hashlib
import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from cla.jit.state import State
from cla.kernels.network import run_steps
from tests.formats.samples import COUNTS
from tests.support.networks import draw_params, draw_rows, get_row_context

fast_settings = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10_000)


def generate_logistic(n_steps):
    values = [0.4]
    while len(values) < n_steps:
        values.append(3.6 * values[-1] * (1 - values[-1]))
    return np.array(values)


@pytest.mark.parametrize(
    ("params", "digest"),
    [
        ({}, "0fa46c0e9702"),
        ({"alpha": 0.25, "second_layer_start": 1000, "decode_from": "predictive"}, "355ef9305eed"),
        ({"pooler": "conventional", "update_method": "C", "cells_per_column": 32}, "2dd0b12c1c76"),
        ({"decoder": "vote", "boost_strength": 2, "horizon": 2}, "8d079e5a1a97"),
    ],
    ids=str,
)
def test_results_are_the_same_in_every_version_and_on_every_machine(params, digest):
    trace = cla.Predictor(cla.Params.preset("nupic", **params), seed=1).trace(
        cla.Rows(generate_logistic(5000))
    )
    table = np.array([trace.forecasts, *map(trace.counts.get, COUNTS)], "<f8")
    assert hashlib.sha256(table.tobytes()).hexdigest()[:12] == digest


@fast_settings
@given(seeds, st.lists(st.integers(0, 200), max_size=5))
def test_splitting_rows_into_calls_changes_nothing(seed, split_points):
    rows = draw_rows(seed)
    params = draw_params(seed, shares={"time_of_day": 1, "heat": 1, "shift": 1})
    calibration = cla.Calibration.fit(rows[:100])
    batched, split, stepped = (cla.Predictor(params, calibration=calibration) for _ in range(3))
    expected = batched.trace(rows)
    bounds = [0, *sorted(split_points), len(rows)]
    parts = [split.trace(rows[a:b]).forecasts for a, b in itertools.pairwise(bounds)]
    np.testing.assert_array_equal(np.concatenate(parts), expected.forecasts)
    for row, value in enumerate(rows.values):
        np.testing.assert_equal(
            stepped.step(value, **get_row_context(rows, row)), expected.forecasts[row]
        )
        np.testing.assert_equal(stepped.anomaly_score, expected.anomaly_scores[row])


@fast_settings
@given(seeds, st.integers(1, 199))
def test_later_rows_change_no_earlier_forecast(seed, row):
    values = draw_rows(seed).values
    altered = np.concatenate([values[:row], 1 - values[row:]])
    first, second = (cla.Predictor(draw_params(seed)).run(v) for v in (values, altered))
    np.testing.assert_array_equal(first[:row], second[:row])


@fast_settings
@given(seeds, st.integers(1, 100))
def test_inactive_parameters_change_nothing(seed, n_steps):
    params, other = draw_params(seed), draw_params(seed + 1).to_flat_dict()
    changes = {
        name: other[name] for name in params.get_inactive_parameters(n_steps) if name in other
    }
    changed = cla.Params(**params.to_flat_dict() | changes)
    values = draw_rows(seed).values[:n_steps]
    traces = [cla.Predictor(variant).trace(cla.Rows(values)) for variant in (params, changed)]
    for trace in traces:  # A layer that never starts is listed, with counts of 0.
        for name in [name for name, counts in trace.counts.items() if not counts.any()]:
            del trace.counts[name]
    np.testing.assert_equal(*traces)


def test_alpha_matters_only_through_its_integer_threshold():
    values = generate_logistic(2000)
    a, b, c = (cla.Params(alpha=alpha, second_layer_start=100) for alpha in (0.6, 0.65, 0.55))
    assert (
        a.get_canonical_params(2000) == b.get_canonical_params(2000) != c.get_canonical_params(2000)
    )
    assert a.get_canonical_params(100) == cla.Params().get_canonical_params(100)
    traces = [cla.Predictor(p).trace(cla.Rows(values)).counts["case_3"].tolist() for p in (a, b, c)]
    assert traces[0] == traces[1] != traces[2]


def test_the_seed_matters():
    first, repeated, other = (
        cla.Predictor(seed=seed).run(generate_logistic(1000)) for seed in (1, 1, 2)
    )
    assert first.tolist() == repeated.tolist() != other.tolist()


def test_capacity_changes_nothing():
    values, params = np.random.default_rng(0).random(600), cla.Params(alpha=0, second_layer_start=0)
    growing, unconstrained = cla.Predictor(params), cla.Predictor(params)
    for memory in (
        unconstrained._network.layers[0].memory,
        unconstrained._network.layers[1].memory,
    ):
        memory.reserve_segments(params.max_segments)
        memory.segments.synapses.index.reserve_entries(2_000_000)
    first_capacity = len(growing._network.layers[0].memory.segments.cells)
    np.testing.assert_equal(growing.trace(cla.Rows(values)), unconstrained.trace(cla.Rows(values)))
    assert growing._network.layers[0].memory.segments.size > 2 * first_capacity


def test_exhausting_storage_indices_at_the_cap_changes_nothing():
    values, params = np.random.default_rng(0).random(900), cla.Params(max_segments=500)
    constrained, unconstrained = cla.Predictor(params), cla.Predictor(params)
    for model in (constrained, unconstrained):
        model.run(values[:20])
    limited, unlimited = (
        model._network.layers[0].memory.segments for model in (constrained, unconstrained)
    )
    assert limited.size == 500
    limited.max_allocated = limited.n_allocated
    np.testing.assert_equal(
        constrained.trace(cla.Rows(values)), unconstrained.trace(cla.Rows(values))
    )
    assert limited.max_allocated == limited.n_allocated < unlimited.n_allocated


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_independent(duplicate):
    values = generate_logistic(600)
    model = cla.Predictor()
    model.run(values[:300])
    clone = duplicate(model)
    np.testing.assert_array_equal(model.run(values[300:]), clone.run(values[300:]))


def test_one_compilation_serves_all_parameters_and_array_types():
    read_only = generate_logistic(20)
    read_only.flags.writeable = False
    for seed, values in enumerate(
        [read_only, generate_logistic(40)[::2], np.float32([1, 0]), [0, 1], []]
    ):
        assert len(cla.Predictor(draw_params(seed), seed=seed).run(values)) == len(values)
    cla.Predictor(cla.Params(boost_strength=1, classifier_rate=1)).step(1)
    assert len(run_steps.signatures) == 1


def count_bytes(field):
    if isinstance(field, State):
        return sum(map(count_bytes, field.__getstate__().values()))
    return sum(map(count_bytes, field)) if isinstance(field, tuple) else getattr(field, "nbytes", 0)


def test_noise_stops_growing_the_model_at_the_cap():
    params = cla.Params(max_segments=2000, alpha=0.5, second_layer_start=0)
    model, sizes = cla.Predictor(params), []
    for noise in np.random.default_rng(0).random((3, 2000)):
        model.run(noise)
        sizes.append(count_bytes(model._network))
    assert model._network.layers[0].memory.segments.size == 2000
    assert model._network.layers[1].memory.segments.size == 2000
    assert sizes[1] == sizes[2]


@pytest.mark.parametrize("rate", [0.001, 10])
@pytest.mark.parametrize(("low", "high"), [(-9e12, -8e12), (-1e-9, 1e-9)])
def test_the_classifier_stays_in_the_data_at_any_rate(rate, low, high):
    values = np.random.default_rng(0).choice(np.linspace(low, high, 7), 1000)
    params = cla.Params(classifier_rate=rate, classifier_tolerance=0, cells_per_column=32)
    trace = cla.Predictor(params, calibration=cla.Calibration.from_range(low, high)).trace(
        cla.Rows(values)
    )
    assert set(trace.forecasts) <= set(values)
    assert trace.counts["fallbacks"].mean() < 0.5


def test_infinity_is_rejected_before_anything_is_learned():
    model = cla.Predictor()
    with pytest.raises(ValueError, match="finite"):
        model.run([0.5] * 2000 + [np.inf])
    with pytest.raises(ValueError, match="value is -inf but must be finite"):
        model.step(-np.inf)
    assert model._network.step == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_columns": 64, "n_active_columns": 80}, r"is 80 but must not exceed n_columns \(64\)"),
        ({"n_new_synapses": 33}, "must not exceed max_synapses_per_segment"),
        ({"pooler": "conventional", "potential_radius": 3}, "the 7 bits within potential_radius"),
        ({"shares.value": 0}, "at least one must be above 0"),
        ({"shares": {"value": 0, "change": 1}, "decoder": "vote"}, "for the vote decoder"),
        ({"shares.time_of_day": 1}, "the series has no such field"),
        ({"alpha": float("nan")}, "alpha"),
        ({"alpah": 0.5}, "alpah"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        cla.Predictor(cla.Params(**params))


def test_dotted_and_nested_keys_are_equivalent():
    params = cla.Params(**{"shares.change": 2, "shares": {"period": 1}})
    assert params.shares == {"change": 2, "period": 1, "value": 1}
    assert cla.Params(**json.loads(json.dumps(params.to_flat_dict()))) == params


def test_from_config(tmp_path):
    datasets = [
        {"name": name, "calibration": {"low": 0, "high": high}}
        for name, high in [("small", 1), ("large", 100)]
    ]
    config = {"format": 1, "model": "cla", "params": {"n_ar": 12}, "seed": 3, "datasets": datasets}
    path = tmp_path / "best.json"
    path.write_text(json.dumps([config, config | {"seed": 4}]))
    model = cla.Predictor.from_config(path, dataset="large")
    assert (model.params.n_ar, model.seed, model.calibration.high) == (12, 3, 100)
    for change, message in [
        ({}, "name one of small, large"),
        ({"model": "lstm"}, "must be 'cla'"),
        ({"format": 99}, "has format 99.*upgrade"),
        ({"format": None}, "not an exported config"),
    ]:
        path.write_text(json.dumps(config | change))
        with pytest.raises(ValueError, match=message):
            cla.Predictor.from_config(path)
