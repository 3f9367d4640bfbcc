"""The default sampler's model: Optuna's TPE draws candidates, and a Gaussian process ranks them.

Both use only the order of the finished trials, so the losses may have any scale, and pruned and
failed trials count as worse than complete ones.
"""

import functools
import math
import operator
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
import threadpoolctl
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState
from scipy import special

from sweeps.search.gaussian_process import GaussianProcess, Kernel, fit_kernel
from sweeps.search.protocols import Observation

_MAX_SAMPLE_SIZE, _BEST_COUNT = 128, 48
"""A fit uses at most this many trials: the best ones, and the others at evenly spaced ranks."""
_MAX_PENDING_COUNT = 64
_MIN_CANDIDATE_COUNT = 100
_REFIT_FACTOR = 1.3
"""The kernel is fitted again whenever the number of finished trials has grown by this factor."""
_ONE_HOT_VALUE = 0.5

type _Params = Mapping[str, Any]
type _Columns = Mapping[str, np.ndarray]
"""By parameter, the values of several configs in Optuna's internal representation."""


class CandidateRanker:
    """Ranks candidates for one search. The cost of a call hardly grows with its trials."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self._distributions = {
            name: item for name, item in distributions.items() if not item.single()
        }
        self._kernels: dict[int, Kernel] = {}

    def rank_candidates(
        self, finished: Sequence[Observation], pending: Sequence[_Params], seed: int
    ) -> list[dict[str, Any]]:
        """Returns configs near the best trials, in descending order of expected improvement."""
        sample, values = _select_sample(finished)
        candidate_count = _MIN_CANDIDATE_COUNT + len(pending) // 4
        candidates = self._draw_candidates(sample, candidate_count, seed)
        # On matrices this small, BLAS threads cost more than they save.
        with _get_thread_controller().limit(limits=1, user_api="blas"):
            kernel, points = self._get_kernel(finished), self._encode_params(sample)
            # Each pending trial is assumed to score as predicted, so that none is duplicated.
            points = np.vstack([points, self._encode_params(pending[-_MAX_PENDING_COUNT:])])
            means, _ = GaussianProcess(kernel, points[: len(sample)], values).predict_values(points)
            process = GaussianProcess(kernel, points, np.append(values, means[len(sample) :]))
            improvements = process.compute_expected_improvement(
                self._encode_columns(candidates), means.min()
            )
        order = np.argsort(-improvements.round(9), kind="stable")
        columns = [
            map(item.to_external_repr, candidates[name][order].tolist())
            for name, item in self._distributions.items()
        ]
        return [
            {**sample[0], **dict(zip(self._distributions, row, strict=True))}
            for row in zip(*columns, strict=True)
        ]

    def _draw_candidates(self, sample: Sequence[_Params], count: int, seed: int) -> _Columns:
        """Draws from TPE's density of the best tenth of `sample`."""
        trials = [
            FrozenTrial(
                number=rank,
                trial_id=rank,
                state=TrialState.COMPLETE,
                value=rank,
                datetime_start=None,
                datetime_complete=None,
                params=dict(params),
                distributions=self._distributions,
                user_attrs={},
                system_attrs={},
                intermediate_values={},
            )
            for rank, params in enumerate(sample)
        ]
        sampler = _CandidateSampler(
            seed=seed,
            n_startup_trials=0,
            n_ei_candidates=count,
            multivariate=True,
            constant_liar=False,
        )
        study = optuna.Study("candidates", _ListStorage(trials), sampler)
        sampler.sample_relative(study, trials[0], self._distributions)
        return sampler.candidates

    def _get_kernel(self, finished: Sequence[Observation]) -> Kernel:
        """Fits to a prefix whose length depends only on `len(finished)`, so a resume repeats it."""
        count = 1
        while (next_count := math.ceil(count * _REFIT_FACTOR)) <= len(finished):
            count = next_count
        if count not in self._kernels:
            sample, values = _select_sample(finished[:count])
            widths = [
                len(item.choices) if isinstance(item, CategoricalDistribution) else 1
                for item in self._distributions.values()
            ]
            groups = np.repeat(np.arange(len(widths)), widths)
            self._kernels[count] = fit_kernel(self._encode_params(sample), values, groups)
        return self._kernels[count]

    def _encode_params(self, configs: Sequence[_Params]) -> np.ndarray:
        return self._encode_columns(
            {
                name: np.array([item.to_internal_repr(params[name]) for params in configs])
                for name, item in self._distributions.items()
            }
        )

    def _encode_columns(self, columns: _Columns) -> np.ndarray:
        """Returns a row for each config: ranges scaled to [0, 1], and choices one-hot."""
        features = []
        for name, item in self._distributions.items():
            if isinstance(item, FloatDistribution | IntDistribution):
                scale = np.log if item.log else np.float64
                low, high = scale(item.low), scale(item.high)
                features.append((scale(columns[name]) - low) / (high - low))
            elif isinstance(item, CategoricalDistribution):
                indices = np.arange(len(item.choices))
                features.append(_ONE_HOT_VALUE * np.equal.outer(columns[name], indices))
        return np.column_stack(features)


def _select_sample(finished: Sequence[Observation]) -> tuple[list[_Params], np.ndarray]:
    """Returns the parameters of a sample, best first, and the normal scores of their ranks."""
    ranked = sorted(finished, key=operator.attrgetter("sort_key"))
    ranks = np.arange(len(ranked))
    if len(ranked) > _MAX_SAMPLE_SIZE:
        others = np.linspace(_BEST_COUNT, len(ranked) - 1, _MAX_SAMPLE_SIZE - _BEST_COUNT)
        ranks = np.append(ranks[:_BEST_COUNT], others.astype(int))
    sample = [ranked[rank] for rank in ranks]
    # Trials with equal outcomes share their mean rank, so their numbers do not look like an effect.
    outcomes = [trial.sort_key[:2] for trial in sample]
    _, groups = np.unique(outcomes, axis=0, return_inverse=True)
    mean_ranks = (np.bincount(groups, ranks) / np.bincount(groups))[groups]
    return [trial.params for trial in sample], special.ndtri((mean_ranks + 0.5) / len(ranked))


@functools.cache
def _get_thread_controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


class _ListStorage(optuna.storages.InMemoryStorage):
    """Gives a sampler a list of trials, without the cost of adding each to a study."""

    def __init__(self, trials: list[FrozenTrial]) -> None:
        super().__init__()
        self._trials = trials

    def get_study_id_from_name(self, study_name: str) -> int:
        return 0

    def get_study_directions(self, study_id: int) -> list[optuna.study.StudyDirection]:
        return [optuna.study.StudyDirection.MINIMIZE]

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return self._trials


class _CandidateSampler(optuna.samplers.TPESampler):
    """Keeps all the candidates that TPE draws, of which Optuna returns only one.

    No public method gives them, so the project pins Optuna's major version.
    """

    candidates: _Columns

    def _compute_acquisition_func(self, samples: dict[str, np.ndarray], *fits: Any) -> np.ndarray:
        self.candidates = samples
        return np.zeros(self._n_ei_candidates)
