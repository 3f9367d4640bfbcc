"""`CLATrainable` runs the config that it reports, and measures what a sweep measures."""

import math

import pytest

import sweeps
from sweeps.api import run_inline
from sweeps.exports.building import export
from sweeps.tasks.forecasting.objectives import compute_geometric_mean

BASE_CONFIG = {"datasets": ["logistic"], "steps": 600, "iterations": 2, "n_columns": 256}
SHIFT_MODEL = """
class Shift:
    def __init__(self, *, shift: float = 0.0):
        self.shift = shift

    def step(self, value):
        return value + self.shift

    def save(self, file):
        file.write(str(self.shift).encode())

    @classmethod
    def load(cls, file):
        return cls(shift=float(file.read()))
"""


def create_trainable(config):
    """Skips `Trainable.__init__`, which creates a log directory in the home directory."""
    trainable = sweeps.CLATrainable.__new__(sweeps.CLATrainable)
    trainable.setup(config)
    return trainable


def exploit_checkpoint(directory, config, changes):
    """Does what population-based training does after one iteration, and returns the next result."""
    trainable = create_trainable(config)
    trainable.step()
    trainable.save_checkpoint(str(directory))
    assert trainable.reset_config(config | changes)
    trainable.load_checkpoint(str(directory))
    return trainable.step()


def compute_final_score(config):
    return create_trainable(config | {"iterations": 1}).step()["score"]


@pytest.mark.parametrize(
    ("config", "changes"),
    [
        (BASE_CONFIG, {"classifier_rate": 0.9}),
        (BASE_CONFIG, {"n_ar": 9, "update_method": "C"}),
        (
            {"datasets": ["logistic"], "steps": 600, "iterations": 2, "model": "linear"},
            {"linear_memory": 20},
        ),
    ],
)
def test_new_params_run_on_the_learned_state(tmp_path, config, changes):
    unchanged = exploit_checkpoint(tmp_path, config, {})
    changed = exploit_checkpoint(tmp_path, config, changes)
    assert unchanged["score"] == compute_final_score(config)
    assert (changed["steps"], changed["done"]) == (600, True)
    assert changed["score"] not in (unchanged["score"], compute_final_score(config | changes))


def test_params_that_had_no_effect_yet_give_the_score_of_a_whole_run(tmp_path):
    config = BASE_CONFIG | {"second_layer_start": 300, "alpha": 0.9}
    score = exploit_checkpoint(tmp_path, config, {"alpha": 0})["score"]
    assert score == compute_final_score(config | {"alpha": 0}) != compute_final_score(config)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_columns": 128}, "n_columns cannot change from 256 to 128"),
        ({"seed": 1}, "seed cannot change from 0 to 1"),
        ({"horizon": 2}, "horizon cannot change from 1 to 2"),
        ({"datasets": ["sine"]}, "digest cannot change"),
        ({"datasets": ["logistic", "sine"]}, "has 1 datasets but the config has 2"),
    ],
)
def test_structural_change_is_an_error(tmp_path, changes, message):
    with pytest.raises(sweeps.UserError, match=message):
        exploit_checkpoint(tmp_path, BASE_CONFIG, changes)


def test_models_that_restore_their_own_params_reject_any_change(tmp_path):
    (tmp_path / "shift.py").write_text(SHIFT_MODEL)
    config = {"datasets": ["logistic"], "steps": 200, "iterations": 2}
    user_config = config | {"model": f"{tmp_path}/shift.py:Shift", "shift": 0.1}
    assert exploit_checkpoint(tmp_path, user_config, {})["done"]
    with pytest.raises(sweeps.UserError, match=r"shift cannot change from 0\.1 to 0\.2"):
        exploit_checkpoint(tmp_path, user_config, {"shift": 0.2})
    with pytest.raises(sweeps.UserError, match="buckets cannot change from 401 to 11"):
        exploit_checkpoint(
            tmp_path, config | {"model": "lookup", "horizon": "1..2"}, {"buckets": 11}
        )


@pytest.mark.parametrize(
    "keys",
    [
        {"datasets": ["logistic", "sine"], "steps": 400, "preset": "nupic"},
        {"datasets": ["load.csv"], "horizon": "1..3", "objective": "rmse"},
        {"datasets": [{"path": "shops.csv", "group_by": "shop"}]},
    ],
    ids=["generated", "file", "grouped"],
)
def test_export_scores_what_the_sweep_measured(tmp_path, monkeypatch, keys):
    monkeypatch.chdir(tmp_path)
    values = [f"{10 + math.sin(index / 3) + index * 7 % 5 / 10:.3f}" for index in range(200)]
    (tmp_path / "load.csv").write_text("\n".join(["kw", *values]))
    shop_rows = [f"open,{value}" for value in values] + ["closed,0"] * 200
    (tmp_path / "shops.csv").write_text("\n".join(["shop,kw", *shop_rows]))
    search = {"fixed": {"n_columns": 128}, "search": {"n_ar": [9, 12]}, "seeds": 2}
    spec = {"name": "sweep", "compare": [], "confirm": False} | search | keys
    [config] = export(run_inline(spec, tmp_path))

    sources = {str(dataset["source"]): dataset["source"] for dataset in config["datasets"]}
    trainable_config = config["params"] | {"datasets": [*sources.values()], "iterations": 3}
    trainable_config |= {key: config[key] for key in ("model", "objective", "steps", "score_on")}
    scores = []
    for seed in config["seeds"]:
        trainable = create_trainable(trainable_config | {"seed": seed})
        scores.append([trainable.step() for _ in range(3)][-1]["score"])
    assert compute_geometric_mean(scores) == pytest.approx(config["score"], rel=1e-11)
