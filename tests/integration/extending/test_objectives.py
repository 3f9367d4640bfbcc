import inspect

import numpy as np
import pytest

import sweeps
from sweeps.reporting.report.sizes import build_size_section
from tests.support.cli import invoke_command

LOSSES = {
    "mae": lambda errors: np.abs(errors).mean(),
    "rmse": lambda errors: np.sqrt((errors**2).mean()),
    "losses.py:pinball": lambda errors: np.maximum(-0.9 * errors, 0.1 * errors).mean(),
}


class Shifted:
    def __init__(self, *, shift: float = 0):
        self.shift = shift

    def step(self, value):
        return value + self.shift


@pytest.mark.parametrize("objective", LOSSES)
def test_scores_and_figures_equal_their_definitions(objective, smooth, sweep):
    keys = {"model": Shifted, "search": {"shift": [0.01]}, "trials": 1, "objective": objective}
    record = sweep(smooth, **keys)
    values, [result] = (
        record.load_case(0).truth,
        record.get_results(record.list_trials()[0].keys[0][:1]),
    )
    last_errors = values[149:-1] - values[150:]
    errors, loss = last_errors + 0.01, LOSSES[objective]
    assert result.score == pytest.approx(loss(errors) / loss(last_errors))
    assert (result.metrics["mae"], result.metrics["rmse"], result.metrics["bias"]) == pytest.approx(
        (LOSSES["mae"](errors), LOSSES["rmse"](errors), errors.mean())
    )
    assert result.size["bytes"] > 0


def test_a_users_loss_picks_the_winner_and_the_verdict_report_and_verify_follow(
    smooth, work_directory, sweep
):
    (work_directory / "shifted.py").write_text(inspect.getsource(Shifted))
    keys = {"model": "shifted.py:Shifted", "search": {"shift": [0, 0.025]}, "trials": 2}
    assert sweep(smooth, **keys).get_ranking()[0].params == {"shift": 0}
    record = sweep(smooth, "cla-runs", objective="losses.py:pinball", **keys)
    assert record.get_ranking()[0].params == {"shift": 0.025}
    assert "times the pinball loss of repeating" in " ".join(record.verdict.sentences)
    invoke_command(work_directory, "report", "smooth", "-o", "page.html")
    assert "pinball loss" in (work_directory / "page.html").read_text()
    invoke_command(work_directory, "export", "smooth", "-o", "best.json")
    verify = ("verify", "best.json", "--confirmed", "--model", "shifted.py:Shifted")
    assert "--model losses.py:pinball" in invoke_command(work_directory, *verify).stderr
    assert invoke_command(work_directory, *verify, "--model", "losses.py:pinball").returncode == 0


def test_a_limit_keeps_larger_models_from_winning(small_spec, sweep):
    unlimited = sweep(small_spec, prune=False)
    limit = unlimited.get_ranking()[0].size["synapses"] - 1
    limited = sweep(small_spec, name="bound", prune=False, limits={"synapses": limit})
    assert limited.get_ranking()[0].size["synapses"] <= limit
    for trial in limited.list_trials():
        assert (trial.size["synapses"] > limit) == ("too large" in (trial.failure or ""))
    assert build_size_section(limited).title == "Score against size"


@pytest.mark.usefixtures("without_mlflow")
def test_a_limit_that_nothing_meets_is_named(small_spec, tmp_path):
    with pytest.raises(sweeps.SweepError, match=r"too large.* the limit is 1$"):
        sweeps.run(
            small_spec, dir=tmp_path, workers=0, trials=2, lookahead=0, limits={"segments": 1}
        )
