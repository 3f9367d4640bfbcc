import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import run_simulated_sweep
from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.tasks.forecasting.objectives import compute_geometric_mean
from sweeps.tasks.forecasting.ranking import rank_forecasters
from sweeps.verdicts import Interval, build_verdict, compare
from sweeps.verdicts.importance import find_importances

ALPHAS = {"search": {"alpha": {"low": 0, "high": 1, "step": 0.05}}, "sampler": "grid", "seeds": 5}


def join_sentences(record):
    assert len(record.verdict.sentences) <= 5
    return " ".join([*record.verdict.sentences, *record.verdict.notes])


def index_models(record):
    return {model.name: model for model in record.verdict.models}


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    def get_true_score(task):
        if task.model == "lookup":
            return 0.02
        if task.params.get("n_ar") == 9:
            return "diverged: the forecast at step 7 is not finite"
        if task.params.get("n_ar") == 10:
            return [0.02, 2.0][task.case]
        return 0.1 if task.params["temporal_memory"] else 0.5

    return run_simulated_sweep(
        tmp_path_factory.mktemp("judged"),
        get_true_score,
        datasets=["sine", "logistic"],
        search={},
        compare=[
            "last_value",
            "lookup",
            {"name": "twin"},
            {"name": "broken", "fixed": {"n_ar": 9}},
            {"name": "uneven", "fixed": {"n_ar": 10}},
            "columns_only",
        ],
    )


def test_the_estimate_is_the_specs_score(record):
    for entry, model in zip(record.confirmation.measured, record.verdict.models, strict=True):
        if not model.failure:
            results = record.get_results(key for keys in entry.keys for key in keys)
            assert model.score.estimate == pytest.approx(
                compute_geometric_mean(r.score for r in results)
            )


def test_judging_again_gives_the_stored_verdict(record):
    assert build_verdict(record, record.confirmation) == record.verdict


def test_the_last_value_scores_exactly_one(record):
    last_value = index_models(record)["last_value"]
    assert last_value.score.model_dump() == {"estimate": 1, "low": 1, "high": 1}
    assert (last_value.versus_winner.outcome, last_value.fallback_share) == ("worse", 1)


def test_an_identical_model_is_merged_and_never_compared(record):
    assert index_models(record)["twin"].versus_winner.ratio.ends == "1.00 to 1.00"
    assert record.verdict.distinct[0].name == "winner = twin"
    assert "The winner and twin are one model here" in join_sentences(record)
    assert join_sentences(record).count("twin") == 1


def test_losses_are_said_plainly(record):
    assert record.verdict.sentences[0].startswith("A baseline wins")
    assert "loses to its strongest rival, lookup, which has 0." in record.verdict.sentences[0]
    assert (
        "Against uneven, the winner clearly wins on logistic, and clearly loses on sine."
        in join_sentences(record)
    )


def test_temporal_memory_is_credited(record):
    assert "Temporal memory helps" in join_sentences(record)


def test_a_failed_model_has_its_reason_and_no_rank(record):
    broken = index_models(record)["broken"]
    assert (broken.score, broken.versus_winner) == (None, None)
    assert "broken failed and is not ranked: diverged" in join_sentences(record)


def test_any_two_entries_compare_on_any_curve(record):
    entries = {entry.name: entry for entry in record.confirmation.measured}
    pair = record, entries["uneven"], entries["winner"]
    assert compare(*pair) == index_models(record)["uneven"].versus_winner
    fewer = compare(*pair, curve="case_2", dataset=0, after_step=5000, across_rows=False)
    assert fewer.ratio.low < 0.2 < fewer.ratio.high < 1
    assert compare(*pair, curve="error", dataset=1).outcome == "worse"
    assert compare(*pair, n_comparisons=10).ratio.high > compare(*pair).ratio.high
    with pytest.raises(ValueError, match="lookup has no curve 'case_3'"):
        compare(record, entries["lookup"], entries["winner"], curve="case_3")
    with pytest.raises(ValueError, match="broken cannot be compared"):
        compare(record, entries["broken"], entries["winner"])


