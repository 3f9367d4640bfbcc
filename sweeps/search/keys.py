"""Evaluations' keys, and the results that other sweeps in the same folder hold under theirs."""

import collections
import contextlib
import dataclasses
from typing import Any

from sweeps.digests import digest_json
from sweeps.errors import SweepError, UserError
from sweeps.evaluation.request import EvaluationRequest, Result
from sweeps.record import Record
from sweeps.version import get_code_version


def compute_key(
    model_key: str,
    objective: str,
    canonical_params: dict[str, Any],
    *,
    case: int,
    step_count: int,
    seed: int,
) -> str:
    """Returns a key that is equal for a sweep's requests that must give equal results."""
    # Format 1 had one objective, and left it out.
    further = [] if objective == "mae" else [objective]
    return digest_json(model_key, canonical_params, case, step_count, seed, *further)


class SharedResultCache:
    """The results of the other sweeps in the same directory, on the same cases and code."""

    def __init__(self, record: Record) -> None:
        self._cases = record.manifest.cases
        self._objective = record.manifest.spec.resolved_objective.key
        self._sources: list[list[tuple[Record, int]]] = [[] for _ in self._cases]
        own_indices = collections.defaultdict(list)
        for index, case in enumerate(self._cases):
            own_indices[case.cache_key].append(index)
        for other in Record.list_all(record.directory.parent):
            with contextlib.suppress(UserError, SweepError):
                if (
                    other.directory != record.directory
                    and other.manifest.versions["code"] == get_code_version()
                    and other.manifest.first_format == record.manifest.first_format
                ):
                    for other_index, case in enumerate(other.manifest.cases):
                        for index in own_indices.get(case.cache_key, ()):
                            self._sources[index].append((other, other_index))

    def find_result(self, request: EvaluationRequest) -> Result | None:
        """Returns a copy of an equal evaluation's result, with its curves. Failures are not shared.

        User code always runs again, since no key covers the files and modules that it reads.
        """
        if request.code or not (sources := self._sources[request.case]):
            return None
        step_count = request.stop or self._cases[request.case].count_steps(
            is_final=request.is_final
        )
        canonical_params = request.model_definition.get_canonical_params(request.params, step_count)
        for other, index in sources:
            key = compute_key(
                request.model_definition.key,
                self._objective,
                canonical_params,
                case=index,
                step_count=step_count,
                seed=request.seed,
            )
            with contextlib.suppress(UserError, SweepError):
                if isinstance(result := other.get_result(key), Result) and other.get_curves(key):
                    curves = other.get_packed_curves(key)
                    return dataclasses.replace(result, key=request.key, curves=curves)
        return None
