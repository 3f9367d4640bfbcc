"""The presentation that forecasting and detection share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sweeps.record.verdict import format_number
from sweeps.reporting.presentation import Presentation
from sweeps.tasks.series.record import SeriesRecord

if TYPE_CHECKING:
    from tracking.runs.experiment import Experiment

MAX_CURVE_POINTS = 1000
"""The most points of a confirmed config's curve in MLflow."""


class SeriesPresentation(Presentation):
    """Its winner is logged as an MLflow model.

    Attributes:
        curve_name: The curve that the saved views chart for each dataset.
        omission: What a remote store lacks without raw rows, as a clause.
    """

    record: SeriesRecord
    curve_name: str
    omission: str

    def __init__(self, record: SeriesRecord) -> None:
        super().__init__(record)
        self.spec = spec = record.manifest.spec
        self.has_user_data = bool(spec.files)
        # A pickle includes any data that its class refers to.
        self._is_pickled = spec.model in spec.code and bool(spec.code[spec.model].pickled)

    def format_score(self, score: float) -> str:
        return format_number(score)

    def list_facts(self) -> list[str]:
        return [f"objective {self.spec.objective}"]

    def annotate_config(self, model: str, params: Mapping[str, Any]) -> str:
        curve = self.spec.get_model_definition(model).curve_parameter
        is_off = curve and curve.name in self.list_ineffective_params(model, params)
        return f" ({curve.off_name} here)" if curve and is_off else ""

    def list_ineffective_params(self, model: str, params: Mapping[str, Any]) -> list[str]:
        row_count = max(dataset.n_rows for dataset in self.record.manifest.cases)
        return [
            *self.spec.get_model_definition(model).parse(params).get_inactive_parameters(row_count)
        ]

    def list_run_params(self) -> dict[str, Any]:
        labels = ", ".join(source.label for source in self.spec.datasets)
        return self.spec.model_dump(include={"steps", "horizon", "score_on"}) | {"datasets": labels}

    def list_curve_keys(self) -> list[str]:
        from tracking.runs.records import sanitise_key

        manifest = self.record.manifest
        indices = manifest.list_case_indices(is_final=True)[: len(manifest.plotted_cases)]
        return [f"{self.curve_name}/{sanitise_key(manifest.cases[n].name)}" for n in indices]

    def log_model(self, experiment: Experiment, run_key: str, *, omit_rows: bool) -> str | None:
        from sweeps.tasks.series.logged_model import log_winner

        if omit_rows and self._is_pickled:
            return None
        return log_winner(self.record, experiment, run_key, omit_rows=omit_rows)

    def describe_omitted_rows(self) -> str:
        if self._is_pickled:
            return "no model is logged, since its pickled class may include them"
        return self.omission
