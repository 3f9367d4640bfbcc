"""The parts of the status, the report and MLflow's runs that a task can override."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sweeps.errors import UserError
from sweeps.evaluation.request import average_metrics
from sweeps.formatting import format_count
from sweeps.record import Confirmation, Record
from sweeps.record.verdict import Verdict, format_number

if TYPE_CHECKING:
    import pandas as pd

    from tracking.page import ReportFigure, Section
    from tracking.runs.experiment import Experiment

Keys = Sequence[Sequence[str]]
"""A config's evaluations, by case and then seed."""


class Presentation:
    """Presents one sweep. The defaults show the score and the metrics, and need no curves.

    `status` creates one, so a method imports SciPy, Matplotlib or MLflow only when it is called.

    Attributes:
        has_user_data: Whether raw rows of a user's data could reach a figure, a message or a model.
            A function can read any data, and its pickle includes the data that it refers to.
    """

    has_user_data = True

    def __init__(self, record: Record) -> None:
        self.record, self.objective = record, record.manifest.spec.resolved_objective

    # The command line.

    def summarize_evaluations(self, keys: Keys) -> dict[str, float]:
        """Returns a complete config's further metrics, for the table of trials."""
        results = self.record.get_results(key for seed_keys in keys for key in seed_keys)
        return {f"metric/{name}": value for name, value in average_metrics(results).items()}

    def summarize_best(self, keys: Keys) -> dict[str, Any]:
        """Returns the further keys of `best` in `status --json`."""
        results = self.record.get_results(key for seed_keys in keys for key in seed_keys)
        return {"metrics": average_metrics(results)}

    def format_score(self, score: float) -> str:
        """Formats a search score."""
        return format_number(score, 4)

    def tabulate_verdict(self, verdict: Any) -> tuple[str, list[list[str]]]:
        """Returns a heading, and the table of measured models with its header row."""
        label = self.objective.label
        direction = "higher" if self.objective.direction == "maximize" else "lower"
        rows = [["model", f"{label} (95% interval)", "minus the winner's", "against the winner"]]
        for model in verdict.distinct:
            comparison = model.versus_winner
            outcome = [str(comparison.effect), comparison.outcome] if comparison else ["", ""]
            cells = ["failed", "", model.failure] if model.failure else [str(model.score), *outcome]
            rows.append([model.name, *cells])
        return f"On {format_count(verdict.n_seeds, 'fresh seed')}; {direction} is better.", rows

    def list_curves(self) -> pd.DataFrame:
        """Returns what `cla-sweep curves` writes, or raises a UserError."""
        spec = self.record.manifest.spec
        raise UserError(
            f"{spec.name!r} has the task {spec.task}, which has no e(t); see its `report`"
        )

    def suggest_command(self) -> tuple[list[str], str] | None:
        """Returns the arguments and the purpose of a command that applies `best.json`."""
        return None

    # The report.

    def list_facts(self) -> list[str]:
        """Returns the task's own settings, for the line under the report's title."""
        return [f"{self.objective.direction} {self.objective.label}"]

    def build_sections(
        self, confirmation: Confirmation | None, verdict: Verdict[Any] | None
    ) -> list[Section | None]:
        """Returns the sections on the measured models, which precede those on the search."""
        from sweeps.reporting.report.comparison import build_comparison_section
        from sweeps.reporting.report.curve import build_curve_section
        from sweeps.reporting.report.parameters import build_grid_section

        if not (confirmation and verdict):
            return [build_grid_section(self.record, None)]
        return [
            build_curve_section(self.record, confirmation, verdict),
            build_grid_section(self.record, verdict),
            build_comparison_section(self.record, confirmation, verdict),
        ]

    def annotate_config(self, model: str, params: Mapping[str, Any]) -> str:
        """Returns a remark that follows a config's listed parameters, if one is needed."""
        return ""

    def list_ineffective_params(self, model: str, params: Mapping[str, Any]) -> list[str]:
        """Returns the parameters that a config ignores, beyond those that a `when` disables."""
        return []

    # MLflow.

    def list_run_params(self) -> dict[str, Any]:
        """Returns the task's own spec keys, for the parent run."""
        names = ", ".join(case.name for case in self.record.manifest.cases)
        return {"direction": self.objective.direction, "cases": names}

    def list_curve_keys(self) -> list[str]:
        """Returns the metric keys of the curves that the saved views chart."""
        return []

    def collect_metrics(
        self, keys: Keys, *, is_full: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns a config's metrics, each a number or a `Curve`, and a table of its full curves.

        Args:
            keys: Its evaluations, of which some may have failed.
            is_full: Whether it is a confirmed config, which gets more detail than a trial.
        """
        from tracking.runs.records import sanitise_key

        if self.record.find_failure(keys) or not any(keys):
            return {}, {}
        metrics = self.summarize_evaluations(keys)
        for index, case in self.record.manifest.plotted_cases if len(keys) > 1 else ():
            if keys[index]:
                metrics[f"score/{case.name}"] = self.record.compute_score([keys[index]])
        parts = (name.split("/", 1) for name in metrics)
        names = (f"{group}/{sanitise_key(name)}" for group, name in parts)
        return dict(zip(names, metrics.values(), strict=True)), {}

    def draw_raw_figures(self) -> list[ReportFigure]:
        """Returns figures for the parent run. They may show raw rows."""
        return []

    def log_model(self, experiment: Experiment, run_key: str, *, omit_rows: bool) -> str | None:
        """Logs the winner as an MLflow model if the task can serve it, and returns its URI."""
        return None

    def describe_omitted_rows(self) -> str:
        """Returns what a remote store lacks without raw rows, as a clause."""
        return "the messages of exceptions are omitted"
