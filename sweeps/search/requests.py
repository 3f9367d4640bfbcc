"""Builds a config's requests, each with its key."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from sweeps.digests import digest_json
from sweeps.evaluation.request import EvaluationRequest
from sweeps.record import Manifest
from sweeps.search.keys import compute_key
from sweeps.spec import Spec


def build_requests(
    manifest: Manifest,
    model: str,
    config: Mapping[str, Any],
    seeds: Sequence[int],
    *,
    is_final: bool = False,
    stop: int | None = None,
) -> list[list[EvaluationRequest]]:
    """Returns a config's requests by case and then seed. A case outside the stage has none.

    Raises:
        UserError: `config` is invalid.
    """
    spec, definition = manifest.spec, manifest.spec.get_model_definition(model)
    params, objective = definition.complete_params(config), spec.resolved_objective.key
    code = {name: spec.code[name] for name in (model, spec.objective) if name in spec.code}
    is_duplicate = _has_duplicate_source(spec, model)

    @functools.cache
    def analyze_config(step_count: int) -> tuple[dict[str, Any], int]:
        canonical_params = definition.get_canonical_params(params, step_count)
        return canonical_params, definition.estimate_memory_bytes(params, step_count)

    requests: list[list[EvaluationRequest]] = [[] for _ in manifest.cases]
    for index in manifest.list_case_indices(is_final=is_final):
        step_count = stop or manifest.cases[index].count_steps(is_final=is_final)
        canonical_params, memory_bytes = analyze_config(step_count)
        for seed in seeds if definition.is_seeded else [0] * len(seeds):
            key = compute_key(
                definition.key,
                objective,
                canonical_params,
                case=index,
                step_count=step_count,
                seed=seed,
            )
            request = EvaluationRequest(
                key=digest_json(key, model) if is_duplicate else key,
                model=model,
                params=params,
                case=index,
                seed=seed,
                is_final=is_final,
                memory_bytes=memory_bytes,
                objective=spec.objective,
                code=code,
                stop=stop,
                first_format=manifest.first_format,
                task=spec.task,
            )
            requests[index].append(request)
    return requests


def _has_duplicate_source(spec: Spec, model: str) -> bool:
    """Returns whether `model` is a rival with the source of another model in another directory.

    The two have one digest, but the files that they open may differ.
    """
    if model == spec.model or not (code := spec.code.get(model)):
        return False
    return any(
        other.digest == code.digest and other.sources != code.sources
        for other in spec.code.values()
    )
