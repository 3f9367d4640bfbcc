import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.api import run_inline
from sweeps.errors import SweepError
from sweeps.record import Record
from sweeps.reporting.mirror import list_links, sync_sweep
from tests.support.records import delete_outcome
from tests.support.tracking import SINGLE_TRIAL, attach_file
from tracking.curves import Curve
from tracking.runs.records import sanitise_key
from tracking.runs.store import Store, silence_mlflow

seeded = settings(deadline=None, derandomize=True, database=None)


def read_curve_table(snapshot, run, output_directory):
    return pd.read_parquet(
        snapshot.client.download_artifacts(run.info.run_id, "curves.parquet", output_directory)
    )


def test_a_trial_has_its_parameters_scores_and_curves(reference_snapshot, tmp_path):
    record, run = reference_snapshot.record, reference_snapshot.get_run("trial 0")
    trial = record.list_trials()[0]
    assert run.data.params["n_ar"] == str(trial.params["n_ar"])
    assert run.data.params["shares.value"] == "1.0"
    assert run.data.metrics["score"] == trial.score
    assert run.data.metrics["cpu_seconds"] == trial.cpu_seconds > 0
    seeds = [record.get_curves(key) for key in trial.keys[0]]
    steps, values = zip(*reference_snapshot.get_history(run, "e_t/sine"), strict=True)
    np.testing.assert_array_equal(steps, seeds[0]["steps"])
    np.testing.assert_allclose(values, np.mean([seed["error"] for seed in seeds], axis=0))
    assert {"case_1/sine", "case_2/sine", "case_3/sine", "bursts/sine"} <= set(run.data.metrics)
    full = read_curve_table(reference_snapshot, run, tmp_path).query(
        "dataset == 'sine' and repeat == 1"
    )
    np.testing.assert_array_equal(full.e_t, seeds[1]["error"])
    np.testing.assert_array_equal(full.bursts, seeds[1]["bursts"])


def test_the_parent_has_the_confirmed_score(reference_snapshot):
    score, metrics = (
        reference_snapshot.record.verdict.winner.score,
        reference_snapshot.parent.data.metrics,
    )
    assert reference_snapshot.parent.info.status == "FINISHED"
    assert (metrics["confirmed_score"], metrics["confirmed_score_low"]) == (
        score.estimate,
        score.low,
    )
    assert metrics["best_score"] == min(
        t.score for t in reference_snapshot.record.list_trials() if t.score
    )
    assert reference_snapshot.get_run("winner").data.metrics["score"] == pytest.approx(
        score.estimate
    )


def test_run_times_come_from_the_record(synced_record, read_snapshot):
    attach_file(record := synced_record)
    snapshot = read_snapshot(record)
    search_end = max(trial.finished for trial in record.list_trials())
    verdict_time = record.final_session[1]
    assert search_end < verdict_time
    for run, times in [
        (snapshot.parent, (record.manifest.created, verdict_time)),
        (snapshot.get_run("winner"), (search_end, verdict_time)),
    ]:
        expected_times = tuple(round(time.timestamp() * 1000) for time in times)
        assert (run.info.start_time, run.info.end_time) == expected_times


def score_config(config, case):
    return {"gain": -((config["x"] - 1) ** 2) - len(case), "size": 0.0}


@pytest.mark.parametrize(("direction", "choose"), [("maximize", max), ("minimize", min)])
def test_a_functions_leaders_and_views_follow_its_direction(
    direction, choose, runs_directory, read_snapshot
):
    keys = {"name": "f", "function": score_config, "cases": ["a", "bb"], "objective": "gain"}
    keys |= {"search": {"x": {"low": -3.0, "high": 3.0}}, "trials": 12, "prune": False}
    record = run_inline(keys, runs_directory, direction=direction, confirm=False)
    assert sync_sweep(record) is None
    snapshot, trials = read_snapshot(record), record.list_trials()
    assert snapshot.parent.data.metrics["best_score"] == choose(trial.score for trial in trials)
    assert snapshot.get_run("trial 0").data.metrics["metric/size"] == 0
    view = json.loads(snapshot.experiment.tags["mlflow.sharedViewState.trials"])
    assert json.loads(view["state"])["orderByAsc"] == (direction == "minimize")
    assert snapshot.get_leader_colours().keys() == {"winner"}

    delete_outcome(record.directory)
    sync_sweep(record)
    colours = read_snapshot(record).get_leader_colours()
    trials.sort(key=lambda trial: trial.score, reverse=direction == "maximize")
    assert colours.keys() == {f"trial {trial.number}" for trial in trials[:10]}
    assert len(set(colours.values())) == 10


