"""An edit of anything that user code reads gives new scores, or refuses the resume."""

import functools
import importlib
import json
import sys

import pytest

import sweeps
from sweeps.record.winner import require_winner
from tests.support.cli import invoke_command
from tests.support.user_code import (
    CACHED_HELPER,
    SCALED,
    make_spec,
    write_random_walk,
    write_source,
)

LAZY_IMPORT = SCALED.replace("import helper\n", "").replace(
    "        return helper", "        import helper\n\n        return helper"
)
DYNAMIC_IMPORT = SCALED.replace(
    "import helper", "import importlib\nhelper = importlib.import_module('helper')"
)


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A directory on `sys.path` with the module `helper`, which reads `scale.txt` once."""
    directory = write_source(tmp_path / "library" / "helper.py", CACHED_HELPER).parent
    (directory / "scale.txt").write_text("1")
    monkeypatch.syspath_prepend(directory)
    yield directory
    for name in ("helper", "inner_helper"):
        sys.modules.pop(name, None)


def get_score(record):
    return require_winner(record)[0].score


@pytest.mark.parametrize(
    "source", [SCALED, LAZY_IMPORT, DYNAMIC_IMPORT], ids=["static", "lazy", "dynamic"]
)
def test_a_new_sweep_sees_an_edited_data_file_and_an_edited_helper(source, library, run_sweep):
    assert get_score(run_sweep(source)) == 1
    (library / "scale.txt").write_text("2")
    edited_score = get_score(run_sweep(source, name="data"))
    assert edited_score > 2
    write_source(library / "helper.py", "def get_scale(): return 3.0")
    assert get_score(run_sweep(source, name="helper")) > edited_score


def test_helpers_that_the_caller_imported_are_bypassed_and_then_restored(library, run_sweep):
    write_source(library / "inner_helper.py", CACHED_HELPER)
    write_source(library / "helper.py", "from inner_helper import get_scale")
    helper = importlib.import_module("helper")
    assert helper.get_scale() == 1
    (library / "scale.txt").write_text("2")
    assert get_score(run_sweep(SCALED)) > 2
    assert sys.modules["helper"] is helper


def test_a_scripts_class_can_use_a_helper_that_an_earlier_sweep_unloaded(library, run_sweep):
    helper = importlib.import_module("helper")

    class Model:
        def step(self, value):
            return helper.get_scale() * value

    assert get_score(run_sweep(SCALED)) == 1
    (library / "scale.txt").write_text("2")
    assert get_score(run_sweep(Model, name="script")) > 2


def test_a_scripts_cached_function_is_copied_without_its_entries(run_sweep, tmp_path):
    (path := tmp_path / "scale.txt").write_text("1")

    @functools.cache
    def get_scale(depth=1):
        return get_scale(depth - 1) if depth else float(path.read_text())

    class Model:
        def step(self, value):
            return get_scale() * value

    assert get_scale() == get_score(run_sweep(Model)) == 1
    path.write_text("2")
    assert get_score(run_sweep(Model, name="edited")) > 2


def test_a_losss_results_are_not_shared_between_sweeps(library, run_sweep, tmp_path):
    source = """
        import helper

        def loss(truth, forecast):
            return abs(truth - forecast) ** helper.get_scale()
    """
    keys = {"objective": f"{write_source(tmp_path / 'loss.py', source)}:loss"}
    score = get_score(run_sweep("autoregression", **keys))
    (library / "scale.txt").write_text("2")
    assert get_score(run_sweep("autoregression", name="edited", **keys)) != score
    with pytest.raises(sweeps.UserError, match=r"cannot resume.*loss\.py:loss, or a file"):
        run_sweep("autoregression", **keys)


@pytest.mark.parametrize("trial_count", [2, 3], ids=["finished", "extended"])
def test_a_resume_replays_an_evaluation_first(trial_count, library, run_sweep):
    search = {"shift": {"low": 0, "high": 1}}
    expected_trials = run_sweep(SCALED, search=search, trials=2).list_trials()
    (library / "scale.txt").write_text("2")
    with pytest.raises(sweeps.UserError, match=r"cannot resume: trial \d of 'user' scored"):
        run_sweep(SCALED, search=search, trials=trial_count)
    (library / "scale.txt").write_text("1")
    trials = run_sweep(SCALED, search=search, trials=trial_count).list_trials()
    assert (trials[:2], len(trials)) == (expected_trials, trial_count)


def test_a_resume_replays_a_rival_without_a_search(library, run_sweep, tmp_path):
    rivals = [f"{write_source(tmp_path / 'rival.py', SCALED)}:Model"]
    run_sweep("last_value", compare=rivals)
    (library / "scale.txt").write_text("2")
    with pytest.raises(sweeps.UserError, match="cannot resume: rival 'Model' scored"):
        run_sweep("last_value", compare=rivals)


def test_a_resume_does_not_keep_a_failure_whose_cause_is_fixed(library, run_sweep):
    (library / "scale.txt").write_text("one")
    assert "ValueError" in run_sweep(SCALED).list_trials()[0].failure
    (library / "scale.txt").write_text("1")
    with pytest.raises(sweeps.UserError, match="failed before and succeeds now"):
        run_sweep(SCALED)


def test_equal_sources_in_two_directories_are_two_models(run_sweep, tmp_path):
    for scale in ("1", "2"):
        write_source(tmp_path / scale / "model.py", SCALED)
        write_source(tmp_path / scale / "helper.py", CACHED_HELPER)
        (tmp_path / scale / "scale.txt").write_text(scale)
    record = run_sweep(tmp_path / "1" / "model.py", compare=[f"{tmp_path}/2/model.py:Model"])
    scores = {
        entry.name: record.compute_score(entry.keys) for entry in record.confirmation.measured
    }
    assert scores["winner"] == 1
    assert scores["Model"] > 2


def test_a_dry_run_gives_the_stored_sweeps_refusal(library, run_sweep, tmp_path):
    run_sweep(SCALED)
    write_source(tmp_path / "user.yaml", json.dumps(make_spec(tmp_path / "model.py")))
    arguments = ("run", "user.yaml", "--dir", "runs", "--dry-run")
    assert invoke_command(tmp_path, *arguments).returncode == 0
    refused = invoke_command(tmp_path, *arguments, "--set", "seed=1")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "seed was 0 and is now 1" in refused.stderr
    (library / "scale.txt").write_text("2")
    assert "cannot resume" in invoke_command(tmp_path, *arguments).stderr


def test_a_renamed_data_file_with_other_rows_is_refused(run_sweep, tmp_path):
    run_sweep("last_value", datasets=[str(path := write_random_walk(tmp_path / "old.csv"))])
    (tmp_path / "new.csv").write_text(path.read_text().replace("\n100.", "\n101."))
    with pytest.raises(sweeps.UserError, match="the data of 'new' has changed"):
        run_sweep("last_value", datasets=[str(tmp_path / "new.csv")])
