"""Sweeps of stacks, and of users' values as benchmarks."""

import pandas as pd
import pytest

import sweeps
from sweeps import api
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.reporting.report.outline import build_page
from sweeps.search.progress import Progress
from tests.formats.samples import SMALL

SPEC = {"fixed": SMALL, "search": {"alpha": [0.25, "auto", 1]}, "confirm": {"seeds": 2}}


@pytest.mark.parametrize("shape", [{}, {"low": -3, "high": 5}], ids=str)
@pytest.mark.parametrize("name", ["combined_sine_2", "logistic"])
def test_the_same_values_give_the_same_curves_either_way(name, shape, tmp_path):
    values = load_series(
        SyntheticDatasetSpec(series=name, **shape), steps=600, horizon=1
    ).rows.values
    times = pd.date_range("2024", periods=600, freq="h")
    pd.DataFrame({"time": times, "x": values}).to_csv(path := tmp_path / f"{name}.csv", index=False)
    generated, read = (
        api.run_inline(SPEC | {"name": "one", "compare": []} | keys, tmp_path / directory)
        for directory, keys in {
            "generated": {"datasets": [{"series": name, **shape}], "steps": 600},
            "read": {"datasets": [{"path": path, "as_benchmark": True, **shape}]},
        }.items()
    )
    pd.testing.assert_frame_equal(
        *(sweeps.SweepResult(entry).curves() for entry in (generated, read))
    )
    assert generated.verdict == read.verdict


def test_a_search_over_auto_layers_and_upper_parameters_reaches_its_report(tmp_path, capsys):
    search = SPEC["search"] | {"n_layers": [2, 3], "upper": {"n_ar": {"low": 2, "high": 6}}}
    spec = SPEC | {"datasets": ["saw"], "steps": 400, "search": search, "trials": 12}
    record = api.run_inline(spec, tmp_path, prune=False)
    assert {type(trial.params["upper.n_ar"]) for trial in record.list_trials()} == {int}
    assert [point.alpha for point in record.verdict.alpha.overall.points] == [0.25, 1, "auto"]
    assert build_page(record).figures
    api.prepare_sweep(spec, tmp_path, Progress())
    assert "\nModel: cla, preset double_layer, with " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fixed": {"upper.n_ar": 9}}, "upper.n_ar can have no effect: alpha is 1"),
        ({"fixed": {"alpha": 0, "n_layers": 1, "upper.n_ar": 9}}, "n_layers is 1"),
        ({"fixed": {"alpha": 0, "upper.alpha": 0.5}}, "no third layer"),
        ({"fixed": {"alpha": 0}, "search": {"n_layers": [2, 4]}}, "layer 4 would start after 30,"),
        ({"fixed": {"alpha": 0, "upper.n_columns": 2**24, "upper.cells_per_column": 64}}, "GB of"),
        ({"fixed": {"alpha": "always"}}, "alpha is 'always' but must"),
    ],
)
def test_a_stack_that_cannot_run_is_refused_before_anything_starts(keys, message, tmp_path):
    with pytest.raises(sweeps.UserError, match=message):
        sweeps.run({"datasets": ["sine"], "steps": 30_000, "search": {}} | keys, dir=tmp_path)
    assert not list(tmp_path.iterdir())