def test_every_model_has_the_same_keys_and_finalists_every_point(
    runs_directory, spec, read_snapshot
):
    lstm = {"model": "lstm", "fixed": {"units": 8, "window": 4, "optimizer": "sgd"}}
    rival = {"name": "rival", "search": {"learning_rate": [0.01, 1000]}, **lstm}
    record = run_inline(spec, runs_directory, datasets=["sine"], steps=6000, compare=[rival])
    sync_sweep(record)
    snapshot = read_snapshot(record)
    cla, *others = (
        set(snapshot.get_run(name).data.metrics) for name in ("winner", "rival", "last_value")
    )
    counts = {f"{name}/sine" for name in ("case_1", "case_2", "case_3", "bursts")}
    assert others == [cla - counts - {"size/synapses", "size/segments"} | {"size/weights"}] * 2
    assert len(snapshot.get_history(snapshot.get_run("trial 0"), "e_t/sine")) == 50
    assert [
        len(snapshot.get_history(run, "e_t/sine")) for run in snapshot.list_runs("finalist")
    ] == [
        60,
        60,
    ]
    failed = [run for run in snapshot.list_runs("rival_trial") if run.info.status == "FAILED"]
    assert "diverged" in failed[0].data.tags["failure"]
    assert "score" not in failed[0].data.metrics


def test_an_extended_sweep_has_the_runs_of_a_fresh_one(
    runs_directory, spec, read_snapshot, reference_snapshot
):
    sync_sweep(run_inline(spec, runs_directory, trials=1))
    sync_sweep(record := run_inline(spec, runs_directory))
    extended = read_snapshot(record)

    def exclude_parent(contents):
        return {key: points for key, points in contents.items() if key[0] != "demo"}

    assert exclude_parent(extended.collect_checked_points()) == exclude_parent(
        reference_snapshot.collect_checked_points()
    )
    assert extended.parent.data.metrics == reference_snapshot.parent.data.metrics
    for tag in ("trials", "winner", "winner.n_ar"):
        assert extended.parent.data.tags[tag] == reference_snapshot.parent.data.tags[tag]


def test_artifacts_open_after_a_move(synced_record, empty_database, tmp_path, read_snapshot):
    record = synced_record
    attach_file(record, "notes.txt")
    before = read_snapshot(record)
    before.client.set_tag(before.parent.info.run_id, "mine", "kept")
    moved = Record(record.directory.parent.rename(tmp_path / "50% of α? #2") / "demo")
    model_uri = sync_sweep(moved)
    snapshot = read_snapshot(moved)
    assert snapshot.parent.data.tags["mine"] == "kept"
    for run in (snapshot.parent, snapshot.get_run("trial 0")):
        assert run.info.artifact_uri.startswith(moved.directory.parent.as_uri())
    model = snapshot.client.get_logged_model(model_uri.removeprefix("models:/"))
    assert model.artifact_location.startswith(moved.directory.parent.as_uri())

    # The sweep's directory alone is enough, under any name.
    copied = Record(shutil.copytree(moved.directory, tmp_path / "other" / "it's a copy"))
    shutil.copy(empty_database, copied.directory.parent)
    sync_sweep(copied)
    snapshot = read_snapshot(copied)
    assert len(read_curve_table(snapshot, snapshot.get_run("trial 0"), tmp_path))
    artifacts = snapshot.client.list_artifacts(snapshot.parent.info.run_id)
    assert {"notes.txt", "sweep.json"} <= {artifact.path for artifact in artifacts}


def test_a_new_sweep_with_an_old_name_gets_a_new_experiment(synced_record, read_snapshot):
    record, sweep_id = synced_record, synced_record.manifest.id
    shutil.rmtree(record.directory)
    keys = {"name": "demo", "datasets": ["sine"], "steps": 300, **SINGLE_TRIAL}
    sync_sweep(successor := run_inline(keys, record.directory.parent))
    snapshot = read_snapshot(successor)
    assert len(snapshot.list_runs("trial")) == 1
    assert snapshot.client.get_experiment_by_name(f"demo ({sweep_id[:8]})")


def test_a_run_that_a_user_deleted_stays_deleted(synced_record, spec, read_snapshot):
    record = synced_record
    snapshot = read_snapshot(record)
    snapshot.client.delete_run(snapshot.get_run("trial 1").info.run_id)
    sync_sweep(extended := run_inline(spec, record.directory.parent, trials=5))
    names = {run.info.run_name for run in read_snapshot(extended).list_runs("trial")}
    assert names == {"trial 0", "trial 2", "trial 3", "trial 4"}


@seeded
@given(st.lists(st.text() | st.text("a/._ (", max_size=4), unique=True, max_size=6))
def test_any_names_become_legal_distinct_keys(names):
    silence_mlflow()
    from mlflow.utils.validation import _validate_metric

    keys = [sanitise_key(name) for name in [*names, "x" * 300, "x" * 301]]
    assert len(set(keys)) == len(keys)
    for key in keys:
        _validate_metric(f"e_t/{key}", 0.0, 0, 0)


