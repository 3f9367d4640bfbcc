"""Replays an export in this process, without Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeps.errors import SweepError
from sweeps.evaluation.request import EvaluationRequest, Failure
from sweeps.tasks import infer_task
from sweeps.usercode import Code


def replay_export(
    config: dict[str, Any],
    directory: Path,
    *,
    is_final: bool = False,
    code: Mapping[str, Code] | None = None,
) -> float:
    """Returns the search score that an export gets now, or with `is_final` the confirmed one.

    Args:
        config: An exported config in the current format.
        directory: Where to look for the sweep's own copy of data that has no file here.
        is_final: Whether to replay the measurement.
        code: What `resolve_trusted_code` gave for its model and its objective.
    """
    task, code = infer_task(config), code or {}
    params = task.get_model(config["model"], code).complete_params(config["params"])
    export_format = config.get("export_format", config["format"])
    first_format, results = config.get("first_format", export_format), []
    for index, data in enumerate(task.load_exported_cases(config, directory, is_final=is_final)):
        for seed in (config["confirmed"] if is_final else config)["seeds"]:
            request = EvaluationRequest(
                key="",
                model=config["model"],
                params=params,
                case=index,
                seed=seed,
                is_final=is_final,
                objective=config.get("objective"),
                code=code,
                first_format=first_format,
                task=task.name,
            )
            if isinstance(result := task.evaluate(request, data), Failure):
                raise SweepError(f"the replay failed on {data.name}: {result.reason}")
            results.append(result)
    # A sweep keeps the search scores of its first format. A confirmed score has the export's own.
    return task.combine_scores(results, export_format if is_final else first_format)
