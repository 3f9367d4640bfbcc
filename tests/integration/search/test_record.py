"""A sweep's directory survives interruptions, damage and other drivers."""

import json
import os
import random
import shutil

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from sweeps.api import run_inline
from sweeps.errors import UserError
from sweeps.evaluation.request import Failure
from sweeps.executors.inline import InlineExecutor
from sweeps.exports.building import export
from sweeps.record import Record
from sweeps.record.writer import RecordWriter
from sweeps.reporting.status import describe_sweep
from tests.support.records import execute_sql, read_files
from tests.support.searches import SMALL_SPEC


@pytest.fixture(scope="module")
def eight_trials(tmp_path_factory):
    """The small sweep with eight trials, finished; not to be changed."""
    return run_inline(SMALL_SPEC, tmp_path_factory.mktemp("eight_trials"), trials=8)


def test_stopping_anywhere_and_resuming_changes_nothing_and_repeats_nothing(
    small_spec, sweep, read_results
):
    # A single worker runs no speculative evaluation, so the counts are exact.
    reference_calls, calls = [], []
    expected = read_results(sweep(small_spec, "reference", workers=1, calls=reference_calls))
    for stop_after in range(0, len(reference_calls), 7):
        with pytest.raises(InterruptedError):
            sweep(small_spec, workers=1, calls=calls, stop_after=stop_after)
    assert read_results(sweep(small_spec, workers=1, calls=calls)) == expected
    assert len(calls) == len(reference_calls)


@pytest.mark.parametrize("name", ["study.journal", "sweep.json", "data/0.npz"])
@pytest.mark.parametrize("share", [None, 0.01, 0.5, 0.999])
def test_a_lost_or_cut_side_file_changes_no_result_and_is_rebuilt(
    name, share, small_spec, sweep, read_results, eight_trials, tmp_path
):
    record = Record(shutil.copytree(eight_trials.directory, tmp_path / "runs" / "small"))
    expected, path = read_results(record), record.directory / name
    n_lines = path.read_bytes().count(b"\n")
    path.unlink() if share is None else os.truncate(path, int(path.stat().st_size * share))
    assert read_results(Record.from_name("small", record.directory.parent)) == expected
    calls = []
    assert read_results(sweep(small_spec, trials=8, calls=calls)) == expected
    assert calls == []
    assert record.load_case(0).digest == record.manifest.cases[0].digest
    assert name.startswith("data") or path.read_bytes().count(b"\n") == n_lines


def test_a_damaged_copy_of_the_data_is_named_with_its_remedy(small_spec, sweep):
    record = sweep(small_spec, trials=2)
    os.truncate(record.directory / "data/0.npz", 500)
    with pytest.raises(UserError, match=r"0\.npz is missing or damaged.* writes it again"):
        record.load_case(0)


def test_a_damaged_database_is_named_and_its_remedy_works(small_spec, sweep, read_results):
    record = sweep(small_spec, trials=8)
    expected, path = read_results(record), record.directory / "evaluations.db"
    whole, rng = path.read_bytes(), random.Random(0)
    cuts = [100, 4096, len(whole) - 4096, len(whole) - 1, *rng.sample(range(len(whole)), 4)]
    for content in [b"my notes" * 999, *(whole[:cut] for cut in cuts)]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=r"evaluations\.db is damaged.* or delete it"):
            sweep(small_spec, trials=8)
        assert path.read_bytes() == content
    path.unlink()
    assert read_results(sweep(small_spec, trials=8)) == expected


def test_a_name_is_not_reused_for_other_data_once_its_manifest_is_gone(small_spec, sweep):
    (sweep(small_spec, trials=2).directory / "sweep.json").unlink()
    with pytest.raises(UserError, match="exists and differs"):
        sweep(small_spec, trials=2, datasets=["sine", "logistic"])


@pytest.mark.parametrize("error", [MemoryError, ImportError, OSError, EOFError])
def test_a_machines_fault_is_no_result(
    error, small_spec, sweep, read_results, eight_trials, monkeypatch
):
    def raise_error(*_, **__):
        raise error

    with monkeypatch.context() as patched, pytest.raises(error):
        patched.setattr("cla.predictor.Predictor.trace", raise_error)
        sweep(small_spec, trials=8)
    assert read_results(sweep(small_spec, trials=8)) == read_results(eight_trials)


