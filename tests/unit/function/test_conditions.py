"""A parameter with `when` exists only while its condition holds."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
import sweeps
from sweeps.api import SweepResult
from sweeps.reporting.mirror.runs import build_trial_run
from sweeps.spec import load_cases, load_spec, resolve_spec
from sweeps.spec.space import Space
from sweeps.spec.writing import write_spec
from sweeps.spec.yaml_text import read_yaml
from sweeps.verdicts.importance import find_importances
from tests.support.searches import SMALL_SPEC

SOURCE = """
def evaluate(config):
    expected = {"linear": set(), "rbf": {"gamma"}, "poly": {"gamma", "degree"}}[config["kernel"]]
    assert config.keys() - {"kernel", "offset"} == expected
    assert ("offset" in config) == (config.get("degree") == 3)
    return len(config)
"""
SEARCH = {
    "kernel": ["linear", "rbf", "poly"],
    "gamma": {"low": 0.25, "high": 1, "step": 0.25, "when": {"kernel": ["rbf", "poly"]}},
    "degree": {"values": [2, 3], "when": {"kernel": "poly"}},
    "offset": {"values": [0, 1], "when": {"degree": 3}},
}


def resolve_keys(keys):
    spec = load_spec(keys)
    return resolve_spec(spec, load_cases(spec))


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "train.py").write_text(SOURCE)
    return {"function": f"{tmp_path}/train.py:evaluate", "search": SEARCH}


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc", "cmaes", "grid"])
def test_every_sampler_passes_only_active_parameters(spec, sweep, sampler):
    record = sweep(spec, sampler=sampler)
    trials = record.list_trials()
    assert len(trials) == 1 + 4 + 4 * 3
    assert {trial.state for trial in trials} == {"complete"}
    assert all(trial.score == len(trial.params) for trial in trials)
    assert [trial.params for trial in record.study().trials] == [trial.params for trial in trials]
    if sampler == "grid":
        assert len({repr(trial.params) for trial in trials}) == len(trials)
        assert SweepResult(record).export()["params"] == {"kernel": "linear"}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_a_grid_has_each_distinct_config_once(data):
    names, search = ["a", "b", "c", "d"], {}
    for index, name in enumerate(order := data.draw(st.permutations(names))):
        values = st.sets(st.integers(0, 2), min_size=1).map(lambda values: sorted({0, *values}))
        parents = (
            data.draw(st.dictionaries(st.sampled_from(order[:index]), values)) if index else {}
        )
        search[name] = {"values": [0, 1, 2]} | ({"when": parents} if parents else {})
    expected = set()
    for values in itertools.product(range(3), repeat=len(names)):
        config = {}
        for name, value in zip(order, values, strict=True):
            if all(config.get(key) in x for key, x in search[name].get("when", {}).items()):
                config[name] = value
        expected.add(frozenset(config.items()))

    spec = resolve_keys({"function": "statistics:mean", "search": search, "sampler": "grid"})
    cells = map(spec.main.select_active, map(Space(spec, spec.main).get_cell, range(spec.trials)))
    assert spec.trials == len(expected)
    assert {frozenset(cell.items()) for cell in cells} == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": {"values": ["poly"], "when": {"offset": 1}}}, "cycle: .*kernel needs offset"),
        ({"gamma": {"values": [1], "when": {"gamma": 1}}}, "cycle: gamma needs gamma"),
        ({"gamma": {"values": [1], "when": {"kernel": "ply"}}}, "gamma can never be active"),
        ({"gamma": {"values": [1], "when": {"kernel": "rbf", "degree": 2}}}, "can never be active"),
        ({"offset": {"values": [1], "when": {"gamma": 0.3}}}, "can never be active"),
        ({"offset": {"values": [1], "when": {"gamma": {"low": 0.3, "high": 0.4}}}}, "never"),
        ({"x": {"low": 0, "high": 1}, "y": {"values": [1], "when": {"x": 1}}}, "continuous range"),
        ({"gamma": {"values": [1], "when": {"kernal": "rbf"}}}, "did you mean 'kernel'"),
        ({"gamma": {"values": [1], "when": "rbf"}}, "must be like"),
        ({"gamma": {"values": [1], "low": 0}}, "only other key"),
    ],
)
def test_a_cycle_or_an_impossible_condition_is_refused(spec, changes, message):
    with pytest.raises(sweeps.UserError, match=message):
        resolve_keys(spec | {"search": SEARCH | changes})


def test_a_condition_on_a_fixed_parameter_is_decided_at_once(spec):
    spec |= {"search": {"gamma": SEARCH["gamma"]}}
    assert resolve_keys(spec | {"fixed": {"kernel": "rbf"}}).conditions == {}
    with pytest.raises(sweeps.UserError, match="can never be active"):
        resolve_keys(spec | {"fixed": {"kernel": "linear"}})


def test_a_dry_run_gives_the_same_conditions(spec):
    resolved = resolve_keys(spec)
    assert resolve_keys(read_yaml(write_spec(resolved).encode(), "")).main == resolved.main


def test_the_clas_own_dependencies_are_conditions(sweep):
    search = {"update_method": ["conventional", "A", "B", "C"], "delta_a": [0.01, 0.02]}
    keys = {"datasets": ["logistic"], "steps": 100, "search": search, "sampler": "grid"}
    record = sweep(SMALL_SPEC | keys, trials=None, seeds=1, confirm=False, lookahead=None)
    spec = record.manifest.spec
    assert spec.conditions == {"delta_a": {"update_method": ["A", "C"]}}
    assert len(record.list_trials()) == 6
    for trial in record.list_trials():
        is_active = trial.params["update_method"] in ("A", "C")
        assert ("delta_a" in trial.params) == is_active
        assert ("delta_a" in build_trial_run(record, spec.main, trial).params) == is_active
    params = SweepResult(record).export()["params"]
    assert ("delta_a" in params) == (params["update_method"] in ("A", "C"))
    assert "potential_radius" not in params

    # A higher layer may use the parameter under any method of the first.
    upper = {"datasets": ["sine"], "fixed": {"alpha": 0.25, "upper.update_method": "A"}}
    assert resolve_keys(upper | {"search": search}).conditions == {}


def test_an_export_keeps_an_inactive_value_that_a_preset_gives_the_model(sweep):
    search = {"n_ar": [15], "punishment": {"values": [0.5], "when": {"n_ar": 16}}}
    keys = {"datasets": ["logistic"], "steps": 100, "preset": "nupic", "trials": 1}
    keys |= {"search": search | {"n_ar": [15, 16]}, "sampler": "grid", "confirm": False}
    result = SweepResult(sweep(SMALL_SPEC | keys, lookahead=None))
    assert result.best["params"] == {"n_ar": 15}
    exported = cla.Params(**result.export()["params"])
    assert exported.punishment == cla.Params.preset("nupic").punishment != cla.Params().punishment


def test_a_parameter_gets_no_importance_for_being_active(spec, sweep):
    trial, generator, trials = sweep(spec, trials=1).list_trials()[0], np.random.default_rng(0), []
    for is_rbf, gamma, noise in generator.random((80, 3)):
        params = {"kernel": "rbf", "gamma": gamma} if is_rbf > 0.5 else {"kernel": "linear"}
        update = {"params": params, "rung_scores": [len(params) + noise]}
        trials.append(trial.model_copy(update=update))
    assert list(find_importances(trials, ["gamma", "kernel"])) == ["kernel"]


def test_an_ablation_drops_the_parameters_that_it_disables(spec, sweep):
    ablation = {"name": "linear", "from_winner": True, "fixed": {"kernel": "linear"}}
    record = sweep(spec, sampler="grid", direction="maximize", compare=[ablation])
    winner, linear = record.confirmation.measured
    assert (len(winner.params), linear.params) == (4, {"kernel": "linear"})
