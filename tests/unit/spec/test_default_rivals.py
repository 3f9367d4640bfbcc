"""A default rival is the model that its name says, and needs little memory."""

import contextlib
import tracemalloc

import numpy as np
import pytest

import cla
from sweeps.models import find_model
from sweeps.spec import load_cases, load_spec, resolve_spec
from sweeps.spec.writing import write_spec
from sweeps.spec.yaml_text import read_yaml
from sweeps.tasks import get_task


def resolve_keys(*, stored=None, n_rows=None, **keys):
    """Returns the resolved spec, its series and its notices."""
    dataset = np.random.default_rng(0).normal(size=n_rows) if n_rows else "sine"
    loaded = load_spec({"datasets": [dataset], **keys})
    series = load_cases(loaded)
    spec = resolve_spec(loaded, series, stored=stored)
    return spec, series, list(get_task(spec.task).list_notices(loaded, spec, series))


def get_rivals(spec):
    return {rival.name: rival for rival in spec.compare}


@pytest.mark.parametrize(
    "keys",
    [
        {"steps": 20},
        {"steps": 10_000},
        {"steps": 10_100},
        {"steps": 5000, "compare": ["paper"]},
        {"n_rows": 300},
    ],
)
def test_second_layer_of_paper_starts_before_the_scored_rows(keys):
    spec, [series], notices = resolve_keys(model="linear", **keys)
    params = cla.Params(**spec.build_params(get_rivals(spec)["paper"], {}))
    assert len(params.layers(series.score_from)) == 2 and params.alpha == 0.25
    assert notices == []


def test_paper_has_the_published_start_on_long_series():
    spec, _, _ = resolve_keys(steps=20_000)
    assert get_rivals(spec)["paper"].fixed == {"alpha": 0.25}


def test_dry_run_output_resolves_to_the_same_rivals():
    spec, _, _ = resolve_keys(steps=2000, model="linear")
    repeated, _, _ = resolve_keys(**read_yaml(write_spec(spec).encode(), "the output"))
    assert repeated.model_dump(exclude={"requested"}) == spec.model_dump(exclude={"requested"})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"steps": 5000, "fixed": {"alpha": 0.25}}, "sweep has one layer on all searched rows"),
        ({"steps": 10_100, "search": {"alpha": [1, 0]}}, "sweep has one layer on the first scored"),
        (
            {"n_rows": 300, "compare": [{"name": "low", "fixed": {"alpha": 0.1}}]},
            "low has one layer on all searched rows of 'data'",
        ),
    ],
)
def test_late_second_layer_is_reported(keys, expected):
    assert any(notice.startswith(expected) for notice in resolve_keys(**keys)[2])


@pytest.mark.parametrize("horizon", ["1..168", "1..1000"])
def test_memory_intensive_rivals_run_only_on_request(horizon):
    keys = {"n_rows": 8760, "model": "linear", "horizon": horizon}
    spec, _, notices = resolve_keys(**keys)
    assert [*get_rivals(spec)] == ["last_value", "seasonal", "seasonal_median", "autoregression"]
    assert [notice.partition(":")[0] for notice in notices] == [
        "The rival paper is not run",
        "The rival lookup is not run",
    ]
    spec, _, notices = resolve_keys(**keys, compare=["paper", "lookup"])
    assert {"paper", "lookup"} <= get_rivals(spec).keys() and notices == []


def test_day_ahead_sweep_of_the_cla_has_all_rivals():
    spec, _, notices = resolve_keys(n_rows=8760, horizon="1..24")
    assert {"paper", "lookup", "linear", "columns_only"} <= get_rivals(spec).keys()
    assert notices == []


def test_stored_sweep_keeps_its_rivals():
    keys = {"n_rows": 2000, "model": "linear", "horizon": "1..168"}
    stored, _, _ = resolve_keys(model="linear", steps=20_000)
    spec, _, notices = resolve_keys(**keys, stored=stored)
    assert spec.compare == stored.compare
    assert [notice.partition(" on ")[0] for notice in notices] == ["paper has one layer"]


@pytest.mark.parametrize("name", ["lookup", "autoregression", "linear"])
def test_memory_estimate_is_close_to_the_allocated_bytes(name):
    model, calibration = find_model(name), cla.Calibration.from_range(0, 1, period=24)
    params = model.parse({"horizon": "1..48"})
    model.build(params.to_flat_dict(), seed=0, calibration=calibration)  # Imports its modules.
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        model.build(params.to_flat_dict(), seed=0, calibration=calibration)
        _, peak_bytes = tracemalloc.get_traced_memory()
    assert (
        peak_bytes
        < 1.5 * model.estimate_memory_bytes(params.to_flat_dict(), 1000)
        < 10 * peak_bytes
    )
