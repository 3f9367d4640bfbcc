"""A plain function gets the whole sweep: search, pruning, resume, verdict and export."""

import collections
import json
import random
import statistics

import pytest
from scipy import stats

import sweeps
from sweeps.api import SweepResult
from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.usercode import unload_user_modules
from tests.support.cli import invoke_command

SOURCE = """
import random

def evaluate(config, *, seed, case):
    noise = random.Random(f"{seed} {case} {config}").gauss(0, 0.05)
    gain = case - (config["x"] - 1) ** 2 + noise
    return {"gain": gain, "loss": -gain, "note": "text"}
"""
SPEC = {
    "name": "parabola",
    "cases": [-3, 0, 1],
    "objective": "gain",
    "direction": "maximize",
    "search": {"x": {"low": -4, "high": 4}},
    "trials": 40,
    "compare": [{"name": "far", "fixed": {"x": 0}}],
}


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "train.py").write_text(SOURCE)
    return SPEC | {"function": f"{tmp_path}/train.py:evaluate"}


@pytest.fixture
def run_source(tmp_path, sweep):
    """Sweeps the function `evaluate` that a source text defines."""

    def run(source, **keys):
        (tmp_path / "model.py").write_text(source)
        spec = {"function": f"{tmp_path}/model.py:evaluate", "search": {"x": [0, 1, 2]}}
        return sweep(spec | {"sampler": "grid"} | keys)

    return run


def compute_gain(config, seed):
    namespace = {}
    exec(SOURCE, namespace)
    results = (namespace["evaluate"](config, seed=seed, case=case) for case in SPEC["cases"])
    return statistics.mean(result["gain"] for result in results)


def test_scores_and_the_paired_interval_are_in_the_metrics_units(spec, sweep):
    result = SweepResult(sweep(spec, trials=44))  # The first 32 trials are never pruned.
    best, (winner, far) = result.best, result.verdict.models
    assert abs(best["params"]["x"] - 1) < 0.3
    search_gains = [compute_gain(best["params"], x) for x in derive_stage_seeds(0, "search", 3)]
    assert best["score"] == pytest.approx(statistics.mean(search_gains))
    assert best["metrics"] == pytest.approx({"gain": best["score"], "loss": -best["score"]})

    seeds = derive_stage_seeds(0, "measurement", 10)
    gains = [[compute_gain(config, x) for x in seeds] for config in ({"x": 0}, best["params"])]
    difference = far.versus_winner.difference
    assert winner.score.estimate == pytest.approx(statistics.mean(gains[1]))
    assert (difference.low, difference.high) == pytest.approx(
        stats.ttest_rel(*gains).confidence_interval()
    )
    assert far.versus_winner.outcome == "worse"
    assert "clearly beats far" in result.verdict.sentences[0]
    assert {"complete", "pruned"} == set(result.trials.state)


def test_minimizing_the_negated_metric_gives_the_same_trials(spec, sweep):
    maximized = sweep(spec)
    minimized = sweep(spec, "negated", objective="loss", direction="minimize")
    for high, low in zip(maximized.list_trials(), minimized.list_trials(), strict=True):
        assert (high.params, high.state) == (low.params, low.state)
        assert high.rung_scores == [-score for score in low.rung_scores]
    assert maximized.get_ranking()[0].params == minimized.get_ranking()[0].params
    assert minimized.verdict.models[1].versus_winner.outcome == "worse"


@pytest.mark.parametrize("sampler", ["tpe", "cmaes"])
def test_workers_an_interruption_and_an_extension_change_nothing(
    spec, sweep, read_results, sampler
):
    spec |= {"sampler": sampler, "search": spec["search"] | {"y": {"low": 0, "high": 1}}}
    expected = read_results(sweep(spec, "serial", workers=1, trials=24))
    with pytest.raises(InterruptedError):
        sweep(spec, workers=7, stop_after=50, trials=16)
    sweep(spec, workers=3, trials=16)
    assert read_results(sweep(spec, workers=16, trials=24)) == expected


def test_an_export_verifies_only_with_the_same_function(spec, sweep, tmp_path):
    sweep(spec, "cla-runs", trials=8)
    assert invoke_command(tmp_path, "export", "parabola", "-o", "best.json").returncode == 0
    arguments = ["verify", "best.json", "--confirmed", "--model", "train.py:evaluate"]
    assert invoke_command(tmp_path, *arguments).stdout.count("as recorded") == 2
    assert "--model" in invoke_command(tmp_path, "verify", "best.json").stderr
    (tmp_path / "load.csv").write_text("kw\n1\n2\n")
    assert "task 'function'" in invoke_command(tmp_path, "predict", "best.json", "load.csv").stderr

    export = json.loads((tmp_path / "best.json").read_text())
    started = sweep(spec, "started", trials=1, start_from=str(tmp_path / "best.json"))
    assert started.list_trials()[0].params == export["params"]

    (tmp_path / "train.py").write_text(SOURCE.replace("0.05", "0.06"))
    unload_user_modules()
    assert invoke_command(tmp_path, *arguments).returncode == 1


