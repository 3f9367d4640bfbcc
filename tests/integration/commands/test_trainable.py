"""CLATrainable under Ray Tune's own Tuner and schedulers."""

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

import sweeps
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.evaluation.request import EvaluationRequest
from sweeps.tasks.forecasting.evaluation import evaluate
from sweeps.tasks.forecasting.objectives import compute_geometric_mean

BASE = {"datasets": ["logistic"], "steps": 2000, "iterations": 4, "seed": 5}


def compute_full_run_score(n_ar):
    series = load_series(SyntheticDatasetSpec(series="logistic"), steps=2000, horizon=1)
    return compute_geometric_mean(
        [evaluate(EvaluationRequest("", "cla", {"horizon": 1, "n_ar": n_ar}, 0, 5), series).score]
    )


def test_a_stock_tuner_with_optuna_and_asha(shared_ray, tmp_path):
    results = tune.Tuner(
        sweeps.CLATrainable,
        param_space=BASE | {"n_ar": tune.randint(5, 20)},
        tune_config=tune.TuneConfig(
            metric="score",
            mode="min",
            num_samples=8,
            search_alg=OptunaSearch(seed=0),
            scheduler=ASHAScheduler(max_t=4, reduction_factor=2),
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=str(tmp_path),
            checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
            verbose=0,
        ),
    ).fit()
    assert results.num_errors == 0
    completed = [result for result in results if result.metrics["steps"] == 2000]
    assert 0 < len(completed) < 8
    for result in completed:
        assert result.metrics["score"] == compute_full_run_score(result.config["n_ar"])

    # A trial that ASHA stopped resumes from its checkpoint to the score of a full run.
    stopped = next(result for result in results if result.metrics["steps"] < 2000)
    resumed = sweeps.CLATrainable(stopped.config)
    resumed.restore(stopped.checkpoint.path)
    steps = []
    while not steps or not steps[-1]["done"]:
        steps.append(resumed.train())
    assert len(steps) < 4
    assert steps[-1]["score"] == compute_full_run_score(stopped.config["n_ar"])
