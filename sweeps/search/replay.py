"""Repeating recorded evaluations before a sweep resumes, to detect that its code has changed."""

import contextlib
import math
from collections.abc import Iterator

from sweeps.errors import UserError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.record import Manifest, Record
from sweeps.search.evaluator import Executor
from sweeps.search.pruning import list_rungs
from sweeps.search.requests import build_requests

_USER_CODE_TOLERANCE = 1e-6  # Nodes with different CPUs round float32 sums differently.


async def replay_evaluations(
    record: Record, requested: Manifest, executor: Executor, *, has_work: bool
) -> None:
    """Repeats one successful and one failed evaluation of each model whose results may differ.

    No digest covers what user code reads, so that is always replayed. A built-in model is replayed
    if another version is about to add to the sweep; most upgrades change no result.

    Raises:
        UserError: A result differs from the recorded one.
    """
    requested = requested.model_copy(update={"first_format": record.manifest.first_format})
    stored_version = record.manifest.versions["code"]
    is_upgraded = has_work and stored_version != requested.versions["code"]
    for label, request, recorded in _list_replays(record, requested, is_upgraded=is_upgraded):
        replayed = await executor.evaluate(request)
        if mismatch := describe_mismatch(request, recorded, replayed):
            # A function may measure time or use its own entropy, so that no result ever repeats.
            if isinstance(replayed, Result) and not record.task.requires_determinism:
                repeated = await executor.evaluate(request)
                if describe_mismatch(request, replayed, repeated):
                    continue
            causes = [f"{name}, or a file or module that it reads," for name in request.code]
            if is_upgraded:
                causes.append(
                    f"cla-sweep, since another version of the code ({stored_version})"
                    " started the sweep,"
                )
            raise UserError(
                f"sweep {record.directory.name!r} cannot resume: {label} {mismatch}. "
                f"{' or '.join(causes)} has changed. Undo the change, or use a new --name"
            )


def describe_mismatch(
    request: EvaluationRequest, recorded: Result | Failure, replayed: Result | Failure
) -> str | None:
    """Returns how `replayed` differs from `recorded`, or None if they agree."""
    if isinstance(recorded, Failure):
        return None if isinstance(replayed, Failure) else "failed before and succeeds now"
    if isinstance(replayed, Failure):
        return f"scored {recorded.score} before and fails now ({replayed.reason})"
    tolerance = max(request.model_definition.tolerance, _USER_CODE_TOLERANCE if request.code else 0)
    if math.isclose(replayed.score, recorded.score, rel_tol=tolerance):
        return None
    return f"scored {recorded.score} before and scores {replayed.score} now"


def _list_replays(
    record: Record, requested: Manifest, *, is_upgraded: bool
) -> Iterator[tuple[str, EvaluationRequest, Result | Failure]]:
    """Yields the description, the task and the recorded result of each evaluation to repeat."""
    spec = requested.spec
    for model_spec in [spec.main, *spec.compare]:
        has_user_loss = spec.objective in spec.code and model_spec.name == spec.name
        if not (is_upgraded or has_user_loss or model_spec.model in spec.code):
            continue
        remaining_types: set[type] = (
            {Result, Failure} if model_spec.model in spec.code else {Result}
        )
        for label, request in _list_recorded_tasks(record, requested, model_spec.name):
            recorded = record.get_result(request.key)
            is_retried = isinstance(recorded, Failure) and recorded.retry_above is not None
            if recorded and type(recorded) in remaining_types and not is_retried:
                remaining_types.remove(type(recorded))
                yield label, request, recorded
            if not remaining_types:
                break


def _list_recorded_tasks(
    record: Record, requested: Manifest, name: str
) -> Iterator[tuple[str, EvaluationRequest]]:
    """Yields tasks of the contender `name` that the record may hold, the best trial's first."""
    spec = requested.spec
    for search in spec.searches:
        if search.name != name:
            continue
        seeds = derive_stage_seeds(spec.seed, "search", 1)
        failed = [trial for trial in record.list_trials(name) if trial.failure and any(trial.keys)]
        stops: list[int | None] = [None]
        with contextlib.suppress(UserError):  # The copy of the data is missing, and is rewritten.
            stops += [rung.stop for rung in list_rungs(record) if rung.stop]
        for trial in [*record.list_ranked_trials(name)[:1], *failed]:
            config = spec.build_config(search, trial.params)
            for stop in stops:
                for requests in build_requests(requested, search.model, config, seeds, stop=stop):
                    yield from (
                        (f"trial {trial.number} of {name!r}", request) for request in requests
                    )
        return
    seeds = derive_stage_seeds(spec.seed, "measurement", 1)
    for entry in confirmation.measured if (confirmation := record.confirmation) else []:
        if entry.name == name and entry.model in spec.code:
            for requests in build_requests(
                requested, entry.model, entry.params, seeds, is_final=True
            ):
                yield from ((f"rival {name!r}", request) for request in requests)
