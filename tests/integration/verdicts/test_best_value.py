"""The best value in a verdict is the one that is exported, drawn and in the JSON."""

import json
import math
import re

import pytest

from benchmarks.simulation import run_simulated_sweep
from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.exports.building import export
from sweeps.record import Record
from sweeps.record.verdict import Interval
from sweeps.reporting import status
from sweeps.reporting.report.comparison import build_config_table
from sweeps.reporting.report.curve import build_curve_panel, build_curve_section
from sweeps.reporting.report.parameters import build_grid_section
from tests.support.records import execute_sql
from tests.support.user_code import write_random_walk

SHORT_SPEC = {
    "steps": 200,
    "fixed": {"second_layer_start": 20, "cells_per_column": 5},
    "seeds": 1,
    "confirm": {"finalists": 1, "selection_seeds": 2, "seeds": 5},
}
SMALL_GRID = {"search": {"alpha": [0, 0.25, 0.5, 1]}, "sampler": "grid"}
SEARCH_SEED = derive_stage_seeds(0, "search", 1)[0]


def run_sweep(directory, get_true_score, seed_spread=0.03, **spec):
    def get_score(task):
        is_swept_model = task.model == "cla" and task.params["cells_per_column"] == 5
        return get_true_score(task) if is_swept_model else 0.9

    return run_simulated_sweep(directory, get_score, seed_spread, **SHORT_SPEC | spec)


def get_text(record):
    return " ".join([*record.verdict.sentences, *record.verdict.notes])


def get_star(curve, record):
    panel = build_curve_panel(curve, record.manifest.spec.curve_parameter)
    [[x]] = [line.x for line in panel.lines if line.line_style == "star"]
    return panel.categories[x] if panel.categories else x


def assert_one_best_value(record):
    """Asserts that every view has the same best value, and returns the verdict's `BestValue`."""
    best, study = record.verdict.best_value, record.manifest.spec.curve_parameter
    summary = json.loads(json.dumps(status.summarise_sweep(record)))
    [config] = export(record)
    assert config["params"][best.parameter] == best.value
    assert config["confirmed"]["estimate"] == record.verdict.winner.score.estimate
    assert summary["best"]["params"][best.parameter] == best.value
    assert summary["verdict"]["best_value"]["value"] == best.value
    [sentence] = [
        text for text in record.verdict.sentences + record.verdict.notes if "Best" in text
    ]
    named_value = sentence.split(": ")[1].split()[0].rstrip(".,")
    assert named_value == best.value or float(named_value) == best.value
    if curve_verdict := record.verdict.study:
        assert curve_verdict.overall.best.alpha == best.value
        assert get_star(curve_verdict.overall, record) == best.value
        [table, *_] = build_curve_section(record, record.confirmation, record.verdict).blocks[1:]
        assert [row[0].text for row in table.rows if row[5].text == "the best"] == [named_value]
        for curve in curve_verdict.datasets:
            [config] = export(record, dataset=curve.dataset)
            assert config["params"][study.name] == curve.best.alpha == get_star(curve, record)
    return best


@pytest.mark.parametrize(
    "spec",
    [
        SMALL_GRID,
        {"search": {"alpha": {"low": 0, "high": 1, "step": 0.1}}, "sampler": "grid"},
        {"search": {"alpha": [0, 0.5, 1], "n_ar": [10, 12]}, "sampler": "grid"},
        {"search": {"alpha": [0, 0.3, 0.6, 1], "n_ar": [10, 12, 14]}, "sampler": "grid"},
        {"search": {"n_ar": [9, 10, 11]}, "sampler": "grid"},
        {"search": {"alpha": {"low": 0, "high": 1}, "n_ar": [10, 12]}, "sampler": "random"},
    ],
    ids=["small grid", "grid", "small 2-D grid", "2-D grid", "n_ar", "random search"],
)
def test_all_views_agree_when_chance_decides_the_winner(tmp_path, spec):
    trials = {"trials": 4} if spec["sampler"] == "random" else {}
    keys = {"datasets": ["sine", "saw"], **spec, **trials}
    best = assert_one_best_value(run_sweep(tmp_path, lambda task: 0.2, 0.3, **keys))
    assert best.tied


def test_a_cell_that_was_unlucky_in_the_search_wins_the_selection(tmp_path):
    def get_true_score(task):
        if task.params["alpha"] == 0.5:
            return 0.3 if task.seed == SEARCH_SEED else 0.05
        return 0.2

    record = run_sweep(tmp_path, get_true_score, **SMALL_GRID)
    assert record.list_ranked_trials()[-1].params == {"alpha": 0.5}
    best = assert_one_best_value(record)
    assert (best.value, best.worse) == (0.5, [0, 0.25, 1])
    assert export(record)[0]["adjusted"] == []
    assert [config["trial"] for config in export(record, top=9)].count(2) == 1


