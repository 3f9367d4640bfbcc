"""SMAC3 through its ask-and-tell interface. It needs an environment with `smac` installed.

python -m benchmarks.search.smac_peer PROBLEM CPU_COUNT TRIAL_COUNT FACADE
"""

import sys
import tempfile
from pathlib import Path

import ConfigSpace
import joblib
from smac import AlgorithmConfigurationFacade, HyperparameterOptimizationFacade, Scenario
from smac.acquisition.maximizer import LocalAndSortedRandomSearch
from smac.initial_design import SobolInitialDesign
from smac.runhistory import TrialValue

from benchmarks.search import results
from benchmarks.search.clock import Job, SearchResult, run_peer
from benchmarks.search.problems import Params, Problem, load_problem

_FACADES = {"hpo": HyperparameterOptimizationFacade, "ac": AlgorithmConfigurationFacade}


class SmacPeer:
    """A random forest proposes configs, which race the incumbent over cases and seeds.

    Args:
        facade: "hpo" or "ac", SMAC's presets for hyperparameters and for algorithm configuration.
    """

    def __init__(self, problem: Problem, seed: int, *, facade: str, directory: Path) -> None:
        self._search, self._seed = problem.search, seed
        space = ConfigSpace.ConfigurationSpace(seed=seed)
        for name, dimension in problem.search.items():
            if isinstance(dimension, list):
                space.add(ConfigSpace.Categorical(name, dimension))
            else:
                kind = ConfigSpace.Integer if dimension.get("step") == 1 else ConfigSpace.Float
                bounds = dimension["low"], dimension["high"]
                space.add(kind(name, bounds, log=dimension.get("log", False)))
        cases = [str(index) for index in range(len(problem.cases))]
        has_cases = len(cases) > 1
        scenario = Scenario(
            space,
            seed=seed,
            n_trials=10**6,
            output_directory=directory,
            instances=cases if has_cases else None,
            instance_features={case: [float(case)] for case in cases} if has_cases else None,
        )
        evaluation_count = problem.seed_count * len(cases)
        preset = _FACADES[facade]
        self._smac = preset(
            scenario,
            model=preset.get_model(scenario, max_depth=64),
            initial_design=SobolInitialDesign(scenario, n_configs=10),
            intensifier=preset.get_intensifier(scenario, max_config_calls=evaluation_count),
            acquisition_maximizer=LocalAndSortedRandomSearch(
                space, challengers=500, local_search_iterations=3, seed=seed
            ),
            logging_level=False,
            overwrite=True,
        )

    def request_job(self, may_start_trial: bool) -> Job | None:
        if not may_start_trial:
            return None
        info = self._smac.ask()
        return Job(info, self._round_params(info.config), int(info.instance or 0), info.seed)

    def report_loss(self, job: Job, loss: float) -> None:
        self._smac.tell(job.handle, TrialValue(loss), save=False)

    def get_winner(self) -> Params:
        return self._round_params(self._smac.intensifier.get_incumbent())

    def _round_params(self, config: ConfigSpace.Configuration) -> Params:
        params = dict(config)
        for name, dimension in self._search.items():
            if isinstance(dimension, dict) and (step := dimension.get("step")):
                params[name] = round(params[name] / step) * step
        return params


def main(problem_name: str, cpu_count: str, trial_count: str, facade: str) -> None:
    """Measures SMAC in the CPU time that `halving_peer` has stored for the scenario."""
    problem = load_problem(problem_name)
    scenario = results.Scenario(problem_name, int(cpu_count), int(trial_count))
    budget = results.get_cpu_budget(scenario)

    def run_search(seed: int) -> SearchResult:
        with tempfile.TemporaryDirectory() as directory:
            peer = SmacPeer(problem, seed, facade=facade, directory=Path(directory))
            return run_peer(peer, problem, scenario.cpu_count, budget)

    # By default SMAC's forest starts a thread pool for each prediction, which dominates its time.
    with joblib.parallel_config(backend="sequential"):
        results.measure_searches(scenario, "smac", facade, run_search)


if __name__ == "__main__":
    main(*sys.argv[1:])
