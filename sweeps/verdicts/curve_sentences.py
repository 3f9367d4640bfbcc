"""The sentences on a curve's parameter. The best value that they name is the exported one."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sweeps.evaluation.model import CurveParameter
from sweeps.record import Confirmation, Record
from sweeps.record.verdict import (
    BestValue,
    Comparison,
    CurvePoint,
    ParameterCurve,
    Value,
    Verdict,
    format_ratio,
    format_value,
    sort_values,
)
from sweeps.verdicts.estimate import SIGNIFICANCE
from sweeps.verdicts.naming import format_params, join_case_names, join_names

_MAX_NAMED_PARAMS = 2
_MAX_NAMED_DATASETS = 6
_MIN_VALUES_IN_RANGE = 5


class CurveWriter:
    """Writes the sentences of a verdict that has a `best_value`."""

    def __init__(
        self, verdict: Verdict, best: BestValue, record: Record, confirmation: Confirmation
    ) -> None:
        self._spec = record.manifest.spec
        assert self._spec.curve_parameter
        self._parameter: CurveParameter = self._spec.curve_parameter
        self._verdict, self._best, self._confirmation = verdict, best, confirmation
        self._label = self._spec.resolved_objective.label
        self._manifest, self._plural = record.manifest, record.task.case_plural
        self._has_held_out_rows = record.manifest.has_held_out_rows
        self._has_many_datasets = len(record.manifest.cases) > 1 and record.task.scores_each_case

    def describe_best_value(self) -> str:
        """Returns the best value, followed by those that tie with it and the others."""
        best, parameter = self._best, self._parameter
        stage = " in the selection" if best.better else ""
        value = format_value(best.value) + self._name_other_params()
        sentence = f"Best {parameter.symbol}{stage}: {value}."
        clauses = [
            f"{self._name_values(values)} {singular if len(values) == 1 else plural}"
            for values, singular, plural in [
                (
                    best.tied,
                    "is not significantly different from it",
                    "are not significantly different from it",
                ),
                (best.better, "is clearly better", "are clearly better"),
                (best.worse, "is clearly worse", "are clearly worse"),
                (best.not_tested, "was not tested against it", "were not tested against it"),
            ]
            if values
        ]
        if not clauses:
            return f"{sentence} Other values were not tested against it."
        sentence += f" {'; '.join(clauses)}{self._describe_method()}."
        return f"{sentence} {self._explain_contradiction()}" if best.better else sentence

    def describe_gain(self) -> Iterator[str]:
        """Yields how the best value compares with the model that lacks the studied part."""
        parameter = self._parameter
        if not self._verdict.study or parameter.off is None:
            return
        curve = self._verdict.study.overall
        outcomes = [p.versus_one_layer.outcome for p in curve.points if p.versus_one_layer]
        count = round(SIGNIFICANCE / (curve.significance or SIGNIFICANCE))
        correction = f", corrected for {count} comparisons" if count > 1 else ""
        if comparison := curve.best.versus_one_layer:
            ends = comparison.effect.ends
            details = {
                "not tested": "not tested",
                "no clear difference": f"{ends}{correction}: no clear difference",
            }.get(comparison.outcome, f"{ends}{correction}")
            yield (
                f"{self._name_value(curve.best.alpha)} has "
                f"{comparison.effect.estimate_text} times the {self._label} of "
                f"{parameter.off_name} ({details}).{self._describe_other_gain(curve)}"
            )
        elif not curve.beats_one_layer and "not tested" not in outcomes:
            yield f"No {parameter.symbol} clearly beats {parameter.off_name}{correction}."

    def _describe_other_gain(self, curve: ParameterCurve) -> str:
        """Returns a sentence on the largest clear gain, unless the best value's gain is clear."""
        gains = [
            (comparison.effect, point.alpha)
            for point in curve.points
            if (comparison := point.versus_one_layer) and comparison.outcome == "better"
        ]
        if not gains or _has_outcome(curve.best.versus_one_layer, "better"):
            return ""
        ratio, value = min(gains, key=lambda gain: gain[0].estimate)
        return (
            f" {self._name_value(value)} clearly beats {self._parameter.off_name}, with "
            f"{ratio.estimate_text} times its {self._label} ({ratio.ends})."
        )

    def describe_datasets(self) -> Iterator[str]:
        """Yields the datasets that have a clearly different best value, or that this one harms."""
        curves = self._list_dataset_curves()
        if different := [curve for curve in curves if self._has_different_best(curve)]:
            yield (
                f"The best {self._parameter.symbol} is {self._list_best_values(different)}, where "
                "it clearly beats the winner. `export --dataset` writes it."
            )
        harmed = {
            curve.dataset or "": comparison.effect
            for curve in curves
            if (comparison := self._get_winner_point(curve).versus_one_layer)
            and comparison.outcome == "worse"
        }
        if harmed:
            highest = format_ratio(max(ratio.estimate for ratio in harmed.values()))
            factor = highest if len(harmed) == 1 else f"up to {highest}"
            yield (
                f"{self._name_value(self._best.value)} is clearly harmful on "
                f"{join_case_names(list(harmed))}: it has {factor} times the {self._label} of "
                f"{self._parameter.off_name} there."
            )

    def list_notes(self) -> Iterator[str]:
        """Yields the other per-dataset exports, the winner's origin and the failed values."""
        parameter, curves = self._parameter, self._list_dataset_curves()
        if adjusted := self._confirmation.adjusted:
            yield (
                f"The winner is the config of trial {adjusted.number} with "
                f"{self._name_value(self._best.value)}, which won the selection among the curve's "
                "values."
            )
        if self._has_many_datasets and not self._confirmation.dataset_winners:
            yield (
                "`export --dataset` writes the trial with the best search score on that dataset, "
                f"which may have another {parameter.symbol} and is not confirmed."
            )
        if unconfirmed := [
            curve
            for curve in curves
            if self._get_winner_point(curve).versus_best and not self._has_different_best(curve)
        ]:
            yield (
                f"`export --dataset` writes the selection's choice, {parameter.symbol} = "
                f"{self._list_best_values(unconfirmed)}. It was not shown to beat the winner there."
            )
        for curve in curves[:_MAX_NAMED_DATASETS]:
            if better := [p.alpha for p in curve.points if _has_outcome(p.versus_best, "better")]:
                yield (
                    f"On {curve.dataset}, the measurement contradicts the selection: "
                    f"{self._name_values(better)} {'is' if len(better) == 1 else 'are'} clearly "
                    f"better than {self._name_value(curve.best.alpha)}."
                )
        helped = [curve.dataset or "" for curve in curves if curve.beats_one_layer]
        if parameter.off is not None and 0 < len(helped) < len(curves):
            names = join_case_names(helped)
            yield f"Some {parameter.symbol} clearly beats {parameter.off_name} on {names} only."
        for value, failure in self._verdict.study.failures.items() if self._verdict.study else ():
            yield f"{parameter.symbol} = {value} failed and is left out: {failure}."

    def _name_value(self, value: Value) -> str:
        return f"{self._parameter.symbol} = {format_value(value)}"

    def _name_values(self, values: Sequence[Value]) -> str:
        """Lists `values`. A long run with no other known value inside it becomes a range."""
        best = self._best
        known = {*best.tied, *best.better, *best.worse, *best.not_tested, *values}
        if values != best.tied:  # Only a range of tied values may enclose the best one.
            known.add(best.value)
        words = []
        for (is_listed, is_keyword), group in groupby(
            sort_values(known), lambda value: (value in values, isinstance(value, str))
        ):
            run = [format_value(value) for value in group]
            if is_listed:
                is_range = len(run) >= _MIN_VALUES_IN_RANGE and not is_keyword
                words += [f"{run[0]} to {run[-1]}"] if is_range else run
        return f"{self._parameter.symbol} = {join_names(words)}"

    def _name_other_params(self) -> str:
        params = self._manifest.omit_inactive(
            self._spec.model, self._confirmation.measured[0].params
        )
        names = [
            name
            for name in self._spec.main.dimensions
            if name in params and name != self._best.parameter
        ]
        if len(names) > _MAX_NAMED_PARAMS:
            return ", at the winner's other parameters"
        return f", at {format_params({name: params[name] for name in names})}" if names else ""

    def _describe_method(self) -> str:
        best, confirmation = self._best, self._confirmation
        if not (self._verdict.study or best.better or best.worse):
            return ""
        if self._verdict.study and self._verdict.study.overall.best.score.low is None:
            return ""
        entries = confirmation.levels if self._verdict.study else confirmation.measured
        details = ["95% paired intervals"]
        if self._spec.model_definition.is_seeded:
            details.append(f"{max(map(len, entries[0].keys))} seeds")
        winner_keys = confirmation.measured[0].keys
        if self._has_held_out_rows and all(entry.keys != winner_keys for entry in entries):
            details.append("on the search's rows")
        return f" ({', '.join(details)})"

    def _explain_contradiction(self) -> str:
        best = self._best
        candidates = [entry.params[best.parameter] for entry in self._confirmation.candidates]
        if candidates and not set(best.better).intersection(candidates):
            reason = "a value outside the spec's `search` or `limits` cannot win"
        else:
            reason = "choosing on the reported evaluations would bias their scores"
        return (
            f"The measurement thus contradicts the selection. The export keeps "
            f"{self._name_value(best.value)}, because {reason}."
        )

    def _list_dataset_curves(self) -> list[ParameterCurve]:
        parameter = self._verdict.study
        return parameter.datasets if parameter and self._has_many_datasets else []

    def _get_winner_point(self, curve: ParameterCurve) -> CurvePoint:
        assert self._verdict.study
        overall = self._verdict.study.overall
        return curve.points[overall.points.index(overall.best)]

    def _has_different_best(self, curve: ParameterCurve) -> bool:
        return _has_outcome(self._get_winner_point(curve).versus_best, "worse")

    def _list_best_values(self, curves: Sequence[ParameterCurve]) -> str:
        """Returns text such as `1 on sine and saw; 0.5 on logistic`."""
        datasets: dict[str, list[str]] = {}
        for curve in curves:
            value = format_value(curve.best.alpha)
            if curve.best_trial is not None:
                value += f" (trial {curve.best_trial}, with its own other parameters)"
            datasets.setdefault(value, []).append(curve.dataset or "")
        clauses = [
            f"{value} on {join_case_names(names, self._plural)}"
            for value, names in datasets.items()
        ]
        if len(clauses) > _MAX_NAMED_DATASETS:
            remaining_count = sum(map(len, list(datasets.values())[_MAX_NAMED_DATASETS:]))
            clauses[_MAX_NAMED_DATASETS:] = [
                f"other values on {remaining_count:,} more {self._plural}"
            ]
        return "; ".join(clauses)


def _has_outcome(comparison: Comparison | None, outcome: str) -> bool:
    return comparison is not None and comparison.outcome == outcome
