"""One evaluation: a config run online over one series with one seed, and scored."""

import dataclasses
import io
from typing import Any, BinaryIO

import numpy as np

from cla.io.archives import bytes_to_array, read_archive, serialise_model, write_archive
from cla.params.horizon import list_horizons
from cla.rows import to_forecast_table
from sweeps.data.series import Series
from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.models import find_model
from sweeps.models.base import CHUNK_ROWS
from sweeps.tasks.forecasting.errors import Errors
from sweeps.tasks.forecasting.objectives import find_objective
from sweeps.tasks.series.scores import DivergedError, capture_failures, get_scored_span, pack_curves

WINDOW = 100
"""Steps in one point of e(t), as in both papers."""
TRANSITIONS = ("case_1", "case_2", "case_3", "bursts")
_MAX_BINS = 500
_N_KEPT_FORECASTS = 300
_KIND = "checkpoint"
_FIRST_FORMAT_LIMITING_INPUTS = 3


class Evaluation:
    """Steps a forecaster through a series. How the steps are chunked never changes the result."""

    def __init__(self, request: EvaluationRequest, series: Series) -> None:
        if request.first_format < _FIRST_FORMAT_LIMITING_INPUTS:
            calibration = series.calibration.model_copy(update={"limits_inputs": False})
            series = dataclasses.replace(series, calibration=calibration)
        self._request, self._definition = request, find_model(request.model, request.code)
        self._series = series
        self._horizons = list_horizons(request.params["horizon"])
        self._score_from, self.n_steps = get_scored_span(series, is_final=request.is_final)
        self._model = self._definition.build_for(series, request.params, seed=request.seed)
        self.position = 0
        self._forecasts = np.full((self.n_steps, len(self._horizons)), np.nan)
        self._is_fallback = np.zeros(self.n_steps, dtype=bool)
        self._counts: dict[str, np.ndarray] = {}

    @property
    def is_done(self) -> bool:
        """Whether every row has been seen."""
        return self.position == self.n_steps

    def advance(self, n_steps: int) -> None:
        """Forecasts from, and learns, the next `n_steps` rows."""
        stop = min(self.position + n_steps, self.n_steps)
        while self.position < stop:
            self._run_chunk(min(self.position + CHUNK_ROWS // len(self._horizons), stop))

    def _run_chunk(self, stop: int) -> None:
        start, series = self.position, self._series
        rows = series.rows.slice_with_known(
            slice(start, stop), series.calibration.known, self._horizons
        )
        trace = self._model.trace(rows)
        is_invalid = np.isfinite(rows.values) & ~np.isfinite(
            to_forecast_table(trace.forecasts)
        ).all(axis=1)
        if is_invalid.any():
            raise DivergedError(
                f"diverged: the forecast at step {start + is_invalid.argmax() + 1} is not finite"
            )
        self._forecasts[start:stop] = to_forecast_table(trace.forecasts)
        windows = np.arange(start, stop) // WINDOW
        for name, counts in trace.counts.items():
            if name == "fallbacks":
                self._is_fallback[start:stop] = counts
            elif name in (*TRANSITIONS, "clips"):
                sums = np.bincount(windows, counts, _count_windows(self.n_steps))
                self._counts[name] = self._counts.get(name, 0) + sums.astype(np.int64)
        self.position = stop

    def compute_result(self) -> Result | Failure:
        """Scores the run. Before its end, the same share of the rows so far is scored."""
        request, stop = self._request, self.position
        score_from = self._score_from * stop // self.n_steps
        objective = find_objective(request.objective, request.code)
        with np.errstate(over="ignore"):
            errors = Errors(
                self._series, self._forecasts[:stop], self._horizons, score_from, objective
            )
            if not len(scored := np.flatnonzero(errors.n_scored)):
                return Failure(request.key, "no row can be scored")
            if not np.isfinite(score := errors.compute_score()):
                return Failure(request.key, "diverged: the error is too large to score")
        metrics = errors.compute_metrics()
        metrics["fallback_share"] = float(self._is_fallback[scored].mean())
        metrics["n_clips"] = int(np.sum(self._counts.get("clips", 0)))
        if stop > self._series.test_from:
            metrics |= errors.measure_coverage()
        return Result(
            request.key,
            score=max(score, SCORE_FLOOR),
            metrics=metrics,
            size=self._model.size(),
            has_score=errors.has_baseline_error,
            curves=pack_curves(self._list_curves(errors, scored)),
        )

    def _list_curves(self, errors: Errors, scored: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the arrays that `Record.get_curves` gives.

        They are `steps`, the last step of each window of 100; `error`, e(t) in each window, NaN
        where nothing could be scored; each of `TRANSITIONS` that the model counts, summed in each
        window; `scored_errors`, the objective's mean loss in up to 500 equal bins of the scored
        rows, and `scored_last_errors`, the last value's; and `forecasts`, those for the last 300
        rows, at the first horizon. Several horizons add the forecasts at the `furthest` one, and
        `by_step`, each one's mean loss and the last value's.
        """
        stop = self.position
        n_bins = min(_MAX_BINS, len(scored))
        n_windows = _count_windows(self.position)
        bins, known = np.arange(len(scored)) * n_bins // len(scored), np.flatnonzero(errors.n_known)
        furthest = self._forecasts[: max(stop - self._horizons[-1], 0), -1][-_N_KEPT_FORECASTS:]
        by_row = errors.known_errors[known] / errors.n_known[known]
        return {
            "steps": np.minimum(np.arange(1, n_windows + 1) * WINDOW, stop),
            "error": WINDOW * _compute_group_means(known // WINDOW, by_row, n_windows),
            "scored_errors": _compute_group_means(bins, errors.losses[scored], n_bins),
            "scored_last_errors": _compute_group_means(bins, errors.last_losses[scored], n_bins),
            "forecasts": self._forecasts[: stop - self._horizons[0], 0][-_N_KEPT_FORECASTS:],
            **({"by_step": errors.by_step, "furthest": furthest} if self._horizons[1:] else {}),
            **{
                name: self._counts[name][:n_windows] for name in TRANSITIONS if name in self._counts
            },
        }

    def save(self, file: BinaryIO) -> None:
        """Writes a checkpoint."""
        arrays = {
            "model": serialise_model(self._model)
            if self._definition.can_save
            else bytes_to_array(b""),
            "forecasts": self._forecasts[: self.position],
            "is_fallback": self._is_fallback,
        }
        header = {"identity": self._describe_identity(), "params": dict(self._request.params)}
        write_archive(file, _KIND, header, arrays | self._counts)

    def restore(self, file: BinaryIO) -> None:
        """Continues from a checkpoint, under this task's parameters.

        Raises:
            ValueError: The checkpoint is damaged, is of another model, seed or series, or has
                parameters that differ structurally from this task's.
        """
        # Imported here, since these modules import Numba.
        from cla.reconfiguration import check_changes
        from sweeps.models.reconfiguration import reconfigure_forecaster

        request = self._request
        with read_archive(file, _KIND) as archive:
            header, arrays = archive.header, archive.arrays
            saved = arrays.pop("model").tobytes()
            forecasts = to_forecast_table(arrays.pop("forecasts"))
            is_fallback = arrays.pop("is_fallback")
        # Checkpoints of formats 1 and 2 have neither `identity` nor `params`.
        identity = self._describe_identity()
        check_changes(header.get("identity", identity), identity, adjustable=())
        # The model of this evaluation may have run since it was built.
        self._model = self._definition.build_for(self._series, request.params, seed=request.seed)
        if not saved:  # A model that cannot be saved reads its rows again.
            self.position = 0
            self.advance(len(forecasts))
        else:
            trained = self._definition.load(io.BytesIO(saved), request.params["horizon"])
            # A checkpoint of format 1 keeps the defaults of its version, which a task cannot name.
            if header["format"] == 1 or header.get("params") == request.params:
                self._model = trained
            elif request.model in request.code:  # A user's `load` restores its own parameters.
                check_changes(header.get("params", request.params), request.params, adjustable=())
                self._model = trained
            else:
                self._model = reconfigure_forecaster(trained, self._model)
        self.position = len(forecasts)
        self._forecasts[: self.position] = forecasts
        self._is_fallback, self._counts = is_fallback, arrays

    def _describe_identity(self) -> dict[str, Any]:
        """Returns what a checkpoint must share with the evaluation that restores it."""
        return {
            "model": self._request.model,
            "seed": self._request.seed,
            "horizon": self._request.params["horizon"],
            "the dataset's digest": self._series.digest,
        }


@capture_failures
def evaluate(request: EvaluationRequest, series: Series) -> Result | Failure:
    """Runs a forecaster over a series, and scores it."""
    evaluation = Evaluation(request, series)
    evaluation.advance(request.stop or evaluation.n_steps)
    return evaluation.compute_result()


def _count_windows(n_steps: int) -> int:
    return -(-n_steps // WINDOW)


def _compute_group_means(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """Returns each group's mean, and NaN for an empty group."""
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, values, n_groups) / np.bincount(groups, minlength=n_groups)