def test_a_value_that_no_trial_ran_can_win(tmp_path):
    search = {"alpha": {"low": 0, "high": 1, "step": 0.1}, "n_ar": [10]}
    keys = {"search": search, "trials": 1, "start_from": [{"alpha": 0.9}]}
    record = run_sweep(tmp_path, lambda task: 0.1 + abs(task.params["alpha"] - 0.5), **keys)
    assert assert_one_best_value(record).value == 0.5
    assert [point.alpha for point in record.verdict.study.overall.points] == [
        0,
        0.2,
        0.5,
        0.8,
        0.9,
        1,
    ]
    winner, trial = export(record, top=2)
    assert (winner["trial"], winner["adjusted"], trial["params"]["alpha"]) == (0, ["alpha"], 0.9)
    assert winner["score"] == pytest.approx(winner["datasets"][0]["scores"][0])
    assert winner["score"] == pytest.approx(0.1, rel=0.2)
    assert trial["confirmed"] is None
    assert "Winner: trial 0 with another alpha" in status.describe_sweep(record)


def test_the_reported_evaluations_do_not_choose_the_winner(tmp_path):
    def get_true_score(task):
        return 0.1 if task.params["alpha"] == (0.5 if task.is_final else 0) else 0.2

    record = run_sweep(tmp_path, get_true_score, **SMALL_GRID)
    best = assert_one_best_value(record)
    assert (best.value, best.better, best.tied) == (0, [0.5], [0.25, 1])
    assert "α = 0.5 is clearly better" in record.verdict.sentences[0]
    assert "contradicts the selection. The export keeps α = 0" in record.verdict.sentences[0]


def test_a_value_outside_the_search_space_cannot_win(tmp_path):
    keys = SMALL_GRID | {"search": {"alpha": [0, 0.5]}}
    record = run_sweep(tmp_path, lambda task: 0.4 - 0.3 * task.params["alpha"], **keys)
    best = assert_one_best_value(record)
    assert (best.value, best.better) == (0.5, [1])
    assert "outside the spec's `search`" in record.verdict.sentences[0]


def test_a_value_that_fails_on_a_selection_seed_cannot_win(tmp_path):
    def get_true_score(task):
        if task.params["alpha"] == 0.5:
            return 0.3 if task.seed == SEARCH_SEED else 0.01 if task.is_final else "diverged"
        return 0.1 + task.params["alpha"] / 10

    record = run_sweep(tmp_path, get_true_score, **SMALL_GRID)
    assert assert_one_best_value(record).value == 0
    assert 0.5 not in [config["params"]["alpha"] for config in export(record, top=9)]


def test_a_keyword_value_can_be_the_best(tmp_path):
    keys = SMALL_GRID | {"search": {"alpha": ["auto", 0.25, 1]}}
    record = run_sweep(
        tmp_path, lambda task: 0.1 if task.params["alpha"] == "auto" else 0.3, **keys
    )
    best = assert_one_best_value(record)
    assert (best.value, best.worse) == ("auto", [0.25, 1])


def test_values_that_give_the_winners_model_tie_with_it(tmp_path):
    fixed = {"alpha": 0.25, "cells_per_column": 5}
    keys = {"search": {"second_layer_start": [20, 300, 400]}, "sampler": "grid", "fixed": fixed}
    record = run_sweep(
        tmp_path, lambda task: 0.3 if task.params["second_layer_start"] == 20 else 0.1, **keys
    )
    best = assert_one_best_value(record)
    assert (best.value, best.tied, best.worse) == (300, [400], [20])


def test_a_winner_whose_second_layer_never_starts_is_called_one_layer(tmp_path):
    record = run_simulated_sweep(
        tmp_path, lambda task: 0.1, steps=200, search={}, fixed={"alpha": 0.25}
    )
    assert record.verdict.sentences[0].startswith("The winner has one layer on all searched rows")
    table = build_config_table(record, record.confirmation)
    assert table.rows[0][3].text == "alpha=0.25 (one layer here)"


