"""Records the table of a problem from real CLA evaluations.

python -m benchmarks.search.recording NAME CONFIG_COUNT

A third of the configs are random. The others come from two TPE searches, so that the table is
densest where searches end.
"""

import csv
import json
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import optuna
import typer
from statsmodels.datasets import co2
from vega_datasets import local_data

from benchmarks.search.halving_peer import build_distributions
from benchmarks.search.problems import Outcome, Params
from benchmarks.search.surrogate import TABLE_DIRECTORY
from sweeps.evaluation.request import EvaluationRequest, Failure
from sweeps.spec import load_cases, load_spec, resolve_spec
from sweeps.spec.space import Space
from sweeps.tasks.forecasting.evaluation import evaluate

_SEEDS_PER_CONFIG, _SEED_COUNT = 3, 12
_PAPERS_SERIES = ["logistic", "combined_sine_3", "sine", "combined_sine_2"]
_SERIES = {
    "papers": _PAPERS_SERIES,
    "benchmark": [*_PAPERS_SERIES, "combined_sine_4", "combined_sine_5"],
}
_SHORT_SERIES = {"steps": 4000, "fixed": {"second_layer_start": 500}}


class RealProblem:
    """Evaluates the CLA in the space of `tables/NAME.json`.

    Attributes:
        runs: By name, the index of a run's case and the row at which it stops early.
    """

    def __init__(self, name: str) -> None:
        self.search = json.loads((TABLE_DIRECTORY / f"{name}.json").read_text())
        with tempfile.TemporaryDirectory() as directory:
            spec = load_spec(self._build_spec_keys(name, Path(directory)) | {"compare": []})
            self._cases = load_cases(spec)
            self._spec = resolve_spec(spec, self._cases)
        self.space = Space(self._spec, self._spec.main)
        self.runs = {case.name: (index, None) for index, case in enumerate(self._cases)}
        if len(self._cases) == 1:
            self.runs[f"{self._cases[0].name}@0.25"] = 0, self._cases[0].test_from // 4

    def evaluate_runs(self, params: Params, seed: int) -> list[Outcome]:
        """Returns the outcome of each of `runs`."""
        config, outcomes = self._spec.build_params(self._spec.main, params), []
        for index, stop in self.runs.values():
            request = EvaluationRequest(
                key="", model="cla", params=config, case=index, seed=seed, stop=stop
            )
            start_time = time.process_time()
            result = evaluate(request, self._cases[index])
            if isinstance(result, Failure):
                raise RuntimeError(f"{params} failed with seed {seed}: {result.reason}")
            outcomes.append(Outcome(math.log(result.score), time.process_time() - start_time))
        return outcomes

    def compute_mean_loss(self, outcomes: list[Outcome]) -> float:
        """Returns the mean loss of the whole runs among `outcomes`."""
        return statistics.fmean(outcome.loss for outcome in outcomes[: len(self._cases)])

    def _build_spec_keys(self, name: str, directory: Path) -> dict[str, Any]:
        if name in _SERIES:
            return {"datasets": _SERIES[name], "search": self.search, **_SHORT_SERIES}
        path = directory / f"{name}.csv"
        if name == "temperature":
            local_data.seattle_temps()[["date", "temp"]].to_csv(path, index=False)
        else:
            co2.load_pandas().data.interpolate().rename_axis("date").to_csv(path)
        return {"datasets": [str(path)]}  # `search` is a file's default search.


def main(name: str, config_count: int, output_directory: Path = TABLE_DIRECTORY) -> None:
    """Writes NAME.csv, with a row for each config and seed."""
    problem = RealProblem(name)
    distributions = build_distributions(problem.search)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    samplers = [optuna.samplers.TPESampler(seed=seed) for seed in (1, 2)]
    studies = [
        optuna.create_study(sampler=sampler)
        for sampler in (optuna.samplers.RandomSampler(0), *samplers)
    ]
    problem.evaluate_runs(problem.space.map_point([0.5] * len(distributions)), 0)  # Loads kernels.
    with (output_directory / f"{name}.csv").open("w") as file:
        writer = csv.writer(file, lineterminator="\n")
        columns = [f"{kind}:{run}" for run in problem.runs for kind in ("score", "seconds")]
        writer.writerow(["config", "seed", *distributions, *columns])
        for index in range(config_count):
            round_index, study_index = divmod(index, len(studies))
            trial = studies[study_index].ask(distributions)
            params, losses = problem.space.round_params(trial.params), []
            for repeat in range(_SEEDS_PER_CONFIG):
                seed = (_SEEDS_PER_CONFIG * round_index + repeat) % _SEED_COUNT
                outcomes = problem.evaluate_runs(params, seed)
                losses.append(problem.compute_mean_loss(outcomes))
                row = [index, seed, *params.values()]
                for loss, seconds in outcomes:
                    row += [f"{math.exp(loss):.4g}", f"{seconds:.3g}"]
                writer.writerow(row)
            studies[study_index].tell(trial, statistics.fmean(losses))


if __name__ == "__main__":
    typer.run(main)
