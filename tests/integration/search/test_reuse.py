"""Work is never done twice, and its results can be taken as tables."""

import shutil

import numpy as np
import pandas as pd
import pytest

import sweeps
from tests.support.cli import invoke_command


@pytest.mark.parametrize(
    ("more", "n_new"),
    [({"compare": ["lookup"]}, 2), ({"confirm.seeds": 4}, 4)],
    ids=["a rival on two series", "a seed for the winner and the paper's"],
)
def test_a_finished_sweep_computes_only_what_is_new(more, n_new, small_spec, sweep, read_results):
    sweep(small_spec)
    extended = sweep(small_spec, calls=(calls := []), **more)
    assert len(calls) == n_new
    assert read_results(extended) == read_results(sweep(small_spec, "fresh", **more))


def test_sweeps_in_one_directory_share_evaluations_and_each_stands_alone(
    small_spec, sweep, read_results
):
    first = sweep(small_spec, prune=False, sampler="random", lookahead=6)
    keys = {"name": "next", "datasets": ["sine"], "prune": False, "sampler": "random"}
    second = sweep(small_spec, calls=(calls := []), lookahead=6, **keys)
    shutil.rmtree(first.directory)
    alone = sweep(small_spec, "alone", calls=(all_calls := []), lookahead=6, **keys)
    assert len(calls) < len(all_calls) / 4
    assert read_results(second) == read_results(alone)
    pd.testing.assert_frame_equal(
        *(sweeps.SweepResult(record).curves() for record in (second, alone))
    )


@pytest.mark.parametrize(
    "other",
    [
        {"objective": "rmse"},
        {"score_on": "all"},
        {"horizon": 2},
        {"datasets": [{"series": "sine", "noise": 0.1}]},
    ],
    ids=str,
)
def test_a_neighbour_that_measured_something_else_changes_nothing(
    other, small_spec, sweep, read_results
):
    sweep(small_spec, trials=8)
    beside, alone = (
        sweep(small_spec, f, name="next", trials=8, **other) for f in ("runs", "alone")
    )
    assert read_results(beside) == read_results(alone)


def test_a_loaded_sweep_gives_its_curves_and_scores_by_dataset(small_spec, sweep, tmp_path):
    record = sweep(small_spec, "cla-runs")
    result = sweeps.load("small", dir=tmp_path / "cla-runs")
    complete = result.trials.query("state == 'complete'")
    by_dataset = np.sqrt(complete["score/logistic"] * complete["score/sine"])
    np.testing.assert_allclose(by_dataset, complete.score)

    curves = result.curves()
    assert curves.groupby("model").size().to_dict() == {"winner": 24, "paper": 24, "last_value": 8}
    winner_curves = curves.query("model == 'winner' and dataset == 'sine'")
    stored = [record.get_curves(key) for key in record.confirmation.measured[0].keys[1]]
    assert winner_curves.e_t.tolist() == [point for seed in stored for point in seed["error"]]
    assert winner_curves.case_1.tolist() == [point for seed in stored for point in seed["case_1"]]
    invoke_command(tmp_path, "curves", "small", "-o", "curves.csv")
    written = pd.read_csv(tmp_path / "curves.csv", dtype=curves.dtypes.to_dict())
    pd.testing.assert_frame_equal(written, curves)


def test_two_winners_compare_as_they_would_within_one_sweep(small_spec, sweep, tmp_path):
    first = sweeps.SweepResult(sweep(small_spec, "cla-runs", compare=["lookup"]))
    naive = {"name": "naive", "model": "lookup", "fixed": {}, "search": {}, "trials": 1}
    second = sweeps.SweepResult(
        sweep(small_spec, "cla-runs", datasets=["sine", "logistic"], **naive)
    )
    [within] = (model.versus_winner for model in first.verdict.models if model.name == "lookup")
    assert second.compare(first).ratio.model_dump() == pytest.approx(within.ratio.model_dump())
    assert str(within.ratio) in invoke_command(tmp_path, "compare", "naive", "small").stdout
    longer = sweeps.SweepResult(sweep(small_spec, steps=500, **naive))
    with pytest.raises(sweeps.UserError, match="not run on the same data"):
        first.compare(longer)
