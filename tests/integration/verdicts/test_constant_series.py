"""A series on which repeating the last value is exact has no ratio, and decides nothing."""

import json

import numpy as np
import pandas as pd
import pytest

from sweeps.api import run_inline
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.evaluation.request import EvaluationRequest
from sweeps.exports.building import export
from sweeps.exports.replay import replay_export
from sweeps.record import Record
from sweeps.reporting import status
from sweeps.reporting.report import build_page
from sweeps.tasks.forecasting.evaluation import evaluate
from tests.support.records import execute_sql

ROW_COUNT = 200
SPEC = {
    "name": "sales",
    "model": "autoregression",
    "search": {"lags": [1, 2, 7]},
    "sampler": "grid",
    "compare": [],
    "confirm": {"selection_seeds": 1, "seeds": 1},
}


def generate_sales(seed, zero_rows=slice(0)):
    noise = np.random.default_rng(seed).normal(0, 1, ROW_COUNT)
    values = 100 + 10 * np.sin(np.arange(ROW_COUNT) * 2 * np.pi / 7) + noise
    values[zero_rows] = 0
    return values


def run_sweep(directory, products, **spec):
    directory.mkdir(exist_ok=True)
    days = pd.date_range("2024-01-01", periods=ROW_COUNT)
    frames = [pd.DataFrame({"day": days, "product": k, "sales": v}) for k, v in products.items()]
    pd.concat(frames).to_csv(path := directory / "sales.csv", index=False)
    datasets = [{"path": str(path), "group_by": "product"}]
    return run_inline(SPEC | {"datasets": datasets} | spec, directory)


def get_text(record):
    return " ".join([*record.verdict.sentences, *record.verdict.notes])


def get_scores(record):
    return {model.name: model.score.estimate for model in record.verdict.models}


ACTIVE = {"a": generate_sales(0), "b": generate_sales(1)}
DISCONTINUED = {"old": generate_sales(2, slice(60, None))}


@pytest.fixture(scope="module")
def active_record(tmp_path_factory):
    return run_sweep(tmp_path_factory.mktemp("active"), ACTIVE)


def test_a_discontinued_series_changes_no_score_and_is_reported(tmp_path, active_record):
    record = run_sweep(tmp_path, ACTIVE | DISCONTINUED)
    assert [trial.score for trial in record.list_trials()] == [
        t.score for t in active_record.list_trials()
    ]
    assert get_scores(record) == pytest.approx(get_scores(active_record))
    assert get_scores(record)["last_value"] == 1
    assert "No ratio exists for sales/old" in get_text(record)
    assert "The search ignored sales/old" in get_text(record)
    [dataset] = [row for row in record.verdict.winner.datasets if row.dataset == "sales/old"]
    assert (dataset.score, dataset.mae > 0) == (None, True)
    assert {row["score/sales/old"] for row in status.list_trial_rows(record)} == {None}
    [table] = [table for table in build_page(record).tables if table.title == "By dataset"]
    assert table.rows[table.rows.index("sales/old") + 1][1].text == "no ratio"

    [config] = export(record)
    assert replay_export(config, tmp_path) == config["score"]
    assert replay_export(config, tmp_path, is_final=True) == pytest.approx(
        config["confirmed"]["estimate"]
    )
    [dataset_config] = export(record, dataset="sales/old")
    assert (dataset_config["params"], dataset_config["confirmed"]) == (config["params"], None)


def test_a_constant_series_prunes_no_trial(tmp_path):
    products = {name: generate_sales(2, slice(60, None)) for name in "ab"}
    keys = {"search": {"lags": {"low": 1, "high": 12}}, "prune": True, "lookahead": 0}
    record = run_sweep(tmp_path, products, **keys)
    assert {(trial.state, trial.score) for trial in record.list_trials()} == {("complete", 1)}
    assert record.verdict.sentences[0].startswith("The search could not rank its trials")


def test_constant_held_out_rows_leave_the_winner_without_a_score(tmp_path):
    record = run_sweep(tmp_path, {"a": generate_sales(0, slice(150, None))}, horizon="1..2")
    assert [model.score for model in record.verdict.models] == [None] * len(record.verdict.models)
    assert "has no score and was not tested against its rivals" in get_text(record)
    assert "failed" not in status.describe_sweep(record).partition("\n")[2]
    assert export(record)[0]["confirmed"] is None
    [table] = [table for table in build_page(record).tables if table.title == "All models"]
    assert {row[3].text for row in table.rows} == {"the winner", "not tested"}


@pytest.mark.parametrize(("horizon", "has_baseline_error"), [(100, False), (99, True)])
def test_rounding_error_is_no_baseline_error(horizon, has_baseline_error):
    series = load_series(SyntheticDatasetSpec(series="sine"), steps=1000, horizon=horizon)
    result = evaluate(EvaluationRequest("", "last_value", {"horizon": horizon}, 0, 0), series)
    assert result.has_score == has_baseline_error


def test_a_sweep_of_format_2_keeps_its_search_scores_and_gets_a_corrected_verdict(tmp_path):
    products = ACTIVE | DISCONTINUED
    directory = run_sweep(tmp_path, products, trials=1).directory
    execute_sql(directory, "UPDATE documents SET content = json_set(content, '$.first_format', 2)")
    execute_sql(directory, "DELETE FROM trials")
    run_sweep(tmp_path, products, trials=2)
    execute_sql(directory, "UPDATE evaluations SET result = json_remove(result, '$.has_score')")

    record = run_sweep(tmp_path, products)
    for trial in record.list_trials():
        scores = [result.score for keys in trial.keys for result in record.get_results(keys)]
        assert trial.score == pytest.approx(np.prod(scores) ** (1 / 3))
    assert get_scores(record)["last_value"] == 1
    assert "The search counted sales/old" in get_text(record)
    [config] = export(record)
    assert replay_export(config, tmp_path) == config["score"]
    assert replay_export(config, tmp_path, is_final=True) == pytest.approx(
        config["confirmed"]["estimate"]
    )

    outcome = record.outcome.model_dump(mode="json")
    outcome["verdict"]["version"] = 1
    for model in outcome["verdict"]["models"]:
        model["score"]["estimate"] = 0.05
    execute_sql(
        directory, "UPDATE documents SET content = ? WHERE name = 'outcome'", json.dumps(outcome)
    )
    assert get_scores(Record(directory)) == get_scores(record)