def test_a_score_of_zero_can_win(run_source):
    record = run_source("def evaluate(config):\n    return config['x']")
    assert SweepResult(record).export()["score"] == 0
    assert record.verdict.best_value.model_dump(include={"value", "worse"}) == {
        "value": 0,
        "worse": [1, 2],
    }


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise KeyError('depth')", "KeyError: 'depth'\nTraceback"),
        ("open('absent.csv')", "FileNotFoundError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("return float('nan')", "gave nan, not a finite number"),
        ("return {'loss': float('-inf')}", "metric 'loss' gave -inf"),
        ("return None", "gave None"),
        ("return '0.5'", "gave '0.5'"),
        ("return {'los': 0}", "no metric 'loss'; it has ['los']"),
    ],
)
def test_a_failure_names_its_cause_and_cannot_win(run_source, statement, cause):
    source = (
        f"def evaluate(config):\n    if config['x']:\n        return config['x']\n    {statement}"
    )
    record = run_source(source, objective="loss")
    assert [trial.state for trial in record.list_trials()] == ["failed", "complete", "complete"]
    assert cause in record.list_trials()[0].failure
    assert record.get_ranking()[0].params == {"x": 1}


@pytest.mark.parametrize(
    ("definition", "keys", "message"),
    [
        ("def evaluate()", {}, "too many positional"),
        ("def evaluate(x, y)", {}, "missing a required argument: 'y'"),
        ("def evaluate(seed)", {}, "multiple values"),
        ("async def evaluate(config)", {}, "plain function"),
        ("def evaluate(config, case)", {}, "no `cases`"),
        ("def evaluate(config)", {"cases": ["a"]}, "no keyword `case`"),
        ("def evaluate(config, case)", {"cases": [1, "1"]}, "more than one case"),
        ("def evaluate(config)", {"search": None}, "no default search"),
        ("def evaluate(config)", {"direction": "up"}, "direction"),
        ("def evaluate(config)", {"steps": 100}, "unknown key 'steps'"),
        ("def evaluate(config)", {"search": {"x": [[1], [2]]}}, "must hold numbers"),
    ],
)
def test_a_wrong_signature_or_key_is_refused_before_anything_is_stored(
    run_source, tmp_path, definition, keys, message
):
    with pytest.raises(sweeps.UserError, match=message):
        run_source(f"{definition}:\n    return 0", **keys)
    assert not (tmp_path / "runs").exists()


def test_only_a_whole_step_gives_integers(run_source):
    search = {"depth": {"low": 1, "high": 9, "step": 2}, "dropout": {"low": 0, "high": 1}}
    source = "def evaluate(config):\n    return len(range(config['depth']))"
    trials = run_source(source, search=search, sampler="random", trials=6).list_trials()
    assert all(trial.score == trial.params["depth"] for trial in trials)
    assert len({trial.params["dropout"] for trial in trials}) == 6


def test_global_randomness_repeats_and_is_no_clear_difference(sweep):
    def evaluate(config):
        return random.Random(f"{random.random()} {config}").random()

    spec = {"function": evaluate, "search": {"x": [0, 1]}, "sampler": "grid"}
    calls, state = [], random.getstate()
    first, second = sweep(spec, calls=calls), sweep(spec, "second")
    assert random.getstate() == state
    assert first.verdict == second.verdict
    assert first.verdict.models[1].versus_winner.outcome == "no clear difference"
    assert collections.Counter(call.is_final for call in calls)[True] == 2 * 3


def test_a_resume_detects_changed_data_but_accepts_noise(run_source, tmp_path):
    (data := tmp_path / "offset.txt").write_text("1")
    source = f"def evaluate(config):\n    return config['x'] + int(open({str(data)!r}).read())"
    run_source(source)
    data.write_text("2")
    with pytest.raises(sweeps.UserError, match="cannot resume"):
        run_source(source)

    source = "import os\ndef evaluate(config):\n    return int.from_bytes(os.urandom(6))"
    first = run_source(source, name="noisy", trials=2).list_trials()
    assert run_source(source, name="noisy").list_trials()[:2] == first


def test_a_dict_needs_an_objective(run_source):
    record = run_source("def evaluate(config):\n    return {'loss': 0}")
    assert all("`objective` names no key" in trial.failure for trial in record.list_trials())
