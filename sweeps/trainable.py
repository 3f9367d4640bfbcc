"""An evaluation as a Ray Tune trainable, for those who bring their own Tuner."""

import math
import statistics
from pathlib import Path
from typing import Any

from ray import tune

from cla.io.files import open_atomic
from cla.io.formats import FORMAT
from sweeps.errors import SweepError, UserError, reraise_as_user_error
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record.permissions import list_input_paths
from sweeps.spec import load_spec
from sweeps.tasks import get_task
from sweeps.tasks.forecasting.evaluation import Evaluation
from sweeps.tasks.series.rivals import add_rivals
from sweeps.tasks.series.scores import list_scored_indices

_SPEC_KEYS = ("datasets", "steps", "horizon", "score_on", "model", "preset", "objective")


class CLATrainable(tune.Trainable):
    """Runs one config over its datasets, in `iterations` equal parts.

    The config holds the model's parameters, and may hold `seed` (0), `iterations` (10) and the
    spec keys `datasets` (the sine), `steps`, `horizon`, `score_on`, `model`, `preset` and
    `objective`. Each iteration reports `score`, `error` and `steps` so far; the last `score` is a
    sweep's.

    A checkpoint continues under the current config, as population-based training requires. Rates,
    thresholds, `alpha` and `update_method` may differ from the checkpoint's; a structural change,
    such as `n_columns`, `seed` or `datasets`, raises a UserError.

    Example:
        >>> from ray import tune
        >>> tuner = tune.Tuner(
        ...     CLATrainable,
        ...     param_space={"datasets": ["logistic"], "n_ar": tune.randint(8, 20)},
        ...     tune_config=tune.TuneConfig(metric="score", mode="min", num_samples=8),
        ... )
    """

    def setup(self, config: dict[str, Any]) -> None:
        """Builds the evaluations."""
        params = dict(config)
        keys = {key: params.pop(key) for key in _SPEC_KEYS if key in params}
        seed, self._n_iterations = params.pop("seed", 0), params.pop("iterations", 10)
        spec = load_spec({"datasets": ["sine"], **keys, "fixed": params, "search": {}})
        if spec.task != "forecast":
            raise UserError("CLATrainable forecasts; sweep labelled files with `sweeps.run`")
        self._task = get_task(spec.task)
        datasets = self._task.load_cases(spec)
        spec = add_rivals(spec, [], datasets)  # It sets the preset.
        self._task.validate_options(spec, datasets)
        flat = spec.build_params(spec.main, {})
        self._input_paths = list_input_paths(spec)
        self._evaluations = [
            Evaluation(
                EvaluationRequest(
                    "", spec.model, flat, index, seed, objective=spec.objective, code=spec.code
                ),
                datasets[index],
            )
            for index in list_scored_indices(datasets, is_final=False)
        ]

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Lets Tune reuse the actor for another trial."""
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """Runs the next part of each dataset."""
        for evaluation in self._evaluations:
            evaluation.advance(-(-evaluation.n_steps // self._n_iterations))
        outcomes = [evaluation.compute_result() for evaluation in self._evaluations]
        for evaluation, outcome in zip(self._evaluations, outcomes, strict=True):
            if isinstance(outcome, Failure) and evaluation.is_done:
                raise SweepError(outcome.reason)
        # An early part may have no row to score. With no score at all, it equals the last value's.
        results = [outcome for outcome in outcomes if isinstance(outcome, Result)]
        return {
            "score": self._task.combine_scores(results, FORMAT),
            "error": statistics.fmean(result.metrics["mae"] for result in results)
            if results
            else math.nan,
            "steps": max(evaluation.position for evaluation in self._evaluations),
            "done": all(evaluation.is_done for evaluation in self._evaluations),
        }

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Writes each evaluation's state."""
        for index, evaluation in enumerate(self._evaluations):
            with open_atomic(
                Path(checkpoint_dir, f"{index}.npz"), sources=self._input_paths
            ) as file:
                evaluation.save(file)

    def load_checkpoint(self, checkpoint: Any) -> None:
        """Continues from the directory that `save_checkpoint` wrote, under the current config.

        Raises:
            UserError: The config differs structurally from the checkpoint's.
        """
        file_count = sum(path.suffix == ".npz" for path in Path(checkpoint).iterdir())
        if file_count != len(self._evaluations):
            raise UserError(
                f"the checkpoint has {file_count} datasets but the config has "
                f"{len(self._evaluations)}: a change of `datasets` is structural"
            )
        for index, evaluation in enumerate(self._evaluations):
            with Path(checkpoint, f"{index}.npz").open("rb") as file, reraise_as_user_error():
                evaluation.restore(file)
