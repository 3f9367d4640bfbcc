"""A stored sweep keeps the defaults that it started with, and notices what its user changes."""

import pytest

import sweeps
from sweeps.api import run_inline
from sweeps.models import MODELS
from sweeps.spec import loading
from sweeps.tasks.forecasting import task

SPEC = {"datasets": ["logistic"], "steps": 60, "model": "lookup", "trials": 2, "confirm": False}
SPEC["search"] = {"buckets": [4, 8, 16]}


def test_changed_defaults_do_not_reach_a_stored_sweep(tmp_path, monkeypatch):
    spec = SPEC | {"model": "linear", "search": None}
    first = run_inline(spec, tmp_path)
    stored, trials = first.manifest.spec, first.list_trials()

    monkeypatch.setattr(MODELS["linear"], "default_search", ("linear_ridge",))
    monkeypatch.setattr(task, "BASELINES", ())
    monkeypatch.setattr(task.ForecastTask, "get_defaults", lambda *_: {"seeds": 2})
    fresh = run_inline(spec, tmp_path / "fresh").manifest.spec
    assert (list(fresh.search), len(fresh.compare), fresh.seeds) == (["linear_ridge"], 2, 2)

    resumed = run_inline(spec, tmp_path, trials=3)
    ignored = {"trials", "requested"}
    assert resumed.manifest.spec.model_dump(exclude=ignored) == stored.model_dump(exclude=ignored)
    assert resumed.list_trials()[:2] == trials


def test_a_changed_built_in_spec_resumes_but_another_one_is_refused(tmp_path, monkeypatch):
    text = "{datasets: [%s], steps: 60, model: last_value, compare: [], confirm: false}"
    monkeypatch.setattr(loading, "_BUILT_IN_DIRECTORY", tmp_path)
    (tmp_path / "quickstart.yaml").write_text(text % "sine")
    first = run_inline("quickstart", tmp_path / "runs").verdict
    for name in ("quickstart", "alpha"):
        (tmp_path / f"{name}.yaml").write_text(text % "logistic")
    assert run_inline("quickstart", tmp_path / "runs").verdict == first
    with pytest.raises(sweeps.UserError, match="exists and differs"):
        run_inline("alpha", tmp_path / "runs", name="quickstart")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"seeds": 2}, {}, "seeds was 2 and is now 3"),
        ({}, {"horizon": 2}, "horizon was 1 and is now 2"),
        ({"search": {}, "fixed": {"buckets": 5}}, {"search": {}}, "buckets was 5"),
        ({}, {"search": {"buckets": [4, 8]}}, "search.buckets"),
        (
            {},
            {"datasets": None, "steps": None, "model": None, "function": "statistics:mean"},
            "task was",
        ),
    ],
)
def test_a_key_that_is_added_changed_or_removed_is_refused(tmp_path, first, second, message):
    run_inline(SPEC | {"compare": []} | first, tmp_path)
    keys = {
        key: value for key, value in (SPEC | {"compare": []} | second).items() if value is not None
    }
    with pytest.raises(sweeps.UserError, match=message):
        run_inline(keys, tmp_path)


def test_spelling_out_a_default_is_no_change(tmp_path):
    first = run_inline(SPEC, tmp_path).verdict
    assert run_inline(SPEC, tmp_path, seeds=3, sampler="tpe", fixed={}).verdict == first
