"""Optuna's samplers, first trials and time budgets keep a sweep repeatable."""

import json

import optuna
import pytest

import sweeps
from sweeps.exports.building import export
from sweeps.search.budget import parse_duration


class Constant:
    def __init__(self, *, x: float = 0, y: float = 0):
        self.error = abs(x - 0.3) + abs(y - 0.6)

    def step(self, value):
        return value + self.error


BOWL = {
    "name": "bowl",
    "datasets": ["sine"],
    "steps": 60,
    "model": Constant,
    "search": {"x": {"low": 0, "high": 1}, "y": {"low": 0, "high": 1}},
    "compare": [],
    "confirm": False,
}


def create_genetic_sampler(seed):
    return optuna.samplers.NSGAIISampler(population_size=4, seed=seed)


@pytest.mark.parametrize("sampler", ["cmaes", "optuna.samplers:TPESampler", create_genetic_sampler])
def test_the_trials_are_the_same_on_any_workers_after_a_crash_and_when_extended(
    sampler, small_spec, sweep, read_results
):
    small_spec |= {"sampler": sampler}
    alone = read_results(sweep(small_spec, "alone", workers=1))
    with pytest.raises(InterruptedError):
        sweep(small_spec, workers=5, stop_after=25, trials=20)
    sweep(small_spec, workers=3, trials=20)
    assert read_results(sweep(small_spec, workers=7)) == alone


def test_cmaes_learns(sweep):
    def compute_late_error(sampler):
        trials = sweep(BOWL, sampler, sampler=sampler, trials=150).list_trials()
        return sorted(Constant(**trial.params).error for trial in trials[-21:])[10]

    assert compute_late_error("cmaes") < compute_late_error("random") / 4


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"sampler": lambda: optuna.samplers.RandomSampler()}, "other trials each time"),
        ({"sampler": "collections:Counter"}, "cannot be used"),
        ({"sampler": "cmaes", "search": {"x": [0, 1]}}, "only on ranges"),
        ({"start_from": [{"x": 2}]}, "start_from has x 2"),
        ({"start_from": [{"z": 0}]}, "under start_from 'z'"),
        ({"start_from": ["absent.json"]}, "there is no file"),
    ],
)
def test_a_search_that_cannot_be_kept_to_is_refused_with_the_reason(keys, reason, sweep):
    with pytest.raises(sweeps.UserError, match=reason):
        sweep(BOWL | keys)


@pytest.mark.parametrize("sampler", ["tpe", "qmc", "cmaes"])
def test_start_from_gives_the_first_trials(sampler, small_spec, sweep, tmp_path):
    earlier = sweep(small_spec, trials=6, lookahead=0)
    (path := tmp_path / "best.json").write_text(json.dumps(export(earlier)[0]))
    starts = [{"n_ar": 12}, path]
    first, second, *_ = sweep(
        small_spec, name="next", sampler=sampler, start_from=starts
    ).list_trials()
    assert (first.params["n_ar"], first.params["permanence_increment"]) == (12, 0.1)
    assert second.params == earlier.get_ranking()[0].params


@pytest.mark.usefixtures("without_mlflow")
def test_a_sweep_that_ran_out_of_time_equals_one_of_that_many_trials(
    small_spec, sweep, read_results, tmp_path
):
    del small_spec["trials"]
    small_spec["compare"] = [
        {"name": "rival", "fixed": small_spec["fixed"], "search": {"n_ar": [3, 9]}}
    ]
    timed = sweeps.run(
        small_spec, dir=tmp_path / "timed", workers=0, duration=0.5, quiet=True
    ).record
    n_trials = timed.manifest.spec.trials
    assert n_trials == len(timed.list_trials())
    assert read_results(timed) == read_results(sweep(small_spec, trials=n_trials))


def test_durations():
    assert [*map(parse_duration, ["90s", "1h30m", " 1.5 D", 4])] == [90, 5400, 129_600, 4]
    for unclear in ("2", "0s", "soon", -1):
        with pytest.raises(sweeps.UserError, match="like 90s"):
            parse_duration(unclear)
