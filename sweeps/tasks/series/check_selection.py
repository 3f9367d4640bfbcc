"""Choosing the configs on which user code is checked, before a search, a verdict or an export."""

import asyncio
import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from sweeps.errors import SweepError, UserError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.evaluation.seeds import Stage, derive_stage_seeds
from sweeps.exports.trusted_code import resolve_trusted_code
from sweeps.models.checks import CheckError
from sweeps.record import Confirmation, Entry
from sweeps.record.winner import rank_on_dataset
from sweeps.search.evaluator import Executor
from sweeps.search.replay import describe_mismatch
from sweeps.search.requests import build_requests
from sweeps.spec.checks import list_valid_corners
from sweeps.tasks.series.code_checks import CheckFailure, CheckRequest
from sweeps.tasks.series.record import SeriesManifest, SeriesRecord
from sweeps.tasks.series.scores import list_scored_indices
from sweeps.tasks.series.spec import SeriesSpec
from sweeps.usercode import Code, get_attribute_name, isolate_imports

_CORNER_ROW_COUNT = 1000
# The seeds and rows on which an entry may have run, starting with those of the verdict.
_STAGES: tuple[tuple[Stage, bool], ...] = (
    ("measurement", True),
    ("search", False),
    ("measurement", False),
)


async def check_corners(manifest: SeriesManifest, executor: Executor) -> None:
    """Checks user code on the first rows, with the first two corners of each search space.

    This finds most faults before any work is done. A config that raises or times out is left to
    fail as a trial.

    Raises:
        CheckError: A check fails.
    """
    spec, datasets = manifest.spec, manifest.cases
    index = list_scored_indices(datasets, is_final=False)[0]
    stop = min(datasets[index].test_from, _CORNER_ROW_COUNT)
    seeds = derive_stage_seeds(spec.seed, "search", 1)
    for model_spec in [spec.main, *spec.compare]:
        if model_spec.model in spec.code:
            corners = list_valid_corners(spec, model_spec)[:2]
        elif model_spec.name == spec.name and spec.objective in spec.code:
            corners = list_valid_corners(spec, model_spec)[:1]
        else:
            continue
        requests = [
            build_requests(manifest, model_spec.model, params, seeds, stop=stop)[index][0]
            for params in corners
        ]
        for request in {request.key: request for request in requests}.values():
            if isinstance(
                result := await executor.evaluate(_build_check_request(spec, request)), CheckFailure
            ):
                raise CheckError(result.reason)


async def check_confirmation(
    record: SeriesRecord, confirmation: Confirmation, executor: Executor
) -> str | None:
    """Checks each config of user code that could win, overall or on one dataset, or is measured.

    Returns:
        What `_check_entries` returns.
    """
    spec = record.manifest.spec
    entries = _list_confirmed_entries(spec, confirmation)
    if _can_read_ahead(spec):
        ranking, trials = confirmation.rank_trials(record.list_ranked_trials()), {}
        for index in list_scored_indices(record.manifest.cases, is_final=False):
            for trial in rank_on_dataset(record, confirmation, ranking, index)[:1]:
                trials[repr(trial.params)] = trial
        entries += [
            _create_entry(spec, spec.build_params(spec.main, trial.params))
            for trial in trials.values()
        ]
    return await _check_entries(record, entries, executor)


def _list_unchecked_entries(
    record: SeriesRecord, configs: Sequence[Mapping[str, Any]]
) -> list[Entry]:
    """Returns the exported `configs`, best first, that could read ahead and were not checked."""
    spec = record.manifest.spec
    if not _can_read_ahead(spec):
        return []
    checked_params = []
    if confirmation := record.confirmation:
        entries = _list_confirmed_entries(spec, confirmation)
        checked_params = [
            record.manifest.omit_inactive(entry.model, entry.params)
            for entry in entries
            if entry.model == spec.model
        ]
        checked_params.append(configs[0]["params"])
    return [
        _create_entry(spec, config["params"])
        for config in configs
        if config["params"] not in checked_params
    ]


