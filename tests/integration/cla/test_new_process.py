"""Behaviour that is observable only in a new interpreter."""

import json
import subprocess
import sys

import numpy as np

import cla


def test_importing_cla_loads_nothing_heavy():
    code = "import cla, sys; cla.Params(); print(*{'numba', 'pandas', 'scipy'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def test_a_saved_model_continues_identically_in_a_new_process(tmp_path):
    values = np.random.default_rng(0).random(600)
    model = cla.Predictor(cla.Params(alpha=0.25, second_layer_start=100, horizon=3))
    model.run(values[:300])
    model.save(tmp_path / "model")
    code = (
        "import cla, json, sys; model = cla.Predictor.load(sys.argv[1]); "
        "print(model.run(json.load(sys.stdin)).tolist())"
    )
    command = [sys.executable, "-c", code, tmp_path / "model"]
    output = subprocess.check_output(command, input=json.dumps(values[300:].tolist()), text=True)
    assert json.loads(output) == model.run(values[300:]).tolist()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
