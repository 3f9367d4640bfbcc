"""The verdict's sentences that are particular to forecasts."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import cla
from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.formatting import format_count
from sweeps.models import BASELINES, REFERENCE
from sweeps.record import Confirmation, Entry
from sweeps.record.verdict import format_number
from sweeps.spec.parsing import WINNER
from sweeps.tasks.forecasting.ranking import list_floored_datasets
from sweeps.tasks.forecasting.task import FIRST_FORMAT_EXCLUDING_CONSTANTS
from sweeps.tasks.series.analysis import Ablation, SeriesAnalysis
from sweeps.tasks.series.record import SeriesModelVerdict, SeriesRecord, SeriesVerdict
from sweeps.tasks.series.rivals import describe_omitted_rivals
from sweeps.tasks.series.spec import SeriesSpec
from sweeps.tasks.series.unused_options import describe_late_start
from sweeps.verdicts.analysis import Remarks
from sweeps.verdicts.naming import is_rival, join_case_names, join_names

# From this share of fallbacks on, a score says much about the last value and less about the model.
_NOTABLE_FALLBACK_SHARE = 0.1
_NOTABLE_BIAS = 0.05


def write_remarks(
    analysis: SeriesAnalysis, verdict: SeriesVerdict, confirmation: Confirmation, name: str
) -> Remarks:
    """Returns the remarks on a winner that sentences call `name`."""
    record, winner = analysis.record, confirmation.measured[0]
    spec, ablations, on_parts, on_rivals = record.manifest.spec, {}, [], []
    if spec.model == "cla":
        params = cla.Params.model_validate(winner.params)
        no_memory = "The winner has no temporal memory: it forecasts from columns alone."
        replacement = None if params.temporal_memory else no_memory
        ablations["columns_only"] = Ablation("Temporal memory", "columns alone have", replacement)
        if params.has_linear_part:
            ablations["linear"] = Ablation("Adding the CLA's cells", "its linear part alone has")
        if params.has_linear_part and spec.has_only_files:
            on_parts.append(
                "The winner is not the papers' CLA: its cells only correct a linear forecast."
            )
    ablation_sentences = analysis.describe_ablations(verdict, ablations)
    if _list_baselines_run(spec) == [REFERENCE]:
        on_rivals.append(f"No naive baseline but {REFERENCE} was run; `compare` can add others.")
    rivals = [entry for entry in confirmation.measured if is_rival(record, entry.name)]
    return Remarks(
        score=_describe_score(verdict, name, record),
        warnings=list(_describe_unranked_search(record, confirmation)),
        on_curve=_describe_late_starts([winner, *confirmation.levels], record)[:1],
        on_rivals=on_rivals,
        on_score=[
            *_describe_datasets_without_ratio(verdict.winner, record, confirmation),
            *_describe_bias(verdict.winner, spec),
        ],
        on_parts=[*on_parts, *ablation_sentences.values()],
        ablations=ablation_sentences,
        notes=[
            *_describe_late_starts(rivals, record),
            *_describe_omitted_baselines(spec),
            *describe_omitted_rivals(spec, max(case.n_rows for case in record.manifest.cases)),
            *_list_caveats(verdict.winner),
        ],
    )


def _describe_late_starts(entries: Sequence[Entry], record: SeriesRecord) -> list[str]:
    """Returns a sentence for each entry whose studied parameter is inactive on scored rows."""
    spec, datasets, sentences = record.manifest.spec, record.manifest.cases, []
    for entry in entries:
        if entry.name == WINNER:
            name = "The winner"
        elif is_rival(record, entry.name):
            name = f"The rival {entry.name}"
        else:
            name = "The curve's config"
        if sentence := describe_late_start(spec, name, entry.model, entry.params, datasets):
            sentences.append(sentence)
    return sentences


def _list_baselines_run(spec: SeriesSpec) -> list[str]:
    models = {spec.model, *(rival.model for rival in spec.compare)}
    return [name for name in BASELINES if name in models]


def _describe_omitted_baselines(spec: SeriesSpec) -> Iterator[str]:
    included = _list_baselines_run(spec)
    omitted = [name for name in BASELINES if name not in included]
    if omitted and len(included) > 1:
        yield f"These naive baselines were not run: {join_names(omitted)}. `compare` can add them."


def _list_unsearched_datasets(record: SeriesRecord, confirmation: Confirmation) -> list[str]:
    """Returns the datasets that the search ran, but that have no ratio on its rows."""
    datasets = zip(record.manifest.cases, confirmation.finalists[0].keys, strict=True)
    return [dataset.name for dataset, keys in datasets if keys and not record.has_score(keys)]


def _is_search_unranked(record: SeriesRecord, confirmation: Confirmation) -> bool:
    dataset_count = sum(map(bool, confirmation.finalists[0].keys))
    return (
        record.manifest.first_format >= FIRST_FORMAT_EXCLUDING_CONSTANTS
        and len(_list_unsearched_datasets(record, confirmation)) == dataset_count
    )


def _describe_unranked_search(record: SeriesRecord, confirmation: Confirmation) -> Iterator[str]:
    if record.manifest.spec.search and _is_search_unranked(record, confirmation):
        yield (
            "The search could not rank its trials: repeating the last value is exact on all the "
            "rows that it scores. Every trial has the score 1, and the winner is not tuned."
        )


def _describe_datasets_without_ratio(
    winner: SeriesModelVerdict, record: SeriesRecord, confirmation: Confirmation
) -> Iterator[str]:
    unmeasured = [dataset.dataset for dataset in winner.datasets if not dataset.score]
    unsearched = _list_unsearched_datasets(record, confirmation)
    parts = []
    if unmeasured and winner.score:
        parts.append(
            f"No ratio exists for {join_case_names(unmeasured)}, where repeating the last value is "
            "exact on the measured rows; the scores cover the other series."
        )
    if unsearched and record.manifest.spec.search and not _is_search_unranked(record, confirmation):
        names = f"{join_case_names(unsearched)}, where the last value is exact on the search's rows"
        if record.manifest.first_format >= FIRST_FORMAT_EXCLUDING_CONSTANTS:
            parts.append(f"The search ignored {names}.")
        else:
            parts.append(
                f"The search counted {names}, because version 0.2 or earlier began this sweep. "
                "That may have decided the winner: run it again under a new --name."
            )
    if parts:
        yield " ".join(parts)


def _describe_score(verdict: SeriesVerdict, name: str, record: SeriesRecord) -> str:
    spec, score, coverage = record.manifest.spec, verdict.winner.score, verdict.winner.coverage
    if not score:
        return _explain_missing_score(verdict.winner, name)
    basis = []
    if spec.model_definition.is_seeded:
        basis.append(format_count(verdict.n_seeds, "fresh seed"))
    if record.manifest.has_held_out_rows:
        basis.append("held-out rows")
    interval = f"95% interval {score.ends}"
    if score.low is None:
        interval = "not tested: too few seeds or rows for an interval"
    sentence = (
        f"{f'On {join_names(basis)}, the' if basis else 'The'} {name} has {score.estimate_text} "
        f"times the {spec.resolved_objective.label} of repeating the last value ({interval})"
    )
    if coverage:
        levels = join_names(f"{n}%" for n in coverage)
        shares = join_names(f"{x:.0%}" for x in coverage.values())
        sentence += f", and the coverage of its {levels} prediction intervals is {shares}"
    return f"{sentence}."


def _explain_missing_score(winner: SeriesModelVerdict, name: str) -> str:
    names = join_case_names([dataset.dataset for dataset in winner.datasets])
    largest_error = format_number(max(dataset.mae for dataset in winner.datasets))
    bound = "" if len(winner.datasets) == 1 else "at most "
    return (
        f"The {name} has no score and was not tested against its rivals: repeating the last value "
        f"is exact on the measured rows of {names}, so no ratio exists. The winner's mean absolute "
        f"error there is {bound}{largest_error}."
    )


def _describe_bias(winner: SeriesModelVerdict, spec: SeriesSpec) -> Iterator[str]:
    biases = [
        dataset.bias * dataset.wape / dataset.mae
        for dataset in winner.datasets
        if dataset.bias and dataset.wape
    ]
    if biases and spec.has_only_files and abs(bias := fmean(biases)) >= _NOTABLE_BIAS:
        remedy = "; `objective: rmse` aims at unbiased totals" if spec.objective == "mae" else ""
        gap = f"{abs(bias):.0%} {'more' if bias > 0 else 'less'}"
        yield f"The winner is biased: its forecasts sum to {gap} than the truth{remedy}."


def _list_caveats(winner: SeriesModelVerdict) -> Iterator[str]:
    if (winner.fallback_share or 0) >= _NOTABLE_FALLBACK_SHARE:
        yield f"{winner.fallback_share:.0%} of the winner's forecasts have nothing to go on."
    if floored := list_floored_datasets(winner):
        yield (
            f"On {join_case_names(floored)} the winner's score is at the floor of {SCORE_FLOOR:g}, "
            "below which models are not told apart."
        )
