"""The paired comparison of two configs, or of two sweeps' winners."""

from sweeps.errors import UserError
from sweeps.record import Entry, Record
from sweeps.record.verdict import Comparison
from sweeps.verdicts.analysis import Analysis, average_scores, create_analysis
from sweeps.verdicts.estimate import SIGNIFICANCE, Estimate


def compare(
    record: Record,
    entry: Entry,
    reference: Entry,
    *,
    curve: str = "score",
    dataset: int | None = None,
    after_step: int = 0,
    across_rows: bool = True,
    n_comparisons: int = 1,
) -> Comparison:
    """Compares two configs that were evaluated on the same seeds and rows.

    Args:
        record: The sweep that holds the evaluations.
        entry: The ratio's numerator.
        reference: Its denominator.
        curve: "score", or a curve whose total over the run is compared: "error" for e(t), or a
            transition count. One is added to a count's total, which may be 0.
        dataset: A dataset's index; by default the mean over all.
        after_step: Leave out a curve's windows that end at or before this step.
        across_rows: Whether the interval covers other stretches of the series as well as other
            seeds. Turn it off for a claim about exactly this run of steps, learning included.
        n_comparisons: Widen the interval so that this many hold together at 95%.

    Returns:
        The ratio, or for a function the difference. A lower curve counts as "better". It is
        "not tested" if there are too few seeds or rows for an interval.

    Raises:
        ValueError: An evaluation failed, or the curve or the score does not exist.
    """
    analysis = create_analysis(record)
    if dataset is not None and not record.task.scores_each_case:
        raise ValueError(f"dataset is {dataset}, but this task scores only all datasets together")

    def estimate_config(config: Entry) -> Estimate:
        if failure := record.find_failure(config.keys):
            raise ValueError(f"{config.name} cannot be compared, as it failed: {failure}")
        if dataset is not None:
            selected = range(len(config.keys))[dataset]
            keys = [seeds if index == selected else [] for index, seeds in enumerate(config.keys)]
            config = config.model_copy(update={"keys": keys})
        if curve != "score":
            scores = analysis.estimate_curve_totals(config, curve, after_step)
        elif not (scores := analysis.get_scores(config)):
            raise ValueError(
                f"{config.name} has no score for dataset={dataset}: it was not evaluated there, "
                f"or {analysis.objective.reference} has no error"
            )
        mean = average_scores(scores)
        return mean if across_rows else analysis.fix_rows(mean)

    significance = SIGNIFICANCE / n_comparisons
    return estimate_config(entry).compare_with(estimate_config(reference), significance)


def compare_winners(record: Record, reference: Record) -> Comparison:
    """Compares two sweeps' winners on their common seeds and on the same data.

    Raises:
        UserError: One has no confirmed winner, or they differ in data, horizon or objective.
    """
    analyses = [create_analysis(record), create_analysis(reference)]
    first_scores, second_scores = map(_estimate_winner, analyses)
    names = f"{record.directory.name!r} and {reference.directory.name!r}"
    if first_scores.keys() != second_scores.keys():
        raise UserError(f"{names} were not run on the same data, split in the same way")
    if analyses[0].identify_problem() != analyses[1].identify_problem():
        raise UserError(f"{names} differ in their horizon or their objective")
    seed_count = min(sweep.manifest.spec.confirm.seeds for sweep in (record, reference))
    first, second = (
        average_scores(
            {n: scores[key].select_seeds(seed_count) for n, key in enumerate(first_scores)}
        )
        for scores in (first_scores, second_scores)
    )
    return first.compare_with(second)


def _estimate_winner(analysis: Analysis) -> dict[str, Estimate]:
    """Returns the winner's estimates, by the digests of the cases that each one covers."""
    record, confirmation = analysis.record, analysis.record.confirmation
    if not confirmation or record.find_failure((winner := confirmation.measured[0]).keys):
        raise UserError(f"{record.directory.name!r} has no confirmed winner")
    if not (scores := analysis.get_scores(winner)):
        raise UserError(
            f"{record.directory.name!r} has no score: {analysis.objective.reference} has no error"
        )
    digests = [case.digest for case in record.manifest.cases]
    if not record.task.scores_each_case:
        digests = [" ".join(sorted(digests))]
    return {digests[index]: estimate for index, estimate in scores.items()}
