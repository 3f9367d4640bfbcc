"""Any picklable callable of a script or notebook can be swept."""

import functools
import json

import numpy as np
import pytest

import sweeps
from sweeps.api import run_inline
from sweeps.exports.trusted_code import resolve_trusted_code
from sweeps.spec import load_spec
from sweeps.usercode import capture_code


def compute_distance(config, target):
    return abs(config["x"] - target)


class Distance:
    def __init__(self, target):
        self.target = target
        self.owners = [self]  # A reference cycle, as in many fitted models.

    def __call__(self, config):
        return compute_distance(config, self.target)


def run_function(directory, function, **keys):
    return run_inline({"function": function, "search": {"x": [0, 1, 2]}, **keys}, directory)


@pytest.mark.parametrize(
    "create_function",
    [
        lambda target: functools.partial(compute_distance, target=target),
        lambda target: lambda config: compute_distance(config, target),
        Distance,
    ],
    ids=["partial", "closure", "instance"],
)
def test_callables_of_one_name_are_distinguished_by_their_data(create_function, tmp_path):
    rival = {"name": "other", "function": create_function(5), "fixed": {"x": 2}}
    for _ in range(2):  # An equal callable resumes the sweep.
        record = run_function(tmp_path, create_function(1), compare=[rival])
    scores = {model.name: model.score.estimate for model in record.verdict.models}
    assert scores == {"winner": 0, "other": 3}
    with pytest.raises(sweeps.UserError, match="has changed"):
        run_function(tmp_path, create_function(2), compare=[rival])

    config = sweeps.load(record.directory.name, dir=tmp_path).export()
    [code] = resolve_trusted_code(config, ["model"], [create_function(1)]).values()
    assert code.load()(config["params"]) == 0


def test_a_traceback_shows_the_line_of_a_pickled_function(tmp_path):
    [trial] = run_function(tmp_path, Distance(None), trials=1).list_trials()
    assert f'File "{__file__}"' in trial.failure
    assert 'return abs(config["x"] - target)' in trial.failure


def test_a_callable_instance_is_no_model_class(tmp_path):
    assert capture_code(Distance(1), tmp_path)[0] == f"{__name__}:Distance"
    with pytest.raises(sweeps.UserError, match="must be a class"):
        load_spec({"datasets": ["sine"], "model": Distance(1)})


def test_numpy_values_become_python_values(tmp_path):
    def evaluate(config, case):
        return len(json.dumps(config["sizes"])) + case

    record = run_function(tmp_path, evaluate, fixed={"sizes": np.arange(2)}, cases=np.arange(3))
    assert record.list_ranked_trials()[0].score == len("[0, 1]") + 1
    with pytest.raises(sweeps.UserError, match=r"sizes is <object .* must be finite JSON data"):
        run_function(tmp_path, evaluate, name="other", fixed={"sizes": object()}, cases=[0])


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"kernel": ["linear", "rfb"]}, "unknown value of kernel .* 'rfb'; did you mean 'rbf'"),
        ({"x": {"low": 1, "high": 2}}, "can never be active"),
    ],
)
def test_a_condition_with_an_unreachable_value_is_rejected(condition, message, tmp_path):
    search = {
        "kernel": ["linear", "rbf"],
        "x": {"low": 0, "high": 1},
        "degree": {"values": [2, 3], "when": condition},
    }
    with pytest.raises(sweeps.UserError, match=message):
        run_function(tmp_path, Distance(1), search=search)
