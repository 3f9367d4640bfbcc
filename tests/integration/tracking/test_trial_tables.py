"""A search that is too fast for one run per trial is logged as tables."""

import itertools
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.api import run_inline
from sweeps.record import Trial
from sweeps.reporting.mirror import list_links, sync_sweep, syncing, trial_tables
from tests.support.tracking import SINGLE_TRIAL
from tracking.runs.store import Store


def list_admissions(end_seconds):
    limiter = trial_tables.RunLimiter()
    times = (datetime(2026, 1, 1) + timedelta(seconds=seconds) for seconds in end_seconds)
    return [limiter.admit_trial(Trial.model_construct(finished=time)) for time in times]


def test_ordinary_sweeps_keep_a_run_for_each_trial():
    assert all(list_admissions([0] * 500))
    assert all(list_admissions(np.arange(1000) / 19))
    assert all(list_admissions(np.arange(20_000) / 9.9))


@settings(deadline=None, derandomize=True, database=None, max_examples=15)
@given(st.lists(st.tuples(st.floats(-5, 1e5), st.floats(0, 0.2)), min_size=1, max_size=3))
def test_the_backlog_is_bounded_after_any_pause(bursts):
    """A logger of ten runs a second is never more than 500 runs behind."""
    gaps = [gap for pause, interval in bursts for gap in [pause, *[interval] * 3000]]
    end_seconds = np.cumsum(gaps)
    idle_from = -np.inf
    for seconds in np.maximum.accumulate(end_seconds)[list_admissions(end_seconds)]:
        idle_from = max(idle_from, seconds) + 0.1
        assert idle_from - seconds <= 50.01


def read_tables(snapshot):
    """Returns the names of the table runs, and the concatenation of each of their two files."""
    runs = sorted(
        snapshot.list_runs("trial_table"), key=lambda run: run.data.metrics["first_trial"]
    )
    paths = [snapshot.client.download_artifacts(run.info.run_id, "") for run in runs]
    return (
        [run.info.run_name for run in runs],
        pd.concat(pd.read_csv(f"{path}/trials.csv") for path in paths),
        pd.concat(pd.read_parquet(f"{path}/curves.parquet") for path in paths),
    )


def test_tables_hold_every_trial_after_interruptions_and_an_extension(
    runs_directory, read_snapshot, monkeypatch
):
    limits = {"TABLE_SIZE": 8, "BURST_RUN_COUNT": 3, "BEST_RUN_COUNT": 2, "RUNS_PER_SECOND": 1e-9}
    for name, value in limits.items():
        monkeypatch.setattr(trial_tables, name, value)
    spec = SINGLE_TRIAL | {
        "name": "fast",
        "datasets": ["logistic"],
        "steps": 300,
        "search": {"lags": {"low": 1, "high": 30}},
        "sampler": "random",
        "prune": False,
    }
    sync_sweep(record := run_inline(spec, runs_directory, trials=3))
    assert not read_snapshot(record).list_runs("trial_table")
    assert "Tables of all trials" not in list_links(record)

    sync_sweep(record := run_inline(spec, runs_directory, trials=12))
    expected_numbers = {0, 1, 2, *(trial.number for trial in record.list_ranked_trials()[:2])}
    assert read_tables(read_snapshot(record))[0] == ["fast trials 0-7", "fast trials 8-11"]

    record = run_inline(spec, runs_directory, trials=20)
    for step_count in (3, 10):
        syncer = syncing.Syncer(record, Store.from_environment(runs_directory))
        assert len(list(itertools.islice(syncer.write_all(), step_count))) == step_count
    sync_sweep(record)
    snapshot = read_snapshot(record)
    expected_numbers |= {trial.number for trial in record.list_ranked_trials()[:2]}
    numbers = [int(run.data.tags["trial"]) for run in snapshot.list_runs("trial")]
    assert sorted(numbers) == sorted(expected_numbers)
    assert max(numbers) > 2
    assert "Tables of all trials" in list_links(record)

    names, table, curves = read_tables(snapshot)
    assert names == ["fast trials 0-7", "fast trials 8-15", "fast trials 16-19"]
    trials = record.list_trials()
    assert list(table["tags.trial"]) == list(range(20))
    assert list(table["metrics.score"]) == [trial.score for trial in trials]
    assert list(table["params.lags"]) == [trial.params["lags"] for trial in trials]
    scalar_metrics = snapshot.get_run("trial 0").data.metrics
    del scalar_metrics["e_t/logistic"]
    assert {f"metrics.{key}" for key in scalar_metrics} == set(table.filter(like="metrics."))
    for trial in trials:
        expected_curve = record.get_curves(trial.keys[0][0])["error"]
        np.testing.assert_array_equal(curves[curves.trial == trial.number].e_t, expected_curve)
