"""A sweep's best configs, each with all that is needed to replay or deploy it."""

from collections.abc import Sequence
from typing import Any

from cla.io.formats import FORMAT
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.record import Record, Trial
from sweeps.record.winner import list_adjusted_params, rank_on_dataset, require_winner


def export(record: Record, *, dataset: str | None = None, top: int = 1) -> list[dict[str, Any]]:
    """Returns up to `top` distinct configs, best first, overall or for one dataset.

    Raises:
        SweepError: No trial can win.
    """
    ranking = require_winner(record)
    names = [case.name for case in record.manifest.cases]
    if dataset is not None and dataset not in names:
        raise create_unknown_name_error("dataset", dataset, names)
    indices = [index for index, name in enumerate(names) if dataset in (None, name)]
    if len(indices) < len(names):
        ranking = rank_on_dataset(record, record.confirmation, ranking, indices[0])
        if not ranking:
            raise UserError(f"{dataset!r} had no part in the search, so no trial was scored on it")
    distinct: dict[str, Trial] = {}
    for trial in ranking:
        distinct.setdefault(repr([trial.keys[index] for index in indices]), trial)
    return [_build_config(record, trial, indices) for trial in list(distinct.values())[:top]]


def export_checked_configs(
    record: Record, *, dataset: str | None = None, top: int = 1, allowed: Sequence[Any] = ()
) -> list[dict[str, Any]]:
    """Returns what `export` returns, after any check of user code that the sweep has not run.

    Args:
        record: The sweep.
        dataset: The case on which to rank the configs, or None for all.
        top: The most configs to return.
        allowed: The user code that a check may run. Stored code is never run.
    """
    configs = export(record, dataset=dataset, top=top)
    record.task.check_export(record, configs, allowed)
    return configs


def _build_config(record: Record, trial: Trial, indices: list[int]) -> dict[str, Any]:
    manifest, spec, task = record.manifest, record.manifest.spec, record.task
    seeds = derive_stage_seeds(spec.seed, "search", spec.seeds)
    names = [name for name in (spec.model, spec.objective) if name in spec.code]
    config = {
        "format": FORMAT,
        "sweep": record.directory.name,  # `cli.outputs.EXPORT` recognizes these first two keys.
        "task": task.name,
        "trial": trial.number,
        "adjusted": list_adjusted_params(record, trial),
        "objective": spec.objective,
        "score": record.compute_score(trial.keys[index] for index in indices),
        "size": trial.size,
        "confirmed": _describe_confirmed(record, trial, indices),
        "model": spec.model,
        "params": manifest.omit_inactive(spec.model, spec.build_params(spec.main, trial.params)),
        "seed": seeds[0],
        "seeds": seeds,
        task.case_key: [
            task.export_case(record, index) | {"scores": _list_scores(record, trial.keys[index])}
            for index in indices
        ],
        "code": {name: spec.code[name].digest for name in names},
        "versions": manifest.versions,
        "first_format": manifest.first_format,
    }
    task.extend_export(record, config)
    return config


def _list_scores(record: Record, keys: list[str]) -> list[float | None]:
    """Returns each seed's score on one case, which is None if the case has no score."""
    has_score = record.has_score(keys)
    return [result.score if has_score else None for result in record.get_results(keys)]


def _describe_confirmed(record: Record, trial: Trial, indices: list[int]) -> dict[str, Any] | None:
    """Returns the score on fresh seeds and held-out rows, which only the winner has."""
    if not (verdict := record.verdict):
        return None
    winner, score = record.get_ranking()[0], verdict.winner.score
    if (trial.number, trial.params) != (winner.number, winner.params) or not score:
        return None
    if len(indices) < len(trial.keys):
        score = verdict.winner.datasets[indices[0]].score if record.task.scores_each_case else None
    spec = record.manifest.spec
    seeds = derive_stage_seeds(spec.seed, "measurement", spec.confirm.seeds)
    return score.model_dump() | {"seeds": seeds} if score else None
