"""The statistics that a task can override. The defaults suit metrics of any sign."""

import pkgutil
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sweeps.formatting import format_count
from sweeps.record import Confirmation, Entry, Record
from sweeps.record.verdict import CaseVerdict, Comparison, ModelVerdict, Verdict
from sweeps.verdicts.estimate import Estimate, MeanEstimate

Scores = Mapping[int, Estimate]
"""A config's estimates by case index. A task that scores only all cases together uses index 0."""


class Remarks(NamedTuple):
    """A task's own sentences, by their position in the verdict.

    Attributes:
        score: States the winner's score.
        warnings: Come first.
        on_curve: Follow the curve's sentences.
        on_rivals: Continue the sentence on the strongest rival.
        on_score: Follow `score`.
        on_parts: Say what the winner's parts contribute. The rivals in `ablations` are named only
            here.
        notes: Follow the verdict.
    """

    score: str
    warnings: Sequence[str] = ()
    on_curve: Sequence[str] = ()
    on_rivals: Sequence[str] = ()
    on_score: Sequence[str] = ()
    on_parts: Sequence[str] = ()
    ablations: Collection[str] = ()
    notes: Sequence[str] = ()


class Analysis:
    """Estimates and describes the scores of one sweep's confirmed configs."""

    def __init__(self, record: Record) -> None:
        self.record, self.objective = record, record.manifest.spec.resolved_objective
        self._scores: dict[str, Scores] = {}

    def get_scores(self, entry: Entry) -> Scores:
        """Returns `estimate_scores`, computed once for each set of evaluations."""
        if (key := repr(entry.keys)) not in self._scores:
            self._scores[key] = self.estimate_scores(entry)
        return self._scores[key]

    def estimate_scores(self, entry: Entry) -> Scores:
        """Returns the estimates of an entry that has not failed, on the cases that have a score."""
        return {
            index: MeanEstimate(
                np.array([result.score for result in self.record.get_results(entry.keys[index])]),
                self.objective.direction,
            )
            for index in self.record.list_scored_cases(entry.keys)
        }

    def estimate_curve_totals(self, entry: Entry, curve: str, after_step: int) -> Scores:
        """Returns the estimates of a curve's total, or raises a ValueError."""
        raise ValueError(f"{entry.name} has no curve {curve!r}")

    def fix_rows(self, estimate: Any) -> Estimate:
        """Returns an estimate whose interval covers only other seeds, not other data."""
        return estimate

    def identify_problem(self) -> Hashable:
        """Returns what must be equal, beside the cases, for two sweeps to be compared."""
        return self.record.task.name, self.objective.key, self.objective.direction

    def identify_results(self, entry: Entry) -> Hashable:
        """Returns a value that is equal for entries that are one model."""
        return repr(entry.keys)

    def summarize_model(
        self, entry: Entry, overall: dict[str, Any], cases: Sequence[CaseVerdict], winner: Any
    ) -> ModelVerdict:
        """Returns a model's verdict.

        Args:
            entry: A measured config that has not failed.
            overall: The fields of a `ModelVerdict`, other than `datasets`.
            cases: Its verdict on each case.
            winner: The winner's `ModelVerdict`, or None if `entry` is the winner.
        """
        return ModelVerdict(**overall, datasets=cases)

    def rank_models[ModelT: ModelVerdict](self, models: Sequence[ModelT]) -> list[ModelT]:
        """Returns the models that have a score, best first."""
        losses = {m.name: self.objective.to_loss(m.score.estimate) for m in models if m.score}
        return sorted((m for m in models if m.name in losses), key=lambda m: losses[m.name])

    def describe_effect(self, comparison: Comparison) -> str:
        """Returns a relative clause on how a model differs from the winner."""
        effect, label = comparison.effect, self.objective.label
        if self.objective.is_ratio:
            return f"which has {effect.estimate_text} times the winner's {label} ({effect.ends})"
        return f"whose {label} minus the winner's is {effect}"

    def write_remarks(
        self, verdict: Verdict[Any], confirmation: Confirmation, winner_name: str
    ) -> Remarks:
        """Returns the task's own sentences for a verdict whose winner has not failed."""
        score = verdict.winner.score
        interval = f"95% interval {score.ends}"
        if score.low is None:
            interval = "not tested: too few seeds for an interval"
        elif score.low == score.high:
            interval = "the same on every seed"
        return Remarks(
            f"On {format_count(verdict.n_seeds, 'fresh seed')}, the mean {self.objective.label} of "
            f"the {winner_name} is {score.estimate_text} ({interval})."
        )


def create_analysis(record: Record) -> Analysis:
    """Returns the analysis of a sweep's task."""
    return pkgutil.resolve_name(record.task.analysis_class)(record)


def average_scores(scores: Scores) -> Estimate:
    """Returns the average over one or more cases."""
    estimates = list(scores.values())
    return type(estimates[0]).average(estimates)
