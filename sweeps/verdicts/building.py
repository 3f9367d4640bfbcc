"""Builds a sweep's verdict from its confirmation."""

from collections.abc import Hashable, Mapping
from typing import Any

from sweeps.record import Confirmation, Entry, Record
from sweeps.record.verdict import VERDICT_VERSION, CaseVerdict, Comparison, ModelVerdict, Verdict
from sweeps.verdicts.analysis import Analysis, average_scores, create_analysis
from sweeps.verdicts.curves import CurveAnalysis, analyze_curve, summarize_best_value
from sweeps.verdicts.estimate import SIGNIFICANCE
from sweeps.verdicts.sentences import write_sentences


def build_verdict(
    record: Record, confirmation: Confirmation, stored: Verdict | None = None
) -> Verdict:
    """Returns what the confirmation's evaluations show. It draws no random numbers.

    Args:
        record: The sweep.
        confirmation: Its evaluations after the search.
        stored: A verdict of format 1 or 2. Its scores are kept, since exports quote them. Its
            comparisons and sentences are replaced, since they may name another value than the
            export has, or report an untested difference as "no clear difference".
    """
    spec, analysis = record.manifest.spec, create_analysis(record)
    curve = analyze_curve(analysis, confirmation)
    models: list[Any] = []
    first_names: dict[Hashable, str] = {}
    for entry in confirmation.measured:
        fields: dict[str, Any] = {"name": entry.name, "model": entry.model}
        if failure := record.find_failure(entry.keys):
            models.append(fields | {"failure": failure})
            continue
        winner = models[0] if models and getattr(models[0], "score", None) else None
        comparisons = (
            _compare_with_winner(analysis, curve, entry, confirmation.measured[0]) if winner else {}
        )
        scores = analysis.get_scores(entry)
        first_name = first_names.setdefault(analysis.identify_results(entry), entry.name)
        fields["same_as"] = None if first_name == entry.name else first_name
        fields["score"] = average_scores(scores).compute_interval() if scores else None
        fields["versus_winner"] = comparisons.get(None)
        cases = [
            CaseVerdict(
                dataset=case.name,
                score=scores[index].compute_interval() if index in scores else None,
                versus_winner=comparisons.get(index),
            )
            for index, case in enumerate(record.manifest.cases)
        ]
        models.append(analysis.summarize_model(entry, fields, cases, winner))
    is_own = spec.curve_parameter == spec.model_definition.curve_parameter
    verdict = record.task.verdict_class(
        version=VERDICT_VERSION,
        n_seeds=max(map(len, confirmation.measured[0].keys)),
        models=models,
        alpha=curve.verdict if curve and is_own else None,
        curve=curve.verdict if curve and not is_own else None,
        sentences=[],
    )
    best_value = summarize_best_value(record, confirmation, verdict.models, curve)
    models = (
        list(map(_keep_scores, verdict.models, stored.models, strict=True))
        if stored
        else verdict.models
    )
    verdict = verdict.model_copy(update={"best_value": best_value, "models": models})
    sentences, notes = write_sentences(verdict, analysis, confirmation)
    return verdict.model_copy(update={"sentences": sentences, "notes": notes})


def _compare_with_winner(
    analysis: Analysis, curve: CurveAnalysis | None, entry: Entry, winner: Entry
) -> dict[int | None, Comparison]:
    """Compares `entry` with the winner on each case, and under the key None on all of them.

    Two models on the curve have one comparison, the curve's, if that is on the measured rows.
    """
    manifest = analysis.record.manifest
    significances: Mapping[int | None, float | None] = {}
    if curve:
        key, winner_key = (manifest.identify_config(e.model, e.params) for e in (entry, winner))
        level = curve.entries.get(key)
        if level and (level.keys == entry.keys or not manifest.has_held_out_rows):
            entry, winner = level, curve.entries[winner_key]
            curves = [(None, curve.verdict.overall), *curve.dataset_curves.items()]
            significances = {index: case_curve.significance for index, case_curve in curves}
    scores, winner_scores = analysis.get_scores(entry), analysis.get_scores(winner)
    pairs = {None: (average_scores(scores), average_scores(winner_scores))} | {
        index: (scores[index], winner_scores[index]) for index in scores
    }
    return {
        index: estimate.compare_with(reference, significances.get(index) or SIGNIFICANCE)
        for index, (estimate, reference) in pairs.items()
    }


def _keep_scores(model: ModelVerdict, stored: ModelVerdict) -> ModelVerdict:
    """Returns `model` with the stored scores, except where a case turns out to have none."""
    if not (model.score and stored.score):
        return model
    cases = [
        case.model_copy(update={"score": stored_case.score}) if case.score else case
        for case, stored_case in zip(model.datasets, stored.datasets, strict=True)
    ]
    score = stored.score if all(case.score for case in cases) else model.score
    return model.model_copy(update={"score": score, "datasets": cases})
