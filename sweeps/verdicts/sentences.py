"""The verdict's sentences. Nothing is called better unless its interval says so."""

from collections.abc import Iterator, Sequence

from scipy import special

from sweeps.record import Confirmation, Record
from sweeps.record.verdict import Comparison, ModelVerdict, Verdict
from sweeps.verdicts.analysis import Analysis
from sweeps.verdicts.curve_sentences import CurveWriter
from sweeps.verdicts.estimate import SIGNIFICANCE
from sweeps.verdicts.naming import (
    format_winner_name,
    is_rival,
    join_case_names,
    join_names,
    list_outcomes,
)

_MAX_SENTENCES = 5
_VERBS = {
    "worse": "clearly beats",
    "no clear difference": "shows no clear difference from",
    "better": "clearly loses to",
    "not tested": "was not tested against",
    "depends on the series": "wins on some series and loses on others against",
}


def write_sentences(
    verdict: Verdict, analysis: Analysis, confirmation: Confirmation
) -> tuple[list[str], list[str]]:
    """Returns the most important sentences, and the remaining ones as notes."""
    record, winner = analysis.record, verdict.winner
    failures = [
        f"{m.name} failed and is not ranked: {m.failure}." for m in verdict.models[1:] if m.failure
    ]
    if winner.failure:
        return [f"The search's winner failed when it was confirmed: {winner.failure}."], failures
    spec, name = record.manifest.spec, format_winner_name(record, confirmation.measured[0])
    remarks = analysis.write_remarks(verdict, confirmation, name)
    others = [
        model
        for model in analysis.rank_models(verdict.models)
        if winner.name not in (model.name, model.same_as) and model.name not in remarks.ablations
    ]
    rivals = [model for model in others if is_rival(record, model.name)]
    rivals = [model for model in rivals if model.same_as not in {rival.name for rival in rivals}]
    cell_names = _list_other_cells(verdict, record, confirmation)
    cells = [model for model in others if model.name in cell_names and not model.same_as]

    leading_curve: list[str] = []
    trailing_curve: list[str] = []
    case_curves, curve_notes = [], []
    if best := verdict.best_value:
        writer = CurveWriter(verdict, best, record, confirmation)
        curve = [writer.describe_best_value(), *writer.describe_gain()]
        is_asked = len(spec.main.dimensions) == 1 or spec.sampler == "grid" or spec.confirm.curve
        leading_curve, trailing_curve = (curve, []) if is_asked or best.better else ([], curve)
        case_curves, curve_notes = list(writer.describe_datasets()), list(writer.list_notes())
    cell_subject = f"Among the grid's {'other ' if best else ''}cells, the {name}"
    on_rivals = " ".join([*_describe_rivals(rivals, name, analysis), *remarks.on_rivals])
    sentences = [
        *remarks.warnings,
        *leading_curve,
        *remarks.on_curve,
        *([_describe_outcomes(cells, cell_subject)] if cells else []),
        *([on_rivals] if on_rivals and winner.score else []),
        remarks.score,
        *(case_curves if leading_curve else []),
        *remarks.on_score,
        *_describe_exceptions([*cells[:1], *rivals[:1]], record),
        *remarks.on_parts,
        *trailing_curve,
        *([] if leading_curve else case_curves),
    ]
    notes = sentences[_MAX_SENTENCES:]
    if rivals[1:]:
        notes.append(_describe_outcomes(rivals[1:], "Of the other rivals, the winner"))
    notes += _describe_exceptions([] if record.manifest.has_many_cases else rivals[1:], record)
    notes += curve_notes
    if duplicates := verdict.list_duplicates(winner):
        notes.append(
            f"{join_names(['The winner', *duplicates])} are one model here, with identical results."
        )
    return sentences[:_MAX_SENTENCES], [*notes, *remarks.notes, *failures]


def _describe_rivals(
    rivals: Sequence[ModelVerdict], name: str, analysis: Analysis
) -> Iterator[str]:
    """Yields the result against the strongest rival, and any other loss to a baseline."""
    if not rivals:
        return
    spec, strongest = analysis.record.manifest.spec, rivals[0]
    winning_baselines = [
        rival.name
        for rival in rivals
        if spec.get_model_definition(rival.model).is_baseline
        and _get_comparison(rival).outcome == "better"
    ]
    comparison = _get_comparison(strongest)
    subject = "A baseline wins: the" if strongest.name in winning_baselines else "The"
    rival_name = f"its strongest rival, {strongest.name}" if rivals[1:] else strongest.name
    sentence = f"{subject} {name} {_VERBS[comparison.outcome]} {rival_name}"
    if comparison.outcome != "depends on the series":
        sentence += f", {analysis.describe_effect(comparison)}"
    yield f"{sentence}."
    if winning_baselines and strongest.name not in winning_baselines:
        yield f"A baseline wins: the winner clearly loses to {join_names(winning_baselines)}."


def _list_other_cells(verdict: Verdict, record: Record, confirmation: Confirmation) -> set[str]:
    """Returns the names of the measured grid cells that `verdict.best_value` does not cover."""
    winner, *entries = confirmation.measured
    cells = [entry for entry in entries if not is_rival(record, entry.name)]
    if best := verdict.best_value:
        names = record.manifest.spec.main.dimensions.keys() - {best.parameter}
        cells = [
            cell for cell in cells if any(cell.params.get(n) != winner.params.get(n) for n in names)
        ]
    return {cell.name for cell in cells}


def _describe_outcomes(models: Sequence[ModelVerdict], subject: str) -> str:
    clauses = [
        f"{verb} {join_names(names)}"
        for outcome, verb in _VERBS.items()
        if (names := [model.name for model in models if _get_comparison(model).outcome == outcome])
    ]
    return f"{subject} {'; it '.join(clauses)}."


def _describe_exceptions(models: Sequence[ModelVerdict], record: Record) -> Iterator[str]:
    """Yields on which cases a model wins, if the mean over cases hides that."""
    for model in models:
        won, lost = list_outcomes(model, "worse"), list_outcomes(model, "better")
        if (lost and _get_comparison(model).outcome != "better") or (
            won and _get_comparison(model).outcome != "worse"
        ):
            clauses = [
                f"{verb} on {join_case_names(names, record.task.case_plural)}"
                for verb, names in [("wins", won), ("loses", lost)]
                if names
            ]
            sentence = f"Against {model.name}, the winner clearly {', and clearly '.join(clauses)}."
            # The series that oppose the overall outcome are the reason for this sentence.
            opposing = {"worse": [lost], "better": [won]}.get(
                _get_comparison(model).outcome, [won, lost]
            )
            count = sum(dataset.score is not None for dataset in model.datasets)
            if record.manifest.has_many_cases and not any(
                _exceeds_chance(len(names), count) for names in opposing
            ):
                sentence += f" Among {count:,} series, chance can explain so few exceptions."
            yield sentence


def _exceeds_chance(count: int, dataset_count: int) -> bool:
    """Returns whether equal models would seldom differ in one direction on `count` datasets."""
    error_rate = SIGNIFICANCE / 2
    return bool(special.bdtrc(count - 1, dataset_count, error_rate) < error_rate)


def _get_comparison(model: ModelVerdict) -> Comparison:
    assert model.versus_winner
    return model.versus_winner
