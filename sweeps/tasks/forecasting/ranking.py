"""The order of models, in which the score's floor has no say."""

from collections.abc import Sequence

from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.tasks.series.record import (
    SeriesModelVerdict,
)

_NEAR_FLOOR = 2 * SCORE_FLOOR  # A mean this low has seeds on the floor.


def list_floored_datasets(model: SeriesModelVerdict) -> list[str]:
    """Returns the datasets on which the floor has raised its score."""
    return [
        dataset.dataset
        for dataset in model.datasets
        if dataset.score and dataset.score.estimate < _NEAR_FLOOR
    ]


def depends_on_score_floor(models: Sequence[SeriesModelVerdict]) -> bool:
    """Returns whether a mean over datasets would change with the floor."""
    return any(len(model.datasets) > 1 and list_floored_datasets(model) for model in models)


def rank_forecasters(models: Sequence[SeriesModelVerdict]) -> list[SeriesModelVerdict]:
    """Sorts those that have a score by it, or if the floor would count, by their summed ranks."""
    scored = [model for model in models if model.score]
    uses_ranks = depends_on_score_floor(scored)

    def get_sort_key(model: SeriesModelVerdict) -> tuple[int, float]:
        assert model.score
        n_ahead = sum(
            other_result.mae < result.mae
            for other in scored
            for result, other_result in zip(model.datasets, other.datasets, strict=True)
            if result.score
        )
        return n_ahead if uses_ranks else 0, model.score.estimate

    return sorted(scored, key=get_sort_key)
