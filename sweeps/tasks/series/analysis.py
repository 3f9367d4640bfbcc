"""The statistics that forecasting and detection share."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from sweeps.record import Entry
from sweeps.record.verdict import ModelVerdict
from sweeps.spec.parsing import WINNER, get_named_rival
from sweeps.tasks.series.record import SeriesRecord, SeriesVerdict
from sweeps.verdicts.analysis import Analysis
from sweeps.verdicts.ratios import RatioEstimate

_EFFECTS = {
    "worse": "helps",
    "better": "does harm here",
    "no clear difference": "makes no clear difference",
    "not tested": "was not tested",
}


class Ablation(NamedTuple):
    """The wording for a rival that is the winner without one of its parts.

    Attributes:
        part: That part, as the subject of a sentence.
        remainder: The rival with its verb, as in "columns alone have".
        replacement: The sentence to give instead, if the winner lacks the part too.
    """

    part: str
    remainder: str
    replacement: str | None = None


class SeriesAnalysis(Analysis):
    """Its estimates are ratios of losses, with intervals over seeds and rows.

    Attributes:
        loss_metric: The metric that holds the loss before it is divided and floored.
    """

    record: SeriesRecord
    loss_metric: str

    def fix_rows(self, estimate: RatioEstimate) -> RatioEstimate:
        return dataclasses.replace(estimate, are_rows_fixed=True)

    def identify_problem(self) -> Hashable:
        return super().identify_problem(), self.record.manifest.spec.horizon

    def identify_results(self, entry: Entry) -> Hashable:
        results = self.record.get_results(key for seed_keys in entry.keys for key in seed_keys)
        return tuple(result.metrics[self.loss_metric] for result in results)

    def describe_ablations(
        self, verdict: SeriesVerdict, ablations: dict[str, Ablation]
    ) -> dict[str, str]:
        """Returns a sentence by name, for each of `ablations` that was measured unmodified."""
        task, rivals = self.record.task, self.record.manifest.spec.compare
        names = [
            r.name for r in rivals if r.name in ablations and r == get_named_rival(task, r.name)
        ]
        return {
            model.name: self._describe_ablation(ablations[model.name], model)
            for model in reversed(verdict.models)
            if model.name in names and model.versus_winner
        }

    def _describe_ablation(self, ablation: Ablation, model: ModelVerdict) -> str:
        assert model.versus_winner
        if ablation.replacement:
            return ablation.replacement
        if (effect := _EFFECTS.get(model.versus_winner.outcome)) is None:
            return f"{ablation.part} helps on some series, and does harm on others."
        if model.same_as == WINNER:
            return f"{ablation.part} changes nothing."
        amount = self.describe_effect(model.versus_winner).removeprefix("which has ")
        return f"{ablation.part} {effect}: {ablation.remainder} {amount}."