def test_models_on_the_floor_are_not_told_apart(tmp_path):
    record = run_simulated_sweep(
        tmp_path, lambda task: 0 if task.model == "lookup" else 1e-7, search={}, compare=["lookup"]
    )
    lookup = index_models(record)["lookup"]
    assert lookup.score.estimate == pytest.approx(SCORE_FLOOR)
    assert 0.98 * SCORE_FLOOR < lookup.score.low < lookup.score.high < 1.02 * SCORE_FLOOR
    assert lookup.versus_winner.outcome == "no clear difference"
    assert "at the floor" in join_sentences(record)


def test_a_winner_that_fails_on_fresh_seeds_is_not_ranked(tmp_path):
    record = run_simulated_sweep(
        tmp_path, lambda task: "diverged" if task.is_final else 0.1, search={}
    )
    assert record.verdict.sentences[0].endswith("winner failed when it was confirmed: diverged.")
    assert index_models(record)["last_value"].versus_winner is None


def test_one_seed_claims_nothing(tmp_path):
    record = run_simulated_sweep(
        tmp_path, lambda task: 0.01, **ALPHAS | {"seeds": 1}, confirm=False
    )
    assert record.verdict.winner.score.low is None
    assert "too few seeds" in join_sentences(record)
    assert "clearly beats" not in join_sentences(record)


def test_alpha_star_is_the_range_that_gives_one_threshold(tmp_path):
    def get_true_score(task):
        threshold = math.floor(15 * task.params["alpha"] + 1e-9)
        return {0: "out of memory", 3: 0.01}.get(threshold, 0.1)

    record = run_simulated_sweep(tmp_path, get_true_score, seed_spread=0.05, **ALPHAS)
    curve = record.verdict.alpha.overall
    assert len(curve.points) == 15
    assert [str(item) for item in curve.like_best] == ["0.2 ≤ α < 0.267"]
    assert curve.beats_one_layer
    assert record.verdict.sentences[0].startswith("Best α: 0.2. α = 0.25 is not significantly")
    assert "≤" not in join_sentences(record)
    assert "α = 0 failed and is left out: out of memory" in join_sentences(record)


def test_one_layer_wins_if_alpha_has_no_effect(tmp_path):
    record = run_simulated_sweep(tmp_path, lambda task: 0.1, seed_spread=0, **ALPHAS)
    curve = record.verdict.alpha.overall
    assert (curve.best.alpha, curve.beats_one_layer) == (1, False)
    assert [str(item) for item in curve.like_best] == ["0 ≤ α ≤ 1"]
    assert "Best α: 1. α = 0 to 0.95 are not significantly different" in join_sentences(record)


def test_cells_of_an_alpha_grid_are_compared_once(tmp_path):
    record = run_simulated_sweep(
        tmp_path,
        lambda task: 0.5 - 0.4 * task.params["alpha"],
        **ALPHAS | {"search": {"alpha": [0, 1]}},
    )
    assert "alpha=0" not in join_sentences(record)
    assert "Best α: 1. α = 0 is clearly worse" in join_sentences(record)


def test_a_winner_without_temporal_memory_is_not_credited_with_one(tmp_path):
    record = run_simulated_sweep(
        tmp_path,
        lambda task: 0.1,
        search={},
        fixed={"temporal_memory": False},
        compare=["columns_only"],
    )
    assert "The winner has no temporal memory" in join_sentences(record)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("step", [0.25, 0.05])
def test_a_comparison_on_the_curve_has_one_answer(tmp_path, seed, step):
    search = {"alpha": {"low": 0, "high": 1, "step": step}}
    keys = ALPHAS | {"search": search, "compare": [{"name": "one_layer"}], "seed": seed}
    record = run_simulated_sweep(tmp_path, lambda task: 0.1 + 0.05 * task.params["alpha"], **keys)
    alpha = record.confirmation.measured[0].params["alpha"]
    [point] = [p for p in record.verdict.alpha.overall.points if p.alpha == alpha]
    scores, other = point.versus_one_layer, index_models(record)["one_layer"].versus_winner
    if scores:
        assert scores.ratio.high == pytest.approx(1 / other.ratio.low)


