"""Checks of user code, as tasks that a pool runs where it runs evaluations."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from cla.params.horizon import list_horizons
from sweeps.data.series import Series
from sweeps.errors import CodeError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.models import find_model
from sweeps.models.base import CHUNK_ROWS
from sweeps.models.checks import CheckError, ModelCheck, Passes
from sweeps.tasks import get_task
from sweeps.tasks.series.losses import check_loss
from sweeps.tasks.series.scores import get_scored_span
from sweeps.usercode import get_attribute_name, restore_source_paths


@dataclasses.dataclass(frozen=True)
class CheckRequest(EvaluationRequest):
    """An evaluation that also checks its user-defined model and loss.

    Attributes:
        other_params: Another config of the same model, if there is one.
    """

    other_params: Mapping[str, Any] | None = None


@dataclasses.dataclass(frozen=True)
class CheckFailure(Failure):
    """The code of a `CheckRequest` violates a rule. A plain `Failure` did not finish."""


def run_check(request: CheckRequest, series: Series) -> Iterator[Result | Failure | None]:
    """Runs a check. Yields None wherever the timeout starts or restarts, and then the outcome."""
    try:
        result = yield from _run_checks(request, series)
    except CheckError as error:
        result = CheckFailure(request.key, restore_source_paths(str(error)))
    except CodeError as error:
        result = Failure(request.key, restore_source_paths(str(error)))
    yield result


def _run_checks(request: CheckRequest, series: Series) -> Passes[Result | Failure]:
    row_count = request.stop or get_scored_span(series, is_final=request.is_final)[1]
    task, model = get_task(request.task), find_model(request.model, request.code)
    if request.objective and request.objective in request.code:
        yield
        check_loss(
            request.objective, request.code[request.objective], series.rows.values[:row_count]
        )
    if not model.is_user_code:
        yield
        return task.evaluate(request, series)
    horizons = list_horizons(request.params["horizon"])
    check = ModelCheck(
        get_attribute_name(request.model),
        model,
        request.params,
        series.rows.slice_with_known(slice(row_count), series.calibration.known, horizons),
        lambda params, seed: model.build_for(series, params, seed=seed),
        seed=request.seed,
        other_params=request.other_params,
        max_chunk_size=CHUNK_ROWS // len(horizons),
    )
    yield from check.prepare_comparison()
    yield
    result = task.evaluate(request, series)
    yield from check.compare_outputs()
    return result
