"""What a search proposes, prunes and picks."""

import itertools
import math
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.api import run_inline
from sweeps.errors import SweepError
from sweeps.evaluation.request import Failure
from sweeps.executors.inline import InlineExecutor
from sweeps.exports.building import export
from sweeps.search.pruning import list_rung_sizes
from sweeps.spec import load_spec
from sweeps.spec.space import Space


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
def test_workers_and_delays_change_nothing(sampler, small_spec, sweep, read_results):
    outcomes = [
        read_results(sweep(small_spec, str(n), workers=n, sampler=sampler)) for n in (1, 2, 4)
    ]
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert {trial["state"] for trial in outcomes[0][0]} == {"complete", "pruned"}


def test_trials_that_share_a_tpe_fit_differ_and_extend_alike(small_spec, sweep, read_results):
    keys = {"lookahead": 64, "seeds": 1, "datasets": ["logistic"], "steps": 100, "confirm": False}
    sweep(small_spec, "extended", trials=79, **keys)
    extended = read_results(sweep(small_spec, "extended", trials=90, **keys))
    assert extended == read_results(sweep(small_spec, "fresh", trials=90, workers=4, **keys))
    assert len({repr(trial["params"]) for trial in extended[0]}) == 90


def test_the_seed_matters(small_spec, sweep):
    first, second = (
        sweep(small_spec, str(seed), seed=seed, trials=3).list_trials() for seed in (0, 1)
    )
    assert [trial.params for trial in first] != [trial.params for trial in second]


def test_ten_trials_extended_to_twenty_equal_a_fresh_twenty(small_spec, sweep, read_results):
    calls = []
    sweep(small_spec, "extended", trials=10, calls=calls)
    extended = sweep(small_spec, "extended", trials=20, calls=calls)
    assert read_results(extended) == read_results(sweep(small_spec, "fresh", trials=20))
    assert len({task.key for task in calls}) == len(calls)


def test_a_grid_tries_each_cell_once_and_each_model_once(small_spec, sweep):
    calls = []
    search = {
        "update_method": ["conventional", "A"],
        "delta_a": {"low": 0.1, "high": 0.35, "step": 0.1},
    }
    record = sweep(small_spec, sampler="grid", search=search, trials=50, calls=calls, confirm=False)
    cells = [
        (trial.params["update_method"], trial.params.get("delta_a"))
        for trial in record.list_trials()
    ]
    assert cells == [("conventional", None), ("A", 0.1), ("A", 0.2), ("A", 0.3)]
    searched = {key for trial in record.list_trials() for keys in trial.keys for key in keys}
    # 4 models, on 2 datasets and 2 seeds.
    assert sum(task.key in searched for task in calls) == 4 * 2 * 2


def test_alphas_with_one_threshold_are_one_model(small_spec, sweep):
    small_spec["fixed"] |= {"n_ar": 10, "second_layer_start": 100}
    search = {"alpha": [0.3, 0.35, 0.4, 1]}
    record = sweep(small_spec, sampler="grid", search=search)
    keys = [trial.keys for trial in record.list_trials()]
    assert keys[0] == keys[1] != keys[2] != keys[3]
    assert len(record.verdict.alpha.overall.points) == 3


def test_tpe_repeats_no_config_while_others_are_left(small_spec, sweep):
    search = {"n_ar": {"low": 8, "high": 19}, "update_method": ["conventional", "A", "B", "C"]}
    trials = sweep(small_spec, search=search, trials=30, seeds=1).list_trials()
    assert len({tuple(trial.params.values()) for trial in trials}) == 30


class FailingExecutor(InlineExecutor):
    """Fails every CLA whose increment is above 0.03, which is two thirds of the default range."""

    async def evaluate(self, task):
        if 0.03 < task.params.get("permanence_increment", 0) != 0.1:
            return Failure(task.key, "diverged: too fast")
        return await super().evaluate(task)


def test_failures_are_recorded_steer_the_sampler_and_never_win(small_spec, tmp_path):
    record = run_inline(small_spec, tmp_path, pool=FailingExecutor, trials=60, seeds=1)
    trials = record.list_trials()
    assert {t.failure for t in trials if t.state == "failed"} == {"logistic: diverged: too fast"}
    assert statistics.mean(trial.state == "failed" for trial in trials[30:]) < 1 / 3
    assert {trial.state for trial in record.get_ranking()} == {"complete"}


