"""A sweep's winner, overall and for one dataset, or the reason why it has none."""

import collections
from collections.abc import Sequence

from sweeps.errors import SweepError
from sweeps.record.contents import Confirmation, Trial
from sweeps.record.reader import Record


def require_winner(record: Record) -> list[Trial]:
    """Returns the trials that can win, best first, or raises a SweepError with the reason."""
    if (outcome := record.outcome) and outcome.check_failure:
        raise SweepError(f"{record.directory.name!r} has no winner: {outcome.check_failure}")
    name, verdict = record.directory.name, record.verdict
    if verdict and verdict.winner.failure:
        raise SweepError(
            f"the best config of {name!r} failed when measured: {verdict.winner.failure}"
        )
    ranking = record.get_ranking()
    is_finished = record.state == "finished"
    if ranking and (verdict or not is_finished):
        return ranking
    if ranking:
        raise SweepError(
            f"{name!r} has no winner: every complete trial failed, or grew past a limit, on "
            "fresh seeds"
        )
    reasons = collections.Counter(trial.failure for trial in record.list_trials() if trial.failure)
    if not reasons:
        raise SweepError(f"{name!r} has no complete trial yet")
    [(reason, _)] = reasons.most_common(1)
    raise SweepError(f"every trial of {name!r} failed; the commonest reason is {reason}")


def rank_on_dataset(
    record: Record, confirmation: Confirmation | None, ranking: Sequence[Trial], index: int
) -> list[Trial]:
    """Returns the trials of `ranking` that were scored on the dataset at `index`, best first there.

    The selection's choice for the dataset comes first, if there is one. The others follow by their
    search scores on it. On a dataset without a ratio, the overall ranking holds.
    """
    ranking = [trial for trial in ranking if trial.keys[index]]
    if ranking and record.has_score(ranking[0].keys[index]):
        ranking.sort(key=lambda trial: record.compute_loss([trial.keys[index]]))
    if confirmation and index in confirmation.dataset_winners:
        ranking.insert(0, confirmation.dataset_winners[index].trial)
    return ranking


def list_adjusted_params(record: Record, trial: Trial) -> list[str]:
    """Returns the parameters in which a ranked config differs from the trial of its number."""
    recorded = record.list_trials(start=trial.number)[0]
    return [name for name, value in trial.params.items() if recorded.params[name] != value]