def test_a_grid_is_answered_first_and_its_names_stay_apart(tmp_path):
    search = {"update_method": ["A", "B"], "pooler": ["simple", "conventional"]}

    def get_true_score(task):
        return (
            0.01
            if (task.params["update_method"], task.params["pooler"]) == ("B", "simple")
            else 0.1
        )

    first = run_simulated_sweep(
        tmp_path, get_true_score, search=search, sampler="grid"
    ).verdict.sentences[0]
    assert first.startswith("Among the grid's cells, the winner (pooler=simple, update_method=B)")
    assert "[pooler=simple, update_method=A]" in first


def test_any_searched_number_can_have_a_curve(tmp_path):
    search = {"n_ar": {"low": 8, "high": 20}, "alpha": [0.25, 1]}
    keys = {"search": search, "trials": 12, "confirm": {"curve": "n_ar"}}
    record = run_simulated_sweep(
        tmp_path, lambda task: task.params["n_ar"] ** 3 / 1e4, 0.02, **keys
    )
    assert record.verdict.alpha is None
    assert {8, 12, 16, 20} <= {point.alpha for point in record.verdict.curve.overall.points}
    assert record.verdict.sentences[0].startswith("Best n_ar: 8, at alpha=")
    with pytest.raises(ValueError, match=r"confirm\.curve"):
        run_simulated_sweep(
            tmp_path / "other", lambda task: 1, **keys | {"confirm": {"curve": "punishment"}}
        )


def test_the_floor_decides_no_ranking(tmp_path):
    def get_true_score(task):
        return {"seasonal": [0, 3, 3], "lookup": [0.3, 0.3, 0.3]}.get(task.model, [0.1] * 3)[
            task.case
        ]

    keys = {"datasets": ["sine", "logistic", "saw"], "compare": ["seasonal", "lookup"]}
    record = run_simulated_sweep(
        tmp_path, get_true_score, 0.02, search={}, fixed={"alpha": 0.25}, **keys
    )
    seasonal = index_models(record)["seasonal"]
    assert seasonal.score.estimate < index_models(record)["lookup"].score.estimate
    assert seasonal.versus_winner.outcome == "depends on the series"
    names = [model.name for model in rank_forecasters(record.verdict.models)]
    assert names.index("lookup") < names.index("seasonal")
    assert "wins on logistic and saw, and clearly loses on sine" in join_sentences(record)


@settings(derandomize=True)
@given(st.floats(-0.02, 0.02).filter(lambda gap: abs(gap) > 1e-7))
def test_a_rounded_interval_stays_on_its_side_of_one(gap):
    low, _, _ = Interval(estimate=1.05, low=1 + gap, high=1.1).ends.split()
    assert (float(low) - 1) * gap > 0


def test_the_one_parameter_that_matters_comes_first_and_alone(tmp_path):
    search = {
        "n_ar": {"low": 8, "high": 19},
        "update_method": ["A", "B", "C"],
        "punishment": {"low": 0.001, "high": 0.05, "log": True},
        "permanence_increment": {"low": 0.01, "high": 0.3},
    }
    effects = {"n_ar": lambda n: 1.2**n / 100, "update_method": lambda m: 0.03 if m == "B" else 0.1}
    comparison = []
    for seed, name in enumerate([*effects] * 10):
        keys = {"search": search, "trials": 24, "seeds": 1, "seed": seed, "confirm": False}
        record = run_simulated_sweep(
            tmp_path / str(seed),
            lambda task, name=name: effects[name](task.params.get(name, 1)),
            0.15,
            steps=200,
            **keys,
        )
        comparison.append(list(find_importances(record.list_trials(), list(search))) == [name])
    assert sum(comparison) >= 18
