"""No export holds a config of a user's model that was not checked for look-ahead."""

import json

import pytest

import sweeps
from sweeps.api import run_inline
from sweeps.executors.inline import InlineExecutor
from sweeps.tasks.series.code_checks import CheckRequest
from tests.support.cli import invoke_command
from tests.support.user_code import make_spec, write_source

# Only mode 1 reads ahead, and the corners of the search space do not include it.
MODEL = """
class Model:
    def __init__(self, *, mode: int = 0):
        self.mode = mode

    def trace(self, rows):
        forecasts = rows.values + self.mode / 100
        if self.mode == 1:
            {statement}
        return forecasts
"""
READ_AHEAD = "forecasts[:-1] = rows.values[1:]"


class InterruptedExecutor(InlineExecutor):
    """Raises at the first evaluation after the search."""

    async def evaluate(self, request):
        if request.is_final and not isinstance(request, CheckRequest):
            raise InterruptedError
        return await super().evaluate(request)


def run_sweep(directory, statement, pool=None, **keys):
    path = write_source(directory / "model.py", MODEL.format(statement=statement))
    spec = make_spec(path, search={"mode": [0, 1, 2]}, trials=3, prune=False, **keys)
    return run_inline(spec, directory / "cla-runs", pool=pool)


@pytest.mark.parametrize(("statement", "exit_code"), [(READ_AHEAD, 1), ("pass", 0)])
def test_the_export_of_an_unfinished_sweep_is_checked(statement, exit_code, tmp_path):
    with pytest.raises(InterruptedError):
        run_sweep(tmp_path, statement, InterruptedExecutor)
    refused = invoke_command(tmp_path, "export", "user")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert f"--model {tmp_path}/model.py:Model" in refused.stderr

    checked = invoke_command(tmp_path, "export", "user", "--model", "model.py:Model")
    assert checked.returncode == exit_code
    result, model = sweeps.load("user", dir=tmp_path / "cla-runs"), f"{tmp_path}/model.py:Model"
    if exit_code:
        assert (checked.stdout, "has look-ahead bias" in checked.stderr) == ("", True)
        with pytest.raises(sweeps.SweepError, match="has look-ahead bias"):
            result.export(model=model)
    else:
        assert json.loads(checked.stdout)["params"] == result.export(model=model)["params"]


def test_a_config_beyond_the_finalists_is_checked(tmp_path):
    run_sweep(tmp_path, f"{READ_AHEAD} + 0.5")
    assert invoke_command(tmp_path, "export", "user").returncode == 0
    assert invoke_command(tmp_path, "export", "user", "--top", "3").returncode == 2
    options = ["--model", "model.py:Model", "--top"]
    assert len(json.loads(invoke_command(tmp_path, "export", "user", *options, "2").stdout)) == 2
    checked = invoke_command(tmp_path, "export", "user", *options, "3")
    assert (checked.returncode, "has look-ahead bias" in checked.stderr) == (1, True)


def test_the_best_trial_of_each_dataset_is_checked_by_the_sweep(tmp_path):
    # Mode 1 is the best on logistic, and too poor on sine to be a finalist.
    record = run_sweep(tmp_path, f"{READ_AHEAD} + 0.2", datasets=["sine", "logistic"], steps=200)
    assert record.list_ranked_trials()[0].params == {"mode": 0}
    assert "has look-ahead bias" in record.outcome.check_failure
