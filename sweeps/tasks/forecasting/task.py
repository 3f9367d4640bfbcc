"""The forecasting task."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sweeps.data.series import Series
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.models import BASELINES, REFERENCE
from sweeps.spec import ModelSpec
from sweeps.spec.parsing import NameResolver
from sweeps.tasks.forecasting import evaluation
from sweeps.tasks.forecasting.objectives import (
    DEFAULT_OBJECTIVE,
    OBJECTIVES,
    LossObjective,
    compute_geometric_mean,
    find_objective,
)
from sweeps.tasks.series import rivals
from sweeps.tasks.series.losses import capture_loss
from sweeps.tasks.series.record import SeriesRecord, is_population
from sweeps.tasks.series.spec import SeriesSpec
from sweeps.tasks.series.task import SeriesTask

FIRST_FORMAT_EXCLUDING_CONSTANTS = 3
"""From this format on, a series without baseline error has no part in a config's score."""
# Long files get fewer trials, since each trial is more informative and costs more.
_ROWS_IN_A_SEARCH, _MIN_FILE_TRIALS, _MIN_TRIALS_OF_MANY = 5_000_000, 16, 40
# A lone file is pruned on its first quarter, if that has this many rows, horizons and changes.
_MIN_EARLY_ROWS, _MIN_EARLY_HORIZONS, _MIN_EARLY_CHANGES = 1000, 20, 200


class ForecastTask(SeriesTask):
    """A score is a model's loss over that of repeating the last value."""

    analysis_class = "sweeps.tasks.forecasting.analysis:ForecastAnalysis"
    presentation_class = "sweeps.tasks.forecasting.presentation:ForecastPresentation"
    default_model = "cla"
    supports_stop = True

    def parse_keys(self, keys: dict[str, Any], resolver: NameResolver) -> dict[str, Any]:
        reference = keys.get("objective", DEFAULT_OBJECTIVE)
        keys = super().parse_keys(keys, resolver)
        return keys | {
            "objective": resolver.resolve_name("objective", reference, OBJECTIVES, capture_loss)
        }

    def get_objective(self, spec: SeriesSpec) -> LossObjective:
        return find_objective(spec.objective, spec.code)

    def add_default_rivals(self, spec: SeriesSpec, cases: Sequence[Series]) -> SeriesSpec:
        names = [*(() if "compare" in spec.model_fields_set else BASELINES), REFERENCE, "paper"]
        if spec.has_only_files and spec.model == "cla":
            names.append("columns_only")
        if spec.has_only_files and spec.model != "linear":
            names.append("linear")
        return rivals.add_rivals(spec, names, cases)

    def is_affordable(self, spec: SeriesSpec, rival: ModelSpec, cases: Sequence[Series]) -> bool:
        return not rivals.exceeds_memory_limit(spec, rival, max(series.n_rows for series in cases))

    def get_defaults(self, spec: SeriesSpec, cases: Sequence[Series]) -> dict[str, Any]:
        defaults = super().get_defaults(spec, cases)
        if spec.has_only_files:
            affordable = _ROWS_IN_A_SEARCH // sum(series.test_from for series in cases)
            fewest = _MIN_TRIALS_OF_MANY if is_population(cases) else _MIN_FILE_TRIALS
            defaults["trials"] = min(max(affordable, fewest), spec.trials)
            if len(cases) == 1 and (spec.seeds == 1 or "seeds" not in spec.model_fields_set):
                # Pruning would need partial runs, which cost about as much time as they save.
                defaults["prune"] = False
        return defaults

    def list_notices(
        self, reference: SeriesSpec, spec: SeriesSpec, cases: Sequence[Series]
    ) -> Iterable[str]:
        yield from super().list_notices(reference, spec, cases)
        yield from rivals.describe_omitted_rivals(spec, max(series.n_rows for series in cases))

    def evaluate(self, request: EvaluationRequest, data: Series) -> Result | Failure:
        return evaluation.evaluate(request, data)

    def combine_scores(self, results: Sequence[Result], first_format: int) -> float:
        """Returns the geometric mean of the results that have a score, or 1 if none has.

        Formats 1 and 2 included every result, and their stored scores must stay comparable.
        """
        includes_all = first_format < FIRST_FORMAT_EXCLUDING_CONSTANTS
        scores = [result.score for result in results if result.has_score or includes_all]
        return compute_geometric_mean(scores) if scores else 1.0

    def has_score(self, record: SeriesRecord, result: Result) -> bool:
        if record.manifest.first_format >= FIRST_FORMAT_EXCLUDING_CONSTANTS or not result.has_score:
            return result.has_score
        curves = record.get_curves(result.key, ["scored_last_errors"])
        return all(baseline_errors.any() for baseline_errors in curves.values())

    def get_early_stop(self, record: SeriesRecord) -> int | None:
        manifest, spec = record.manifest, record.manifest.spec
        stop, horizon = manifest.cases[0].test_from // 4, spec.horizons[0]
        is_long = stop >= max(_MIN_EARLY_ROWS, _MIN_EARLY_HORIZONS * spec.horizons[-1])
        if not (is_long and spec.has_only_files and manifest.first_format > 1):
            return None
        values = record.load_case(0).rows.values[stop // 2 : stop]
        change_count = np.count_nonzero(np.abs(values[horizon:] - values[:-horizon]) > 0)
        return stop if change_count >= _MIN_EARLY_CHANGES else None

    def extend_export(self, record: SeriesRecord, config: dict[str, Any]) -> None:
        super().extend_export(record, config)
        if config["confirmed"] and (verdict := record.verdict):
            names = {entry["name"] for entry in config["datasets"]}
            config["confirmed"]["datasets"] = [
                dataset.model_dump(include={"dataset", "score", "mae", "wape"})
                | dataset.model_dump(include={"rmse", "bias"}, exclude_none=True)
                for dataset in verdict.winner.datasets
                if dataset.dataset in names
            ]
