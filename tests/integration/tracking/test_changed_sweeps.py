"""MLflow follows a sweep whose files, rivals or confirmation change."""

import errno
import json
import math
import os
from pathlib import Path

import pytest

from sweeps.api import run_inline
from sweeps.errors import SweepError
from sweeps.reporting.mirror import sync_sweep
from tests.support.records import execute_sql
from tests.support.tracking import SINGLE_TRIAL, attach_file, write_load_file

SEARCH = {"lags": {"low": 1, "high": 9}}


def list_run_ids(snapshot):
    return {run.info.run_name: run.info.run_id for run in snapshot.all_runs}


def test_a_sweep_is_logged_after_its_file_is_renamed(runs_directory, tmp_path, read_snapshot):
    write_load_file(path := tmp_path / "load.csv")
    keys = SINGLE_TRIAL | {"name": "demo", "search": SEARCH}
    sync_sweep(run_inline(path, runs_directory, **keys))
    path = path.rename(tmp_path / "renamed.csv")
    run_inline(path, runs_directory, **keys | {"trials": 2})
    record = run_inline(path, runs_directory, **keys | {"trials": 3})
    assert sync_sweep(record).startswith("models:/")
    snapshot = read_snapshot(record)
    assert len(snapshot.list_runs("trial")) == 3
    assert all("e_t/load" in run.data.metrics for run in snapshot.list_runs("trial"))
    parent = snapshot.parent.data
    assert (parent.params["datasets"], parent.tags["datasets"]) == ("load", "renamed")
    export_path = snapshot.client.download_artifacts(snapshot.parent.info.run_id, "best.json")
    assert json.loads(Path(export_path).read_text())["datasets"][0]["source"]["path"] == str(path)


def test_superseded_runs_return_but_not_those_that_a_user_deleted(
    runs_directory, tmp_path, read_snapshot
):
    write_load_file(path := tmp_path / "load.csv", row_count=240)
    rivals = ["seasonal", {"name": "tuned", "model": "autoregression", "search": SEARCH}]
    keys = SINGLE_TRIAL | {
        "trials": 2,
        "search": SEARCH,
        "compare": rivals,
        "confirm": {"finalists": 2, "seeds": 2, "selection_seeds": 2},
    }
    model_uri = sync_sweep(record := run_inline(path, runs_directory, **keys))
    original = read_snapshot(record)
    original.client.delete_run(original.get_run("seasonal").info.run_id)
    expected_ids = list_run_ids(read_snapshot(record))

    sync_sweep(run_inline(path, runs_directory, **keys | {"compare": [], "confirm": False}))
    changed = read_snapshot(record)
    assert not changed.list_runs("rival_trial") + changed.list_runs("finalist")

    assert sync_sweep(run_inline(path, runs_directory, **keys)) == model_uri
    restored = read_snapshot(record)
    assert list_run_ids(restored) == expected_ids
    assert {"tuned", "tuned trial 0"} <= expected_ids.keys()
    assert restored.collect_checked_points()
    colours = restored.get_leader_colours()
    assert {"winner", "last_value"} <= colours.keys()
    assert len(set(colours.values())) == len(colours)
    assert restored.parent.data.metrics == original.parent.data.metrics

    restored.client.delete_run(expected_ids.pop("tuned trial 0"))
    attach_file(record)
    assert list_run_ids(read_snapshot(record)) == expected_ids


def test_an_interval_does_not_outlive_its_confirmation(synced_record, spec, read_snapshot):
    assert read_snapshot(synced_record).parent.data.metrics["confirmed_score_low"] > 0
    sync_sweep(
        record := run_inline(spec, synced_record.directory.parent, confirm=False, compare=[])
    )
    metrics, score = read_snapshot(record).parent.data.metrics, record.verdict.winner.score
    assert (metrics["confirmed_score"], score.low) == (score.estimate, None)
    assert math.isnan(metrics["confirmed_score_low"])


def test_a_sweep_that_loses_its_winner_has_no_winner_tags(synced_record, read_snapshot):
    outcome = json.dumps({"confirmation": None, "verdict": None})
    execute_sql(
        synced_record.directory, "UPDATE documents SET content = ? WHERE name = 'outcome'", outcome
    )
    assert sync_sweep(synced_record) is None
    snapshot = read_snapshot(synced_record)
    assert snapshot.parent.info.status == "FAILED"
    assert not snapshot.list_runs("measured")
    assert not [
        tag for tag in snapshot.parent.data.tags if tag.startswith(("winner", "best_value"))
    ]
    assert math.isnan(snapshot.parent.data.metrics["confirmed_score"])


def test_the_model_is_found_behind_a_page_of_newer_ones(synced_record, read_snapshot):
    model_uri, snapshot = sync_sweep(synced_record), read_snapshot(synced_record)
    for _ in range(101):
        snapshot.client.create_logged_model(snapshot.experiment.experiment_id)
    first_page = snapshot.client.search_logged_models([snapshot.experiment.experiment_id])
    assert model_uri not in [model.model_uri for model in first_page]
    attach_file(synced_record)
    assert sync_sweep(synced_record) == model_uri


@pytest.mark.parametrize("error_number", [errno.EIO, errno.ESTALE])
@pytest.mark.parametrize("call_index", [0, 1])
def test_a_failing_stat_does_not_replace_the_database(
    error_number, call_index, synced_record, read_snapshot, monkeypatch
):
    database, snapshot = (
        synced_record.directory.with_name("mlflow.db"),
        read_snapshot(synced_record),
    )
    snapshot.client.set_tag(snapshot.parent.info.run_id, "mine", "kept")
    inode, real_stat, calls = database.stat().st_ino, os.stat, []

    def fail_once(path, **options):
        if str(path) == str(database):
            calls.append(path)
            if len(calls) == call_index + 1:
                raise OSError(error_number, os.strerror(error_number))
        return real_stat(path, **options)

    monkeypatch.setattr(os, "stat", fail_once)
    with pytest.raises(SweepError, match=os.strerror(error_number)):
        sync_sweep(synced_record)
    assert sync_sweep(synced_record).startswith("models:/")
    assert database.stat().st_ino == inode
    assert read_snapshot(synced_record).parent.data.tags["mine"] == "kept"