def test_a_series_with_another_best_value_is_named_and_exported(tmp_path):
    def get_true_score(task):
        alpha = task.params["alpha"]
        return 0.3 - 0.1 * alpha if task.case == 2 else 0.05 + 0.3 * alpha

    record = run_sweep(tmp_path, get_true_score, datasets=["sine", "saw", "logistic"], **SMALL_GRID)
    assert assert_one_best_value(record).value == 0
    assert [curve.best.alpha for curve in record.verdict.study.datasets] == [0, 0, 1]
    assert "The best α is 1 on logistic, where it clearly beats the winner" in get_text(record)
    [factor] = re.findall(r"α = 0 is clearly harmful on logistic: it has (\S+)", get_text(record))
    assert float(factor) == pytest.approx(1.5, rel=0.05)
    assert export(record, dataset="sine")[0]["confirmed"]
    assert export(record, dataset="logistic")[0]["confirmed"] is None


def test_a_datasets_best_trial_is_named_also_if_it_is_not_on_the_curve(tmp_path):
    def get_true_score(task):
        cell = task.params["alpha"], task.params["n_ar"]
        return [{(0, 10): 0.01}, {(0.5, 12): 0.1}][task.case].get(cell, 0.4)

    search = {"alpha": [0, 0.5, 1], "n_ar": [10, 12]}
    record = run_sweep(
        tmp_path, get_true_score, datasets=["sine", "saw"], search=search, sampler="grid"
    )
    assert assert_one_best_value(record).value == 0
    [config] = export(record, dataset="saw")
    assert (config["params"]["alpha"], config["params"]["n_ar"]) == (0.5, 12)
    assert f"The best α is 0.5 (trial {config['trial']}, with its own" in get_text(record)
    assert "Among the grid's other cells, the winner (alpha=0, n_ar=10) clearly" in get_text(record)


def test_the_table_of_a_two_parameter_grid_agrees_with_the_verdict(tmp_path):
    def get_true_score(task):
        if (task.params["alpha"], task.seed) == (0, SEARCH_SEED):
            return 0.01 * task.params["n_ar"]
        return 0.01 * task.params["n_ar"] * (1.1 if task.params["alpha"] == 0.5 else 2)

    search = {"alpha": [0, 0.5, 1], "n_ar": [10, 14, 18]}
    record = run_sweep(tmp_path, get_true_score, 0, search=search, sampler="grid")
    assert record.list_ranked_trials()[0].params == {"alpha": 0, "n_ar": 10}
    assert assert_one_best_value(record).value == 0.5
    picture, table = build_grid_section(record, record.verdict).blocks
    winner_row, *other_rows = ([cell.text for cell in row] for row in table.rows)
    assert winner_row == ["10", "0.5", "0.110", "the winner"]
    assert ["not tested" in row[3] for row in other_rows] == [True, True]
    [star] = [line for line in picture.draw(4).axes[0].lines if line.get_marker() == "*"]
    assert star.get_xydata().tolist() == [[1, 0]]


def test_without_confirmation_nothing_is_tested(tmp_path):
    keys = SMALL_GRID | {"confirm": False}
    record = run_sweep(tmp_path, lambda task: 0.02 + task.params["alpha"], **keys)
    best = assert_one_best_value(record)
    assert (best.value, best.tied, best.not_tested) == (0, [], [0.25, 0.5, 1])
    assert {model.versus_winner.outcome for model in record.verdict.models[1:]} == {"not tested"}
    text = status.describe_sweep(record)
    assert "α = 0.25, 0.5 and 1 were not tested against it." in text
    assert "no clear difference" not in text
    assert "clearly" not in text


def test_a_stored_verdict_that_names_another_value_is_corrected(tmp_path):
    def get_true_score(task):
        return 0.1 if task.params["alpha"] == (0.5 if task.is_final else 0) else 0.2

    confirm = {"finalists": 1, "selection_seeds": 1, "seeds": 1}
    record = run_sweep(tmp_path, get_true_score, **SMALL_GRID, confirm=confirm)
    outcome = json.loads(
        record.outcome.model_dump_json().replace("not tested", "no clear difference")
    )
    stored = outcome["verdict"]
    del stored["version"], stored["best_value"]
    stored["sentences"] = ["The error is lowest at α = 0.5."]
    stored["alpha"]["overall"]["best"] = stored["alpha"]["overall"]["points"][2]
    sql = "UPDATE documents SET content = ? WHERE name = 'outcome'"
    execute_sql(record.directory, sql, json.dumps(outcome))

    reopened = Record(record.directory)
    assert assert_one_best_value(reopened).value == 0
    assert "no clear difference" not in json.dumps(status.summarise_sweep(reopened))


