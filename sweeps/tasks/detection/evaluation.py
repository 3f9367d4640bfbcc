"""One evaluation of a detector: its alarms on a labelled series, and their cost."""

import numpy as np

from sweeps.data.series import Series
from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.evaluation.request import EvaluationRequest, Result
from sweeps.models import find_model
from sweeps.models.base import ALARM_THRESHOLD, CHUNK_ROWS
from sweeps.tasks.detection.nab import DEFAULT_PROFILE, PROFILES, tally_alarms
from sweeps.tasks.series.scores import capture_failures, get_scored_span, pack_curves


@capture_failures
def evaluate(request: EvaluationRequest, series: Series) -> Result:
    """Any output above 0.5 is an alarm, so a user's `step` may return True or a score."""
    profile = PROFILES[request.objective or DEFAULT_PROFILE]
    start, stop = get_scored_span(series, is_final=request.is_final)
    model = find_model(request.model, request.code).build_for(
        series, request.params, seed=request.seed
    )
    rows = series.rows[:stop]
    outputs = [model.trace(rows[n : n + CHUNK_ROWS]).forecasts for n in range(0, stop, CHUNK_ROWS)]
    alarms = np.flatnonzero(np.concatenate(outputs) > ALARM_THRESHOLD)
    by_window = tally_alarms(alarms, series.get_overlapping_windows(0, stop), start)
    tally = {name: float(counts.sum()) for name, counts in by_window.items()}
    cost, null_cost = profile.compute_cost(tally), profile.compute_null_cost(tally)
    return Result(
        request.key,
        score=max(cost / (null_cost or 1), SCORE_FLOOR),
        metrics=tally | {"cost": cost, "null_cost": null_cost},
        size=model.size(),
        curves=pack_curves({"alarms": alarms, **by_window}),
    )
