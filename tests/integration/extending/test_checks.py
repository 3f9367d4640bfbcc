"""One set of checks serves every model."""

import ast
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import sweeps
from sweeps import models
from sweeps.api import run_inline
from sweeps.tasks.series.rivals import NAMED_RIVALS
from tests.formats.samples import SMALL
from tests.support.models import FORECASTERS


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("model", FORECASTERS)
def test_every_built_in_model_passes(model, horizon):
    params = {"cla": SMALL, "lstm": {"units": 2, "window": 2}}.get(model, {})
    sweeps.check_forecaster(model, horizon=horizon, **params)


@pytest.mark.parametrize("model", sorted(models.MODELS.keys() - set(FORECASTERS)))
def test_every_built_in_detector_passes(model):
    sweeps.check_forecaster(model)


def test_the_manuals_models_pass(work_directory):
    sweeps.check_forecaster("esn.py:ESN", size=20)
    sweeps.check_forecaster("neighbours.py:Neighbours", horizon=2)


class LookAheadModel:
    def trace(self, rows):
        return np.nan_to_num(np.roll(rows.values, -1))


class RandomModel:
    def step(self, value):
        return value + random.random()


class ChunkDependentModel:
    def trace(self, rows):
        return np.nancumsum(rows.values)


class IncompleteSaveModel:
    total = 0.0

    def step(self, value):
        self.total += value
        return self.total

    def save(self, file):
        pickle.dump(None, file)

    @classmethod
    def load(cls, file):
        return cls()


class NoForecastModel:
    def step(self, value):
        return None


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (LookAheadModel, "has look-ahead bias"),
        (RandomModel, "is not deterministic"),
        (ChunkDependentModel, "how rows are split"),
        (IncompleteSaveModel, "after `save` and `load`"),
        (NoForecastModel, "no finite forecast at row 0"),
    ],
)
def test_each_check_catches_its_fault(model, fault):
    with pytest.raises(AssertionError, match=f"{model.__name__} .*{fault}"):
        sweeps.check_forecaster(model)


def test_a_sweep_refuses_a_model_that_looks_ahead(tmp_path):
    with pytest.raises(sweeps.UserError, match="has look-ahead bias"):
        run_inline({"datasets": ["sine"], "steps": 500, "compare": [LookAheadModel]}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_models_and_tasks_spell_a_models_name_or_alpha():
    root = Path(sweeps.__file__).parent
    names = {*models.MODELS, *NAMED_RIVALS, "alpha"}
    occurrences = {
        (str(path.relative_to(root)), node.value)
        for path in root.rglob("*.py")
        if path.relative_to(root).parts[0] not in ("models", "tasks")
        and path.parent.name != "migrations"  # Released formats stored these names.
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and node.value in names
    }
    # Here it is the package, whose source is hashed, copied or imported.
    package_users = ("version.py", "usercode/sources.py", "predict/winner_model.py")
    assert occurrences <= {(path, "cla") for path in package_users}