@pytest.mark.parametrize(
    ("compare", "expected"),
    [
        (["lstm"], "No naive baseline but last_value was run"),
        (["lstm", "lookup"], "A baseline wins: the winner clearly loses to lookup."),
    ],
)
def test_a_strong_rival_does_not_hide_the_baselines(tmp_path, compare, expected):
    scores = {"lstm": 0.01, "lookup": 0.02}
    rivals = [{"name": name, "model": name} for name in compare]
    record = run_simulated_sweep(
        tmp_path,
        lambda task: scores.get(task.model, 0.1),
        0.03,
        steps=200,
        search={},
        compare=rivals,
    )
    assert "its strongest rival, lstm" in record.verdict.sentences[0]
    assert expected in record.verdict.sentences[0]


def test_a_rival_on_the_curve_is_compared_on_the_held_out_rows(tmp_path):
    def get_score(task):  # One layer is worse on the search's rows, and better after them.
        return (0.1 if task.is_final else 0.8) if task.params["alpha"] == 1 else 0.4

    record = run_sweep(
        tmp_path,
        get_score,
        datasets=[str(write_random_walk(tmp_path / "walk.csv"))],
        steps=None,
        preset="double_layer",
        search={"alpha": [0, 1]},
        trials=2,
        compare=[{"name": "one_layer", "from_winner": True, "fixed": {"alpha": 1}}],
    )
    winner, rival, *_ = record.verdict.models
    assert (rival.name, rival.versus_winner.outcome) == ("one_layer", "better")
    expected_ratio = rival.score.estimate / winner.score.estimate
    assert rival.versus_winner.ratio.estimate == pytest.approx(expected_ratio)
    assert "α = 1 is clearly worse (95% paired intervals, 5 seeds, on the search's rows)" in (
        get_text(record)
    )


def test_a_range_of_worse_values_does_not_enclose_the_best(tmp_path):
    search = {"alpha": [0, 0.2, 0.4, 0.6, 0.8, 1]}
    record = run_sweep(
        tmp_path,
        lambda task: 0.1 if task.params["alpha"] == 0.4 else 0.5,
        search=search,
        sampler="grid",
    )
    assert "α = 0, 0.2, 0.6, 0.8 and 1 are clearly worse" in get_text(record)
    assert "corrected for 5 comparisons" in get_text(record)


def test_the_number_of_comparisons_is_that_of_the_correction(tmp_path):
    record = run_sweep(tmp_path, lambda task: 0.5 + task.params["alpha"] / 1000, **SMALL_GRID)
    assert record.verdict.study.overall.significance == pytest.approx(0.05 / 6)
    assert "corrected for 6 comparisons" in get_text(record)


@pytest.mark.parametrize(("exception_count", "is_chance"), [(1, True), (5, False)])
def test_few_exceptions_among_many_series_may_be_chance(tmp_path, exception_count, is_chance):
    def get_score(task):
        if task.model == "lookup":
            return 0.45 if task.case < exception_count else 0.7
        return 0.5 if task.model == "autoregression" else 0.9

    rows = [f"s{index},{step},{step * 7 % 11}" for index in range(16) for step in range(60)]
    (path := tmp_path / "many.csv").write_text("\n".join(["name,step,y", *rows]))
    dataset = {"path": str(path), "group_by": "name", "column": "y"}
    record = run_simulated_sweep(
        tmp_path / "runs",
        get_score,
        0,
        datasets=[dataset],
        steps=None,
        model="autoregression",
        search={},
        compare=["lookup"],
    )
    assert "clearly loses on many/s" in get_text(record)
    assert ("chance can explain" in get_text(record)) == is_chance


def test_the_ends_of_a_narrow_interval_differ():
    assert str(Interval(estimate=1.502, low=1.501, high=1.504)) == "1.502 (1.501 to 1.504)"
    assert Interval(estimate=1.5, low=1.5, high=math.nextafter(1.5, 2)).ends == "1.50 to 1.50"


def test_a_clear_gain_is_named_when_that_of_the_best_value_is_not_clear(tmp_path):
    measurement_seeds = derive_stage_seeds(0, "measurement", 5)

    def get_true_score(task):
        if task.params["alpha"] == 0 and task.seed in measurement_seeds[:2]:
            return 5.0
        return {0: 0.02, 0.25: 0.2}.get(task.params["alpha"], 0.8)

    record = run_sweep(tmp_path, get_true_score, **SMALL_GRID)
    assert assert_one_best_value(record).value == 0
    assert re.search(
        r"difference\)\. α = 0\.25 clearly beats one layer, with 0\.2", get_text(record)
    )