@seeded
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=200), st.integers(1, 50))
def test_downsampling_preserves_the_sum(values, n_points):
    downsampled = Curve(np.arange(1, len(values) + 1), np.array(values, float)).downsample_points(
        n_points
    )
    assert len(downsampled.steps) == min(n_points, len(values))
    assert downsampled.values @ np.diff(downsampled.steps, prepend=0) == pytest.approx(sum(values))


@pytest.mark.parametrize(
    "uri",
    [
        "https://me:hunter2@host:1/a",
        "https://me:hun/ter2@#?@host:1/a",
        "https://host:1/a?token=hunter2",
    ],
)
def test_the_redacted_uri_has_no_credentials(uri, tmp_path):
    store = Store(uri, tmp_path)
    assert store.redacted_uri == "https://host:1/a"
    assert "hun" not in repr(store).replace(str(tmp_path), "")


def test_artifacts_that_cannot_be_stored_block_no_metric(
    record, reference_snapshot, read_snapshot, tmp_path
):
    (blocking_file := record.directory.parent / "mlflow.artifacts").touch()
    with pytest.raises(SweepError, match="has the metrics but not all the artifacts"):
        sync_sweep(record)
    assert (
        read_snapshot(record).collect_checked_points()
        == reference_snapshot.collect_checked_points()
    )
    blocking_file.unlink()
    assert sync_sweep(record).startswith("models:/")
    snapshot = read_snapshot(record)
    assert snapshot.collect_checked_points() == reference_snapshot.collect_checked_points()
    assert all(
        len(read_curve_table(snapshot, snapshot.get_run(name), tmp_path))
        for name in ("trial 0", "winner")
    )
    assert not [run for run in snapshot.all_runs if "cla_sweep.lacks_files" in run.data.tags]


def test_sweeps_share_the_experiment_that_the_environment_names(
    record, spec, reference_snapshot, monkeypatch
):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Shared/team")
    other = run_inline(spec, record.directory.parent, name="other")
    uris = [sync_sweep(sweep) for sweep in (record, other, record)]
    assert uris[0] == uris[2] != uris[1]
    client = Store.from_environment(record.directory.parent).create_client()
    [shared] = client.search_experiments(filter_string="name != 'Default'")
    assert shared.name == "/Shared/team"
    assert len(client.search_runs([shared.experiment_id])) == 2 * len(reference_snapshot.all_runs)
    assert list_links(record) != list_links(other)


@pytest.mark.parametrize("n_bytes", [5000, 8192])
def test_a_corrupt_store_is_renamed_and_rebuilt(n_bytes, record, reference_snapshot, read_snapshot):
    store = shutil.copy(
        reference_snapshot.record.directory.with_name("mlflow.db"), record.directory.parent
    )
    os.truncate(store, n_bytes)
    sync_sweep(record)
    assert (
        read_snapshot(record).collect_checked_points()
        == reference_snapshot.collect_checked_points()
    )
    [backup] = record.directory.parent.glob("mlflow.db.damaged-*")
    assert backup.stat().st_size == n_bytes


def test_the_logged_model_has_the_winners_name_score_and_config(reference_snapshot):
    record, client = reference_snapshot.record, reference_snapshot.client
    [model] = client.search_logged_models([reference_snapshot.experiment.experiment_id])
    winner = record.confirmation.measured[0]
    assert model.name.startswith(f"winner-trial-{winner.trial}-")
    assert model.params["n_ar"] == str(winner.params["n_ar"])
    score = {metric.key: metric.value for metric in model.metrics}["score"]
    assert score == record.verdict.winner.score.estimate
    assert score == pytest.approx(record.compute_score(winner.keys), rel=1e-11)
    for run in (reference_snapshot.parent, reference_snapshot.get_run("winner")):
        path = client.download_artifacts(run.info.run_id, "best.json")
        assert json.loads(Path(path).read_text())["params"] == record.manifest.omit_inactive(
            winner.model, winner.params
        )


def test_counts_of_a_short_last_window_are_rescaled(spec, runs_directory, read_snapshot):
    keys = {"datasets": ["logistic"], "steps": 410, "search": {}, "trials": 1, "confirm": False}
    sync_sweep(record := run_inline(spec | keys | {"fixed": {"n_ar": 19}}, runs_directory))
    snapshot = read_snapshot(record)
    *_, before, last = (
        count for _, count in snapshot.get_history(snapshot.get_run("winner"), "bursts/logistic")
    )
    assert last > before / 2  # Unscaled, its ten steps would give a tenth.