async def _check_entries(
    record: SeriesRecord,
    entries: Sequence[Entry],
    executor: Executor,
    code: Mapping[str, Code] | None = None,
) -> str | None:
    """Checks each of `entries` on all its rows, and against its recorded score.

    Args:
        record: The sweep that evaluated them.
        entries: The configs to check.
        pool: Runs the checks.
        code: The code to run in place of the stored code.

    Returns:
        The reason for the first failure, in an order that does not depend on the pool, or None.
    """
    spec = record.manifest.spec
    checks = {
        request.key: (dataclasses.replace(request, code=code or request.code), recorded)
        for entry in entries
        for request, recorded in _choose_evaluations(record, entry)
    }.values()
    results = await asyncio.gather(
        *(executor.evaluate(_build_check_request(spec, request)) for request, _ in checks)
    )
    for result in results:
        if isinstance(result, CheckFailure):
            return result.reason
    for (request, recorded), result in zip(checks, results, strict=True):
        names = " with ".join(map(get_attribute_name, request.code))
        if isinstance(result, Failure) and result.retry_above is not None:
            return f"the check of {names} did not finish ({result.reason}); a resume repeats it"
        if mismatch := describe_mismatch(request, recorded, result):
            return (
                f"{names} does not repeat itself: with {dict(request.params)}, an evaluation "
                f"{mismatch}. It keeps state that outlives an evaluation, or draws randomness that "
                "is not from `seed`, or a file that it reads changed during the sweep"
            )
    return None


def _can_read_ahead(spec: SeriesSpec) -> bool:
    """Returns whether the swept model is user code with `trace`, which receives later rows."""
    return spec.model in spec.code and spec.model_definition.reads_all_inputs


def _create_entry(spec: SeriesSpec, params: dict[str, Any]) -> Entry:
    return Entry(name=spec.name, model=spec.model, params=params, keys=[])


def _list_confirmed_entries(spec: SeriesSpec, confirmation: Confirmation) -> list[Entry]:
    entries = [
        *confirmation.measured,
        *confirmation.finalists,
        *confirmation.candidates,
        *confirmation.levels,
        *(winner.measured for winner in confirmation.dataset_winners.values()),
    ]
    loss_entries = confirmation.measured[:1] if spec.objective in spec.code else []
    return [*loss_entries, *(entry for entry in entries if entry.model in spec.code)]


def _choose_evaluations(
    record: SeriesRecord, entry: Entry
) -> list[tuple[EvaluationRequest, Result]]:
    """Returns the entry's recorded evaluations on its longest dataset and its best-scoring one.

    The first has the most rows for a model's windows. A leak would make a dataset the second.
    """
    manifest = record.manifest
    for stage, is_final in _STAGES:
        seeds = derive_stage_seeds(manifest.spec.seed, stage, 1)
        by_dataset = build_requests(manifest, entry.model, entry.params, seeds, is_final=is_final)
        evaluations = [
            (request, result)
            for requests in by_dataset
            for request in requests
            if isinstance(result := record.get_result(request.key), Result)
        ]
        if evaluations:
            return [
                max(evaluations, key=lambda pair: manifest.cases[pair[0].case].n_rows),
                min(evaluations, key=lambda pair: pair[1].score),
            ]
    return []


def _build_check_request(spec: SeriesSpec, request: EvaluationRequest) -> CheckRequest:
    configs = (
        params
        for model_spec in [spec.main, *spec.compare]
        if model_spec.model == request.model
        for params in list_valid_corners(spec, model_spec)
    )
    other_params = next((config for config in configs if config != request.params), None)
    fields = {field.name: getattr(request, field.name) for field in dataclasses.fields(request)}
    return CheckRequest(**fields, other_params=other_params)


def check_export(
    record: SeriesRecord, configs: Sequence[Mapping[str, Any]], allowed: Sequence[Any]
) -> None:
    """Checks the exported `configs` that could read ahead, with the user code in `allowed`.

    Raises:
        UserError: A config needs a check, and `allowed` lacks its code.
        SweepError: A config fails its check.
    """
    from sweeps.executors.inline import InlineExecutor
    from sweeps.search.driver import run_coroutine

    spec = record.manifest.spec
    if not (entries := _list_unchecked_entries(record, configs)):
        return
    if not allowed:
        options = (f"--model {shlex.quote(name)}" for name in configs[0]["code"])
        raise UserError(
            f"{spec.model} has not been checked for look-ahead with {entries[0].params}, since a "
            f"sweep checks only its finalists, at its end. To run the check here, add "
            f"{' '.join(options)}, or in Python `model=`"
        )
    with isolate_imports():
        code = resolve_trusted_code(configs[0], ["model", "objective"], allowed)
        cases = [record.load_case(index) for index in range(len(record.manifest.cases))]
        executor = InlineExecutor(cases, spec.timeout)
        if reason := run_coroutine(_check_entries(record, entries, executor, code)):
            raise SweepError(f"cannot export from {record.directory.name!r}: {reason}")
