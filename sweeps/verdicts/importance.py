"""Which of a search's parameters clearly mattered."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import stats

from sweeps.record import Trial

_MIN_TRIALS, _TRIALS_PER_PARAMETER = 20, 2
_N_BINS = 4
_SIGNIFICANCE = 0.01


def count_needed_trials(n_parameters: int) -> int:
    """Returns how many scored trials it takes to say anything."""
    return max(_MIN_TRIALS, _TRIALS_PER_PARAMETER * n_parameters)


def find_importances(trials: Sequence[Trial], names: Sequence[str]) -> dict[str, float]:
    """Returns each parameter's share of the variance of the trials' ranks, the clearest first.

    They enter one by one, while an F-test finds that one explains more than those before it. So
    none gets credit for going along with another, as a sampler makes it do. Ranks are by the first
    score of each trial, which the pruned have too.
    """
    ranks = stats.rankdata([trial.rung_scores[0] for trial in trials])
    left = {
        name: _encode_values(
            [trial.params.get(name) for trial in trials], [name in trial.params for trial in trials]
        )
        for name in names
    }
    design, shares = np.ones((len(trials), 1)), {}
    total, _ = unexplained, n_used = _fit_ranks(design, ranks)
    while left and unexplained > 1e-9 * total:
        tests = {}
        for name, columns in left.items():
            rest, n_terms = _fit_ranks(np.hstack([design, columns]), ranks)
            n_added, n_free = n_terms - n_used, len(trials) - n_terms
            if n_added and n_free:
                ratio = (unexplained - rest) / n_added / (max(rest, 1e-12) / n_free)
                tests[name] = stats.f.sf(ratio, n_added, n_free), rest, n_terms
        if not tests or tests[name := min(tests, key=tests.__getitem__)][0] > _SIGNIFICANCE / len(
            names
        ):
            break
        _, rest, n_used = tests[name]
        shares[name], unexplained = (unexplained - rest) / total, rest
        design = np.hstack([design, left.pop(name)])
    return shares


def _encode_values(values: Sequence[object], is_active: Sequence[bool]) -> np.ndarray:
    """Returns a centred column for each category or quartile, which is 0 where it is inactive.

    Being active thus explains nothing, and that effect goes to the parameter's parent.
    """
    active = list(itertools.compress(values, is_active))
    labels = np.array([str(value) for value in active])
    if len(set(labels)) > _N_BINS and all(isinstance(value, int | float) for value in active):
        labels = stats.rankdata(np.array(active), "min") * _N_BINS // (len(active) + 1)
    indicators = labels[:, None] == np.unique(labels)
    columns = np.zeros((len(values), indicators.shape[1]))
    columns[np.array(is_active)] = indicators - indicators.mean(axis=0)
    return columns


def _fit_ranks(design: np.ndarray, ranks: np.ndarray) -> tuple[float, int]:
    weights, _, n_terms, _ = np.linalg.lstsq(design, ranks)
    return float(((design @ weights - ranks) ** 2).sum()), int(n_terms)
