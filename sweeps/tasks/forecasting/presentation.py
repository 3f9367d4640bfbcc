"""How forecasts are shown in the status, the report and MLflow."""

from typing import TYPE_CHECKING, Any

from sweeps.formatting import format_count
from sweeps.record import Confirmation
from sweeps.reporting.presentation import Keys
from sweeps.tasks.forecasting.curves import list_curves
from sweeps.tasks.series.presentation import SeriesPresentation
from sweeps.tasks.series.record import SeriesVerdict

if TYPE_CHECKING:
    import pandas as pd

    from tracking.page import Section


class ForecastPresentation(SeriesPresentation):
    """Shows e(t), the transition counts and the forecasts."""

    curve_name = "e_t"
    omission = "the model needs each series' whole history in every call"

    def summarize_evaluations(self, keys: Keys) -> dict[str, float]:
        return {}  # Errors in different units cannot be averaged.

    def summarize_best(self, keys: Keys) -> dict[str, Any]:
        return {}

    def tabulate_verdict(self, verdict: SeriesVerdict) -> tuple[str, list[list[str]]]:
        rows = [
            ["model", "score (95% interval)", "WAPE", "fallbacks", "clips", "against the winner"]
        ]
        for index, model in enumerate(verdict.distinct):
            if model.failure:
                rows.append([model.name, "failed", "", "", "", model.failure])
                continue
            wape, default_outcome = model.datasets[0].wape, "not tested" if index else ""
            rows.append(
                [
                    model.name,
                    str(model.score or "no ratio"),
                    "" if wape is None else f"{wape:.2%}",
                    f"{model.fallback_share:.1%}",
                    f"{sum(dataset.n_clips for dataset in model.datasets):.0f}",
                    model.versus_winner.outcome if model.versus_winner else default_outcome,
                ]
            )
        manifest, basis = self.record.manifest, format_count(verdict.n_seeds, "fresh seed")
        if manifest.has_held_out_rows:
            basis += " and the held-out rows"
        if not manifest.has_held_out_rows or manifest.cases[1:]:
            rows = [row[:2] + row[3:] for row in rows]
        label = self.objective.label
        return f"On {basis}. A score is the {label} over the last value's; lower is better.", rows

    def list_curves(self) -> pd.DataFrame:
        return list_curves(self.record)

    def suggest_command(self) -> tuple[list[str], str] | None:
        spec = self.spec
        if spec.datasets[1:] or not (spec.files and spec.files[0].path):
            return None
        options = ["--model", spec.model] if spec.model in spec.code else []
        return ["predict", "best.json", str(spec.files[0].path), *options], "forecast"

    def list_facts(self) -> list[str]:
        return [f"horizon {self.spec.horizon}", *super().list_facts()]

    def build_sections(
        self, confirmation: Confirmation | None, verdict: Any
    ) -> list[Section | None]:
        from sweeps.reporting.report.curve import build_curve_section
        from sweeps.reporting.report.parameters import build_grid_section
        from sweeps.tasks.forecasting.report import comparison, curves, forecasts, runs, steps

        record, plotted = self.record, runs.choose_runs(self.record, confirmation)
        sections = [build_grid_section(record, verdict)]
        if confirmation and verdict:
            sections.insert(0, build_curve_section(record, confirmation, verdict))
            sections.append(comparison.build_comparison_section(record, confirmation, verdict))
        return [
            *sections,
            steps.build_step_section(plotted),
            curves.build_error_section(plotted),
            curves.build_transition_section(plotted),
            forecasts.build_forecast_section(plotted),
        ]

    def collect_metrics(
        self, keys: Keys, *, is_full: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        from sweeps.tasks.forecasting.run_metrics import collect_metrics

        return collect_metrics(self.record, keys, is_full=is_full)
