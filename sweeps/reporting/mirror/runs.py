"""Converts a sweep's record to plain runs. Every model gets the same metric keys."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from sweeps.evaluation.objective import Objective
from sweeps.record import Confirmation, Entry, Record, Trial
from sweeps.record.verdict import Interval
from sweeps.reporting import create_presentation
from sweeps.spec import ModelSpec
from tracking.runs.records import Curve, Run, Status, escape_markdown

_STATUSES: dict[str, Status] = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_RUN_NAME_FORMATS = {"measured": "{}", "finalist": "finalist {}"}
_CONFIRMED_METRICS = ("confirmed_score", "confirmed_score_low", "confirmed_score_high")


def build_trial_run(record: Record, search: ModelSpec, trial: Trial) -> Run:
    """Returns a trial's run, with downsampled curves."""
    spec = record.manifest.spec
    is_main_search = search.name == spec.name
    config = spec.build_config(search, trial.params)
    if any(trial.keys):  # Otherwise the config itself failed validation.
        config = record.manifest.omit_inactive(
            search.model, spec.build_params(search, trial.params)
        )
    metrics, table = create_presentation(record).collect_metrics(trial.keys, is_full=False)
    if trial.score is not None:
        metrics["score"] = trial.score
    if trial.cpu_seconds:
        metrics["cpu_seconds"] = trial.cpu_seconds
    tags = {"kind": "trial" if is_main_search else "rival_trial", "search": search.name}
    return Run(
        f"trial {trial.number}" if is_main_search else f"{search.name} trial {trial.number}",
        _STATUSES[trial.state],
        trial.started,
        trial.finished,
        params=config,
        tags=_omit_none(
            **tags, model=search.model, trial=trial.number, state=trial.state, failure=trial.failure
        ),
        metrics=metrics,
        table=table,
    )


def iterate_confirmed_entries(
    record: Record, confirmation: Confirmation
) -> Iterator[tuple[str, Entry]]:
    """Yields `(kind, entry)` for each config that was evaluated after the search."""
    yield from (("measured", entry) for entry in confirmation.measured)
    if len(confirmation.finalists) > 1:  # A single finalist is not re-evaluated.
        yield from (("finalist", entry) for entry in confirmation.finalists)
    if parameter := record.manifest.spec.curve_parameter:
        yield from ((parameter.name, entry) for entry in confirmation.levels)


def build_confirmed_run(
    record: Record, kind: str, entry: Entry, times: tuple[datetime, datetime]
) -> Run:
    """Returns the run of a finalist, a measured model or a value of the studied parameter."""
    failure = record.find_failure(entry.keys)
    metrics, table = create_presentation(record).collect_metrics(
        entry.keys, is_full=kind in _RUN_NAME_FORMATS
    )
    if kind == "measured" and (verdict := record.verdict):
        if score := next(model.score for model in verdict.models if model.name == entry.name):
            metrics |= {"score": score.estimate, **_get_interval_bounds("score", score)}
    elif failure is None:
        metrics["score"] = record.compute_score(entry.keys)
    return Run(
        _RUN_NAME_FORMATS.get(kind, "winner at {}").format(entry.name),
        "FAILED" if failure else "FINISHED",
        *times,
        params=record.manifest.omit_inactive(entry.model, entry.params),
        tags=_omit_none(kind=kind, model=entry.model, found_by_trial=entry.trial, failure=failure),
        metrics=metrics,
        table=table,
    )


def build_parent_run(
    record: Record,
    trials: Sequence[Trial],
    status: Status,
    links: Mapping[str, str],
    end_time: datetime,
) -> Run:
    """Returns the sweep's parent run.

    Values that can change when the sweep is extended are tags, or metrics at a later step.
    """
    manifest, verdict = record.manifest, record.verdict
    spec = manifest.spec
    params = spec.model_dump(include={"model", "sampler", "seeds", "seed"})
    params |= _omit_none(preset=spec.preset, objective=spec.objective or None)
    params |= create_presentation(record).list_run_params()
    params |= {f"limits.{name}": limit for name, limit in spec.limits.items()}
    params |= {f"fixed.{name}": value for name, value in spec.fixed.items()}
    for name, dimension in spec.main.dimensions.items():
        params[f"search.{name}"] = json.dumps(dimension, default=_dump_without_defaults)

    tags: dict[str, object] = {"kind": "sweep", "trials": spec.count_trials(spec.main)}
    metrics: dict[str, float | Curve] = {
        "best_score": _compute_best_score_curve(
            trials, spec.resolved_objective, status == "FINISHED"
        )
    }
    paragraphs = [" · ".join(f"[{name}]({path})" for name, path in links.items())]
    step = spec.count_trials(spec.main) - 1 + manifest.n_revisions
    if verdict and (confirmation := record.confirmation):
        paragraphs += map(escape_markdown, [*verdict.sentences, *verdict.notes])
        tags["winner"] = confirmation.finalists[0].name
        tags |= {f"winner.{name}": value for name, value in record.get_ranking()[0].params.items()}
        if best := verdict.best_value:
            tags |= {"best_value": best.value, "best_value.parameter": best.parameter}
            for name in ("tied", "better", "worse", "not_tested"):
                tags[f"best_value.{name}"] = json.dumps(getattr(best, name))
        if score := verdict.winner.score:
            score_metrics = {
                "confirmed_score": score.estimate,
                **_get_interval_bounds("confirmed_score", score),
            }
            metrics |= {
                name: Curve(np.array([step]), np.array([value]))
                for name, value in score_metrics.items()
            }
    tags["mlflow.note.content"] = "\n\n".join(paragraphs)
    has_outcome = status in ("FINISHED", "FAILED")
    revoked_metrics = {
        name: step for name in _CONFIRMED_METRICS if has_outcome and name not in metrics
    }
    return Run(
        record.directory.name,
        status,
        manifest.created,
        None if status == "RUNNING" else end_time,
        params,
        tags,
        metrics,
        revoked_metrics=revoked_metrics,
    )


def _compute_best_score_curve(
    trials: Sequence[Trial], objective: Objective, has_ended: bool
) -> Curve:
    """Returns the running best search score at each improvement, and at the end if `has_ended`."""
    sign = -1 if objective.direction == "maximize" else 1
    best = np.minimum.accumulate(
        [np.inf if trial.score is None else sign * trial.score for trial in trials]
    )
    is_logged = best < np.concatenate([[np.inf], best[:-1]])
    is_logged[-1:] |= has_ended
    return Curve(np.flatnonzero(is_logged), sign * best[is_logged])


def _get_interval_bounds(name: str, interval: Interval | None) -> dict[str, float]:
    if interval is None:
        return {}
    return _omit_none(**{f"{name}_low": interval.low, f"{name}_high": interval.high})


def _omit_none(**entries: Any) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if value is not None}


def _dump_without_defaults(model: Any) -> Any:
    return model.model_dump(exclude_defaults=True)
