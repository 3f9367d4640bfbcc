"""`timeout` under `workers=0`."""

import threading

import pytest

from sweeps.record.winner import require_winner

HANGING = """
import threading

class Model:
    def __init__(self, *, mode: int = 0):
        self.mode = mode

    def step(self, value):
        while self.mode == 1:
            {statement}
        return value + self.mode
"""


@pytest.mark.parametrize("statement", ["pass", "threading.Event().wait(5)"])
def test_a_hanging_evaluation_fails_its_trial_and_the_sweep_continues(statement, run_sweep):
    threads_before = set(threading.enumerate())
    record = run_sweep(HANGING.format(statement=statement), search={"mode": [0, 1, 2]}, timeout=1)
    failures = {trial.params["mode"]: trial.failure for trial in record.list_trials()}
    assert failures == {0: None, 1: "sine: timed out: still running after 1 s", 2: None}
    assert require_winner(record)[0].params == {"mode": 0}
    assert (len(record.find_faults(retried_under=1)), len(record.find_faults(retried_under=2))) == (
        0,
        1,
    )
    if statement == "pass":
        for thread in set(threading.enumerate()) - threads_before:
            thread.join(10)
            assert not thread.is_alive()


def test_each_call_of_a_check_has_its_own_timeout(run_sweep):
    # The check makes at least 6 calls where an evaluation makes 1. Only their sum exceeds 0.5 s.
    source = """
        import time

        class Model:
            call_count = 0

            def trace(self, rows):
                self.call_count += 1
                time.sleep(0.12 if self.call_count > 1 else 0)
                return rows.values
    """
    assert require_winner(run_sweep(source, timeout=0.5))
