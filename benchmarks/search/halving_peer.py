"""An Optuna sampler with asynchronous successive halving, as Ray Tune combines them.

python -m benchmarks.search.halving_peer PROBLEM CPU_COUNT TRIAL_COUNT [--no-tune]
"""

import collections
import dataclasses
import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np
import optuna
import typer
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from benchmarks.search.clock import Job, SearchResult, run_peer
from benchmarks.search.problems import Params, Problem, load_problem
from benchmarks.search.results import Scenario, measure_searches


def build_distributions(search: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """Converts a problem's space to Optuna's classes."""
    distributions: dict[str, BaseDistribution] = {}
    for name, dimension in search.items():
        if isinstance(dimension, list):
            distributions[name] = CategoricalDistribution(dimension)
        elif dimension.get("step") == 1:
            distributions[name] = IntDistribution(**dimension)
        else:
            distributions[name] = FloatDistribution(**dimension)
    return distributions


class Halving:
    """The stopping rule of Ray Tune's `ASHAScheduler`, with one bracket and a grace period of 1."""

    def __init__(self, reduction_factor: int) -> None:
        self._factor = reduction_factor
        self._losses: dict[int, list[float]] = {self._factor**power: [] for power in range(10)}

    def report_loss(self, iteration: int, loss: float) -> bool:
        """Records a trial's loss after `iteration` steps, and returns whether the trial stops."""
        if (losses := self._losses.get(iteration)) is None:
            return False
        cutoff = np.quantile(losses, 1 / self._factor) if losses else math.inf
        losses.append(loss)
        return bool(loss > cutoff)


@dataclasses.dataclass
class _OpenTrial:
    trial: optuna.Trial
    params: Params
    losses: list[float] = dataclasses.field(default_factory=list)


class HalvingPeer:
    """Each trial holds one CPU, and reports its mean loss after each evaluation.

    Args:
        reduction_factor: That of the halving, or None to run every trial in full.
        tells_pruned: Tell Optuna that a stopped trial was pruned. Tune's `OptunaSearch` instead
            tells it the last reported loss, as for a complete trial.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        *,
        sampler: str,
        reduction_factor: int | None,
        tells_pruned: bool = True,
        max_trials: float = math.inf,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        samplers = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
        self._study = optuna.create_study(sampler=samplers[sampler](seed=seed))
        self._distributions = build_distributions(problem.search)
        self._halving = Halving(reduction_factor) if reduction_factor else None
        self._tells_pruned, self._remaining_trials = tells_pruned, max_trials
        self._steps = [
            (case_index, 1000 * seed + repeat)
            for repeat in range(problem.seed_count)
            for case_index in range(len(problem.cases))
        ]
        if problem.has_partial_runs:
            self._steps = [(0, 1000 * seed, 0.25, 0.0), (0, 1000 * seed, 1.0, 0.25)]
        self._is_resumed = problem.has_partial_runs
        self._continuing: collections.deque[_OpenTrial] = collections.deque()
        self._best: tuple[float, Params] = math.inf, {}

    def request_job(self, may_start_trial: bool) -> Job | None:
        if self._continuing:
            current = self._continuing.popleft()
        elif may_start_trial and self._remaining_trials:
            self._remaining_trials -= 1
            trial = self._study.ask(self._distributions)
            current = _OpenTrial(trial, trial.params)
        else:
            return None
        return Job(current, current.params, *self._steps[len(current.losses)])

    def report_loss(self, job: Job, loss: float) -> None:
        current: _OpenTrial = job.handle
        current.losses.append(loss)
        iteration = len(current.losses)
        value = loss if self._is_resumed else statistics.fmean(current.losses)
        current.trial.report(value, iteration)
        if iteration == len(self._steps):
            self._study.tell(current.trial, value)
            if value < self._best[0]:
                self._best = value, current.params
        elif not (self._halving and self._halving.report_loss(iteration, value)):
            self._continuing.append(current)
        elif self._tells_pruned:
            self._study.tell(current.trial, state=TrialState.PRUNED)
        else:
            self._study.tell(current.trial, value)

    def get_winner(self) -> Params:
        return self._best[1]


def main(problem_name: str, cpu_count: int, trial_count: int, tune: bool = True) -> None:
    """Measures TPE with a reduction factor of 3, then other settings in the same CPU time."""
    problem, scenario = load_problem(problem_name), Scenario(problem_name, cpu_count, trial_count)

    def measure_setting(sampler: str, factor: int | None, budget: float, **options: Any) -> float:
        def run_search(seed: int) -> SearchResult:
            peer = HalvingPeer(problem, seed, sampler=sampler, reduction_factor=factor, **options)
            return run_peer(peer, problem, cpu_count, budget)

        setting = f"factor {factor}" if factor else "no halving"
        if "tells_pruned" in options:
            setting += ", told the last loss"
        return measure_searches(scenario, sampler, setting, run_search).cpu_seconds

    budget = measure_setting("tpe", 3, math.inf, max_trials=trial_count)
    measure_setting("random", 3, budget)
    has_rungs = problem.has_partial_runs or len(problem.cases) * problem.seed_count > 1
    if tune and has_rungs:
        for sampler in ("tpe", "random"):
            for factor in (None, 2, 4):
                measure_setting(sampler, factor, budget)
        measure_setting("tpe", 3, budget, tells_pruned=False)


if __name__ == "__main__":
    typer.run(main)