@pytest.mark.parametrize(
    ("retry_above", "remedy"), [(0, "The same command"), (5, "A larger --set timeout")]
)
def test_crashes_and_time_outs_are_tried_again(
    retry_above, remedy, small_spec, sweep, read_results, tmp_path
):
    class FailingExecutor(InlineExecutor):
        async def evaluate(self, task):
            if task.params.get("update_method") == "B":
                return Failure(task.key, "node failure", retry_above=retry_above)
            return await super().evaluate(task)

    record = run_inline(small_spec, tmp_path / "runs", pool=FailingExecutor, timeout=5)
    assert f"{remedy} tries again" in describe_sweep(record)
    if retry_above:
        assert read_results(sweep(small_spec, timeout=5)) == read_results(record)
        assert record.find_faults()
    retried = sweep(small_spec, timeout=5 + retry_above)
    assert read_results(retried) == read_results(sweep(small_spec, "undisturbed"))
    assert "tries again" not in describe_sweep(retried)


def test_a_second_driver_is_refused(small_spec, sweep):
    record = sweep(small_spec, trials=2)
    manifest = record.manifest
    longer = manifest.model_copy(update={"spec": manifest.spec.model_copy(update={"trials": 3})})
    with RecordWriter.open(record.directory, longer, []):
        assert record.state == "running"
        with pytest.raises(UserError, match="already running"):
            sweep(small_spec, trials=3)
    assert record.state == "interrupted"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"fixed.n_columns": 256}, "fixed.n_columns was 128 and is now 256"),
        ({"datasets": ["sine"]}, r"datasets was \[logistic, sine\] and is now \[sine\]"),
        ({"trials": 2}, "3 trials are done, so trials cannot be 2"),
    ],
)
def test_a_changed_spec_is_refused_and_nothing_is_touched(keys, message, small_spec, sweep):
    directory = sweep(small_spec, trials=3).directory
    before = read_files(directory)
    with pytest.raises(UserError, match=message):
        sweep(small_spec, **{"trials": 3} | keys)
    assert read_files(directory) == before


def test_a_data_file_may_move_but_not_change(sweep, tmp_path):
    def run(directory, last):
        (tmp_path / directory).mkdir()
        path = tmp_path / directory / "load.csv"
        path.write_text("kw\n" + "".join(f"{row * 7 % 11}\n" for row in range(200)) + last)
        return sweep(path, trials=2, confirm=False)

    run("first", "1\n")
    assert run("moved", "1\n").state == "finished"
    with pytest.raises(UserError, match="the data of 'load' has changed"):
        run("edited", "2\n")


def test_a_moved_directory_gives_the_same_export(small_spec, sweep, tmp_path):
    record = sweep(small_spec, trials=4)
    expected = export(record, top=3)
    (tmp_path / "elsewhere").mkdir()
    shutil.move(record.directory, tmp_path / "elsewhere")
    assert export(Record.from_name("small", tmp_path / "elsewhere"), top=3) == expected


def test_a_newer_format_is_refused(small_spec, sweep):
    path = sweep(small_spec, trials=2).directory / "sweep.json"
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match=r"format 99.*upgrade"):
        sweep(small_spec, trials=2)


def test_optuna_and_its_dashboard_open_the_journal_and_cannot_spoil_it(
    small_spec, sweep, read_results
):
    from optuna_dashboard import wsgi
    from werkzeug.test import Client

    record = sweep(small_spec)
    storage = JournalStorage(JournalFileBackend(str(record.directory / "study.journal")))
    study = optuna.load_study(study_name="small", storage=storage)
    assert study.best_value == min(trial.score for trial in record.get_ranking())
    page = Client(wsgi(storage)).get("/api/studies/0").json
    assert (page["name"], len(page["trials"])) == ("small", 24)

    expected = read_results(record)
    renamed = Client(wsgi(storage)).post("/api/studies/0/rename", json={"study_name": "mine"})
    assert renamed.status_code == 201
    assert read_results(Record(record.directory)) == read_results(sweep(small_spec)) == expected


def test_other_code_goes_on_with_a_sweep_only_if_it_gets_the_same_results(small_spec, sweep):
    directory = sweep(small_spec, trials=2).directory
    execute_sql(
        directory,
        "UPDATE documents SET content = json_set(content, '$.versions.code', 'older')"
        " WHERE name = 'manifest'",
    )
    assert len(sweep(small_spec, trials=3).list_trials()) == 3
    execute_sql(directory, "UPDATE evaluations SET result = json_set(result, '$.score', 0.5)")
    before = read_files(directory)
    with pytest.raises(UserError, match=r"another version of the code \(older\)"):
        sweep(small_spec, trials=4)
    assert read_files(directory) == before
