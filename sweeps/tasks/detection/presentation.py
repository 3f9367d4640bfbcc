"""How detectors are shown in the status, the report and MLflow."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sweeps.record import Confirmation
from sweeps.reporting.presentation import Keys
from sweeps.tasks.detection.metrics import format_metrics, format_nab_score, summarise_detection
from sweeps.tasks.detection.nab import to_nab_score
from sweeps.tasks.series.presentation import MAX_CURVE_POINTS, SeriesPresentation
from sweeps.tasks.series.record import SeriesVerdict

if TYPE_CHECKING:
    from tracking.page import ReportFigure, Section


class DetectionPresentation(SeriesPresentation):
    """Shows NAB's scores, precision, recall, delay and the alarms."""

    curve_name = "alarms"
    omission = "the figures of the series are omitted"

    def summarize_evaluations(self, keys: Keys) -> dict[str, float]:
        return summarise_detection(self.record, keys)

    def summarize_best(self, keys: Keys) -> dict[str, Any]:
        return {"detection": self.summarize_evaluations(keys)}

    def format_score(self, score: float) -> str:
        return f"{super().format_score(score)} (NAB {to_nab_score(score):.1f})"

    def tabulate_verdict(self, verdict: SeriesVerdict) -> tuple[str, list[list[str]]]:
        rows = [["model", "NAB score (95% interval)", *format_metrics({}), "against the winner"]]
        for model in verdict.distinct:
            score = format_nab_score(model.score) if model.score else "failed"
            outcome = model.versus_winner.outcome if model.versus_winner else model.failure or ""
            rows.append([model.name, score, *format_metrics(model.detection).values(), outcome])
        return "", rows

    def suggest_command(self) -> tuple[list[str], str]:
        path = self.spec.files[0].path or "DATA"
        return ["detect", str(path), "--config", "best.json"], "find anomalies"

    def build_sections(
        self, confirmation: Confirmation | None, verdict: Any
    ) -> list[Section | None]:
        from sweeps.reporting.report.curve import build_curve_section
        from sweeps.tasks.detection.report import build_alarm_section, build_detector_section

        if not (confirmation and verdict):
            return [build_alarm_section(self.record)]
        return [
            build_detector_section(self.record, confirmation, verdict),
            build_curve_section(self.record, confirmation, verdict),
            build_alarm_section(self.record),
        ]

    def collect_metrics(
        self, keys: Keys, *, is_full: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """With `is_full`, it adds each dataset's cumulative alarm count by row."""
        from tracking.runs.records import Curve, sanitise_key

        if self.record.find_failure(keys) or not any(keys):
            return {}, {}
        metrics: dict[str, Any] = self.summarize_evaluations(keys)
        for dataset, seed_keys in zip(self.record.manifest.cases, keys, strict=True):
            if is_full and seed_keys:
                alarms = self.record.get_curves(seed_keys[0])["alarms"]
                rows = np.union1d([0, dataset.n_rows - 1], [*(alarms - 1).clip(0), *alarms]).astype(
                    int
                )
                counts = Curve(rows, np.searchsorted(alarms, rows, "right").astype(float))
                name = sanitise_key(dataset.name)
                metrics[f"alarms/{name}"] = counts.downsample_points(MAX_CURVE_POINTS)
        return metrics, {}

    def draw_raw_figures(self) -> list[ReportFigure]:
        from sweeps.tasks.detection.alarm_plots import draw_alarms

        return draw_alarms(self.record)
