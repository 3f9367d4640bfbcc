"""Fixtures that run small sweeps in the test's process."""

import asyncio
import copy
import functools
import math
import random
from types import SimpleNamespace

import pytest

from sweeps.api import run_inline
from sweeps.executors.inline import InlineExecutor
from sweeps.search import scheduler

SMALL_SPEC = {
    "name": "small",
    "datasets": ["logistic", "sine"],
    "steps": 400,
    "fixed": {"n_columns": 128, "n_active_columns": 20, "resolutions.value": 40},
    "trials": 24,
    "seeds": 2,
    "lookahead": 3,
    "compare": ["last_value"],
    "confirm": {"finalists": 2, "selection_seeds": 2, "seeds": 3},
}


class ShufflingExecutor(InlineExecutor):
    """Runs real evaluations on a number of simulated workers that finish in a random order."""

    def __init__(self, series, *, workers, calls, stop_after=None):
        super().__init__(series)
        self.capacity = workers
        self._slots = asyncio.Semaphore(workers)
        self._delays = random.Random(workers)
        self._calls = calls
        self._stop_after = stop_after

    async def evaluate(self, request):
        async with self._slots:
            await asyncio.sleep(self._delays.random() * 0.004)
            if len(self._calls) == self._stop_after:
                raise InterruptedError
            self._calls.append(request)
            return await super().evaluate(request)


@pytest.fixture
def small_spec():
    return copy.deepcopy(SMALL_SPEC)


@pytest.fixture
def sweep(tmp_path):
    """Runs a sweep under `tmp_path`, and appends each evaluated request to `calls`."""

    def run(spec, directory="runs", *, workers=2, calls=None, stop_after=None, **keys):
        calls = [] if calls is None else calls
        pool = functools.partial(
            ShufflingExecutor, workers=workers, calls=calls, stop_after=stop_after
        )
        return run_inline(spec, tmp_path / directory, pool=pool, **keys)

    return run


@pytest.fixture
def read_results():
    """Returns a function that reads a finished sweep's results, without timestamps."""

    def read(record):
        trials = [
            trial.model_dump(exclude={"started", "finished", "cpu_seconds"})
            for trial in record.list_trials()
        ]
        return trials, record.confirmation, record.verdict

    return read


def replay_decisions(monkeypatch, decisions):
    """Makes a sweep's own search repeat `decisions`: each trial's params, and whether it is pruned.

    With it, a stored sweep can be continued as the search policy of its release continued it.
    """
    create_sampler, create_pruner = scheduler.create_sampler, scheduler.create_pruner

    def propose_candidates(number, finished, pending):
        yield decisions[number][0]

    def should_prune(trial, peers, finished):
        return (trial.params, True) in decisions

    def create_replaying_sampler(spec, model_spec):
        if model_spec.name != spec.name:
            return create_sampler(spec, model_spec)
        return SimpleNamespace(startup_trial_count=math.inf, propose_candidates=propose_candidates)

    def create_replaying_pruner(record):
        return SimpleNamespace(rungs=create_pruner(record).rungs, should_prune=should_prune)

    monkeypatch.setattr(scheduler, "create_sampler", create_replaying_sampler)
    monkeypatch.setattr(scheduler, "create_pruner", create_replaying_pruner)
