"""Analyzes a parameter's curve around the exported value, overall and on each dataset."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, get_args

from sweeps.errors import UserError
from sweeps.evaluation.model import CurveParameter
from sweeps.record import Confirmation, Entry, Record
from sweeps.record.verdict import (
    BestValue,
    CurveVerdict,
    Finding,
    ModelVerdict,
    ParameterCurve,
    Value,
    ValueRange,
    format_value,
    sort_values,
)
from sweeps.record.winner import rank_on_dataset
from sweeps.spec import Range
from sweeps.verdicts.analysis import Analysis, average_scores
from sweeps.verdicts.curve_points import Level, compare_levels
from sweeps.verdicts.estimate import SIGNIFICANCE, Estimate
from sweeps.verdicts.naming import is_rival


@dataclasses.dataclass(frozen=True)
class CurveAnalysis:
    """A curve's verdict, with the entries that it is based on.

    Attributes:
        entries: The levels that did not fail, by `identify_config`, in the order of the points.
        dataset_curves: The curves of `verdict.datasets`, by dataset index.
    """

    verdict: CurveVerdict
    entries: dict[str, Entry]
    dataset_curves: dict[int, ParameterCurve]


def analyze_curve(analysis: Analysis, confirmation: Confirmation) -> CurveAnalysis | None:
    """Returns None unless the winner, the reference and two values in all have a score."""
    record = analysis.record
    spec, winner = record.manifest.spec, confirmation.measured[0]
    if not (parameter := spec.curve_parameter):
        return None
    failures, entries = {}, {}
    for entry in confirmation.levels:
        if failure := record.find_failure(entry.keys):
            failures[format_value(entry.params[parameter.name])] = failure
        elif analysis.get_scores(entry):
            # Formats 1 and 2 stored equal models as several levels. The winner's value is kept.
            key = record.manifest.identify_config(entry.model, entry.params)
            if key not in entries or entry.params == winner.params:
                entries[key] = entry
    winner_key = record.manifest.identify_config(winner.model, winner.params)
    values = [entry.params[parameter.name] for entry in entries.values()]
    if len(entries) < 2 or winner_key not in entries or parameter.off not in [None, *values]:
        return None
    reference = (
        list(entries).index(winner_key) if parameter.off is None else values.index(parameter.off)
    )
    scores = {key: analysis.get_scores(entry) for key, entry in entries.items()}
    ranking = confirmation.rank_trials(record.list_ranked_trials())

    def analyze_dataset(index: int) -> ParameterCurve:
        levels = {key: _build_level(parameter, entries[key], scores[key][index]) for key in entries}
        best, best_trial = levels[winner_key], None
        if chosen := confirmation.dataset_winners.get(index):
            key = record.manifest.identify_config(spec.model, chosen.measured.params)
            if key in levels:
                best = levels[key]
            else:
                score = analysis.get_scores(chosen.measured)[index]
                best = _build_level(parameter, chosen.measured, score)
                best_trial = chosen.trial.number
        elif len(record.manifest.cases) > 1 and record.task.scores_each_case:
            # A sweep of format 1 or 2 exports the dataset's best trial.
            for trial in rank_on_dataset(record, confirmation, ranking, index)[:1]:
                key = record.manifest.identify_config(
                    spec.model, spec.build_config(spec.main, trial.params)
                )
                best = levels.get(key, best)
        curve = compare_levels(
            list(levels.values()),
            record.manifest.cases[index].name if record.task.scores_each_case else "All files",
            reference,
            best=best,
            significance=SIGNIFICANCE / len(scores[winner_key]),
        )
        return curve.model_copy(update={"best_trial": best_trial})

    levels = {
        key: _build_level(parameter, entries[key], average_scores(scores[key])) for key in entries
    }
    dataset_curves = {index: analyze_dataset(index) for index in scores[winner_key]}
    verdict = CurveVerdict(
        overall=compare_levels(list(levels.values()), None, reference, best=levels[winner_key]),
        datasets=list(dataset_curves.values()),
        failures=failures,
    )
    return CurveAnalysis(verdict, entries, dataset_curves)


def _build_level(parameter: CurveParameter, entry: Entry, score: Estimate) -> Level:
    value = entry.params[parameter.name]
    if isinstance(value, str):
        return Level(value, None, score)
    low, high = parameter.get_equivalent_range(entry.params)
    span = ValueRange(
        low=low, high=high, includes_one_layer=low == parameter.off, symbol=parameter.symbol
    )
    return Level(value, span, score)


def summarize_best_value(
    record: Record,
    confirmation: Confirmation,
    models: Sequence[ModelVerdict],
    curve: CurveAnalysis | None,
) -> BestValue | None:
    """Classifies the other values of the curve's parameter by their outcomes against the winner.

    Without a curve, the outcomes are those of a small grid's measured cells.
    """
    spec, winner = record.manifest.spec, confirmation.measured[0]
    if not (parameter := spec.curve_parameter) or models[0].failure:
        return None
    if parameter.name not in confirmation.rank_trials(record.list_ranked_trials())[0].params:
        return None
    name, outcomes = parameter.name, dict[str, Finding]()
    if curve:
        for key, point in zip(curve.entries, curve.verdict.overall.points, strict=True):
            if point.versus_best:
                outcomes[key] = point.versus_best.outcome
    else:
        for entry, model in zip(confirmation.measured, models, strict=True):
            if model.versus_winner and not is_rival(record, entry.name):
                key = record.manifest.identify_config(entry.model, entry.params)
                outcomes[key] = model.versus_winner.outcome
    outcomes[record.manifest.identify_config(winner.model, winner.params)] = "no clear difference"

    groups: dict[Finding, list[Value]] = {outcome: [] for outcome in get_args(Finding)}
    for value in _list_values(record, confirmation, parameter):
        with contextlib.suppress(UserError):  # The value may be illegal with the other parameters.
            params: dict[str, Any] = spec.model_definition.complete_params(
                winner.params | {name: value}
            )
            key = record.manifest.identify_config(spec.model, params)
            if value != winner.params[name]:
                groups[outcomes.get(key, "not tested")].append(params[name])
    return BestValue(
        parameter=name,
        value=winner.params[name],
        tied=sort_values([*groups["no clear difference"], *groups["depends on the series"]]),
        better=groups["better"],
        worse=groups["worse"],
        not_tested=groups["not tested"],
    )


def _list_values(
    record: Record, confirmation: Confirmation, parameter: CurveParameter
) -> list[Value]:
    """Returns the values on the curve, and those that the spec lists or a grid contains."""
    spec, name = record.manifest.spec, parameter.name
    values = [entry.params[name] for entry in confirmation.levels]
    if not isinstance(dimension := spec.main.dimensions[name], Range):
        values += dimension
    elif spec.sampler == "grid":
        values += [trial.proposal[name] for trial in record.list_trials()]
    return sort_values(set(values))