def test_an_illegal_combination_is_a_failed_trial(small_spec, sweep):
    del small_spec["fixed"]["n_columns"], small_spec["fixed"]["n_active_columns"]
    search = {"n_columns": [30, 128], "n_active_columns": [20, 40]}
    trials = sweep(small_spec, sampler="grid", search=search, seeds=1).list_trials()
    assert [trial.state for trial in trials] == ["complete", "complete", "failed", "complete"]
    assert "n_active_columns is 40 but must not exceed n_columns (30)" in trials[2].failure


def test_when_every_trial_fails_there_is_no_export(small_spec, tmp_path):
    search = {"permanence_increment": [0.2, 0.3]}
    record = run_inline(small_spec, tmp_path, pool=FailingExecutor, search=search, trials=2)
    with pytest.raises(SweepError, match=r"every trial .* failed.* diverged: too fast"):
        export(record)


def test_stages_share_no_seed_and_rivals_share_the_winners(small_spec, sweep):
    calls = []
    record = sweep(small_spec, calls=calls)
    seeds_by_key = {task.key: task.seed for task in calls}

    def list_seeds(entry):
        return {seeds_by_key[key] for keys in entry.keys for key in keys}

    confirmation = record.confirmation
    measured = {entry.name: entry for entry in confirmation.measured}
    stages = [record.get_ranking()[0], confirmation.finalists[0], measured["winner"]]
    assert len(set.union(*map(list_seeds, stages))) == 2 + 2 + 3
    assert list_seeds(measured["paper"]) == list_seeds(measured["winner"])


def test_held_out_rows_change_neither_the_trials_nor_the_winner(sweep, read_results, tmp_path):
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(500) / 3) + rng.normal(0, 0.1, 500)
    outcomes = []
    for tail in (values[400:], rng.normal(50, 20, 100)):
        np.savetxt(tmp_path / "load.csv", [*values[:400], *tail], header="kw", comments="")
        spec = {"datasets": [str(tmp_path / "load.csv")], "trials": 14, "confirm": {"seeds": 2}}
        outcomes.append(read_results(sweep(spec, f"runs{len(outcomes)}")))
    (trials, confirmation, verdict), (other_trials, other_confirmation, other_verdict) = outcomes
    assert trials == other_trials
    assert confirmation.finalists == other_confirmation.finalists
    assert verdict.winner.score != other_verdict.winner.score


@given(st.integers(1, 500))
@settings(derandomize=True)
def test_rungs_at_most_double_and_end_with_everything(n_evaluations):
    counts = list_rung_sizes(n_evaluations)
    assert (counts[0], counts[-1]) == (1, n_evaluations)
    assert all(a < b <= 2 * a for a, b in itertools.pairwise(counts))


@given(st.lists(st.floats(0, 1, exclude_max=True), min_size=4, max_size=4), st.integers(1, 30))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_every_point_of_the_cube_is_a_legal_config(point, hundredths):
    search = {
        "alpha": {"low": 0.1, "high": 1, "step": hundredths / 100},
        "n_ar": {"low": 1, "high": 31, "log": True},
        "permanence_increment": {"low": 0.0123456789, "high": math.pi / 10, "log": True},
        "update_method": ["A", "B"],
    }
    spec = load_spec({"datasets": ["sine"], "search": search})
    space = Space(spec, spec.main)
    for name, value in space.map_point(point).items():
        distribution = space.distributions[name]
        assert distribution._contains(distribution.to_internal_repr(value))


def test_a_lone_file_is_pruned_on_a_quarter_of_its_rows_and_resumes_alike(tmp_path):
    steps = np.arange(5000)
    values = np.sin(steps / 4) + np.random.default_rng(0).normal(0, 0.2, len(steps))
    np.save(path := tmp_path / "wave.npy", values)
    keys = {"model": "linear", "compare": [], "confirm": False, "lookahead": 0, "prune": True}
    run_inline(path, tmp_path / "parts", trials=7, **keys)
    parts, whole = (
        run_inline(path, tmp_path / name, trials=14, **keys) for name in ("parts", "whole")
    )
    assert [(t.params, t.rung_scores) for t in parts.list_trials()] == [
        (t.params, t.rung_scores) for t in whole.list_trials()
    ]
    ends = {(t.state, whole.get_curves(t.keys[0][0])["steps"][-1]) for t in whole.list_trials()}
    assert ends == {("pruned", 1000), ("complete", 4000)}
    del keys["prune"]
    default = run_inline(path, tmp_path / "default", trials=14, **keys)
    assert {len(trial.rung_scores) for trial in default.list_trials()} == {1}
