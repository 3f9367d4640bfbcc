"""The anomaly detection task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from cla.params.base import match_case
from sweeps.data.series import Series
from sweeps.errors import UserError
from sweeps.evaluation.objective import SCORE_FLOOR, Objective
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.models import DEFAULT_DETECTOR
from sweeps.spec.parsing import NameResolver, as_list
from sweeps.tasks.detection import evaluation
from sweeps.tasks.detection.metrics import summarise_detection
from sweeps.tasks.detection.nab import DEFAULT_PROFILE, PROFILES
from sweeps.tasks.series.record import SeriesRecord
from sweeps.tasks.series.rivals import add_rivals
from sweeps.tasks.series.spec import SeriesSpec
from sweeps.tasks.series.task import SeriesTask


class DetectionTask(SeriesTask):
    """A score is the cost of a model's alarms over the cost of never alarming."""

    analysis_class = "sweeps.tasks.detection.analysis:DetectionAnalysis"
    presentation_class = "sweeps.tasks.detection.presentation:DetectionPresentation"
    scores_each_case = False
    default_model = DEFAULT_DETECTOR

    def matches_keys(self, keys: Mapping[str, Any]) -> bool:
        entries = as_list(keys.get("datasets"))
        has_labels = any(isinstance(entry, Mapping) and entry.get("labels") for entry in entries)
        return has_labels or str(keys.get("objective")).lower() in PROFILES

    def parse_keys(self, keys: dict[str, Any], resolver: NameResolver) -> dict[str, Any]:
        objective = match_case(keys.get("objective", DEFAULT_PROFILE), PROFILES)
        if not (isinstance(objective, str) and objective in PROFILES):
            raise UserError(
                f"objective {getattr(objective, '__name__', objective)} needs no `labels`; with "
                f"them it must be one of {', '.join(PROFILES)}"
            )
        return super().parse_keys(keys, resolver) | {"objective": objective}

    def validate_spec(self, spec: SeriesSpec) -> None:
        super().validate_spec(spec)
        if any(file.test_from for file in spec.files) and (spec.datasets[1:] or spec.folds == 1):
            raise UserError(
                "test_from is for one labelled file. Of several, whole files are held out"
            )
        if spec.horizon != 1:
            raise UserError(f"horizon is {spec.horizon} but a detector forecasts nothing")

    def get_objective(self, spec: SeriesSpec) -> Objective:
        return Objective(spec.objective, "cost", reference="never alarming")

    def load_cases(self, spec: SeriesSpec, record: SeriesRecord | None = None) -> list[Series]:
        from sweeps.data.folds import assign_held_out_rows

        return assign_held_out_rows(super().load_cases(spec, record), spec.folds, spec.fold)

    def add_default_rivals(self, spec: SeriesSpec, cases: Sequence[Series]) -> SeriesSpec:
        ablations = ["without_cla"] if spec.model == DEFAULT_DETECTOR else []
        return add_rivals(spec, ["range_rule", *ablations], cases)

    def get_defaults(self, spec: SeriesSpec, cases: Sequence[Series]) -> dict[str, Any]:
        # One file says little about a detector, and takes little time.
        return super().get_defaults(spec, cases) | {"prune": False}

    def evaluate(self, request: EvaluationRequest, data: Series) -> Result | Failure:
        return evaluation.evaluate(request, data)

    def combine_scores(self, results: Sequence[Result], first_format: int) -> float:
        """Returns the ratio of the summed costs."""
        cost = math.fsum(result.metrics["cost"] for result in results)
        null_cost = math.fsum(result.metrics["null_cost"] for result in results)
        return max(float(f"{cost / (null_cost or 1):.12g}"), SCORE_FLOOR)

    def extend_export(self, record: SeriesRecord, config: dict[str, Any]) -> None:
        super().extend_export(record, config)
        if config["confirmed"] and (confirmation := record.confirmation):
            config["confirmed"] |= summarise_detection(record, confirmation.measured[0].keys)
            config["confirmed"]["datasets"] = []
