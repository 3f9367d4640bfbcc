"""A stateful sampler resumes from the recorded trials, and its import errors name the cause."""

import sys

import cmaes
import numpy as np
import pytest

import sweeps
from sweeps.api import run_inline

RANGE_NAMES = [f"x{index:02}" for index in range(14)]


@pytest.fixture
def spec(tmp_path):
    keywords = ", ".join(f"{name}: float = 0" for name in RANGE_NAMES)
    (tmp_path / "offset.py").write_text(
        f"class Offset:\n"
        f"    def __init__(self, *, {keywords}):\n"
        f"        self.offset = {' + '.join(RANGE_NAMES)}\n"
        f"    def step(self, value):\n"
        f"        return value + self.offset\n"
    )
    return {
        "name": "offset",
        "datasets": ["sine"],
        "steps": 60,
        "model": f"{tmp_path}/offset.py:Offset",
        "search": {name: {"low": 0, "high": 1} for name in RANGE_NAMES},
        "lookahead": 0,
        "prune": False,
        "compare": [],
        "confirm": False,
    }


def test_resume_tells_cmaes_the_recorded_params_when_eigenvectors_differ(
    spec, tmp_path, monkeypatch
):
    recorded = run_inline(spec, tmp_path, sampler="cmaes", trials=20).list_trials()
    eigh, tell, told_points = np.linalg.eigh, cmaes.CMA.tell, []

    def compute_negated_eigenvectors(matrix):
        """Returns an equally valid decomposition, as another BLAS kernel may."""
        eigenvalues, eigenvectors = eigh(matrix)
        return eigenvalues, -eigenvectors

    def record_solutions(optimizer, solutions):
        told_points.extend(point.tolist() for point, _ in solutions)
        tell(optimizer, solutions)

    monkeypatch.setattr(np.linalg, "eigh", compute_negated_eigenvectors)
    fresh = run_inline(spec, tmp_path / "fresh", sampler="cmaes", trials=20).list_trials()
    assert fresh[5].params != recorded[5].params
    monkeypatch.setattr(cmaes.CMA, "tell", record_solutions)
    trials = run_inline(spec, tmp_path, sampler="cmaes", trials=26).list_trials()

    assert trials[:20] == recorded
    assert len(told_points) == 22  # Two generations.
    expected = [[trial.params[name] for name in RANGE_NAMES] for trial in trials[:22]]
    np.testing.assert_allclose(sorted(told_points), sorted(expected))


def test_missing_optional_package_is_named(spec, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(sweeps.UserError, match=r"GPSampler needs a package .*torch"):
        run_inline(spec, tmp_path, sampler="optuna.samplers:GPSampler", trials=20)
    assert not (tmp_path / "offset").exists()
