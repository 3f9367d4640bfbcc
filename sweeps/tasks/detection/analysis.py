"""A detector's cost with its interval, over files or, where those are few, over windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.models import DEFAULT_DETECTOR
from sweeps.record import Confirmation, Entry
from sweeps.record.verdict import CaseVerdict
from sweeps.tasks.detection.metrics import (
    MIN_FILES,
    describe_test_data,
    format_metrics,
    format_nab_score,
    summarise_detection,
)
from sweeps.tasks.detection.nab import PROFILES, TALLIES
from sweeps.tasks.series.analysis import Ablation, SeriesAnalysis
from sweeps.tasks.series.record import SeriesModelVerdict, SeriesRecord
from sweeps.verdicts.analysis import Remarks, Scores
from sweeps.verdicts.ratios import LossRatio, RatioEstimate


class DetectionAnalysis(SeriesAnalysis):
    """One estimate covers all files."""

    loss_metric = "cost"

    def estimate_scores(self, entry: Entry) -> Scores:
        """Estimates the summed cost over that of never alarming."""
        record, spec, datasets = self.record, self.record.manifest.spec, self.record.manifest.cases
        # In an order that two sweeps of the same files share.
        order = sorted(range(len(datasets)), key=lambda index: datasets[index].digest)
        files = [[*map(record.get_curves, entry.keys[i])] for i in order if entry.keys[i]]
        tally = {}
        for name in TALLIES:
            by_file = [np.array([seed[name] for seed in seeds]) for seeds in files]
            if len(files) >= MIN_FILES:
                by_file = [counts.sum(axis=1, keepdims=True) for counts in by_file]
            tally[name] = np.hstack(by_file)
        profile = PROFILES[spec.objective]
        is_seeded = spec.get_model_definition(entry.model).is_seeded
        return {
            0: estimate_ratio(
                profile.compute_cost(tally), profile.compute_null_cost(tally), is_seeded=is_seeded
            )
        }

    def summarize_model(
        self, entry: Entry, overall: dict[str, Any], cases: Sequence[CaseVerdict], winner: Any
    ) -> SeriesModelVerdict:
        return SeriesModelVerdict(**overall, detection=summarise_detection(self.record, entry.keys))

    def write_remarks(self, verdict: Any, confirmation: Confirmation, winner_name: str) -> Remarks:
        ablations = {}
        if self.record.manifest.spec.model == DEFAULT_DETECTOR:
            has_cla = confirmation.measured[0].params["cla_weight"]
            remainder = "without it, at the same threshold, the rest has"
            ablation = Ablation("The CLA", remainder, None if has_cla else "The winner has no CLA.")
            ablations = self.describe_ablations(verdict, {"without_cla": ablation})
        score = _describe_score(verdict.winner, winner_name, self.record)
        return Remarks(score, on_parts=[*ablations.values()], ablations=ablations)


def estimate_ratio(costs: np.ndarray, null_costs: np.ndarray, *, is_seeded: bool) -> RatioEstimate:
    """Estimates the ratio of two sums, from [seed, unit] arrays whose units are independent."""
    ratios = np.maximum(costs.sum(axis=1) / null_costs.sum(axis=1), SCORE_FLOOR)
    ratio = LossRatio.from_scores(ratios, costs, null_costs)
    return RatioEstimate((ratio,), is_seeded, are_bins_independent=True)


def _describe_score(winner: SeriesModelVerdict, name: str, record: SeriesRecord) -> str:
    profile = PROFILES[record.manifest.spec.objective]
    assert winner.score
    metrics, cells = winner.detection, format_metrics(winner.detection)
    sentence = (
        f"On {describe_test_data(record)}, the {name} scores {format_nab_score(winner.score)} on "
        f"NAB's {profile.label} profile. It finds {cells['recall']} of the windows"
    )
    if "delay" in metrics:
        sentence += (
            f", {metrics['delay']:.1f} rows after their start on average, and "
            f"{cells['precision']} of its alarms lie in one"
        )
    if winner.score.low is None:
        sentence += ". That score was not tested: too few seeds or windows for an interval"
    return f"{sentence}."
