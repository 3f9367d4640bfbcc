"""The built-in samplers, which derive trial k from the sweep's seed, k and the visible trials."""

import functools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sweeps.evaluation.seeds import derive_seed
from sweeps.search.cma_es import CmaEsSampler
from sweeps.search.optuna_sampler import OptunaSampler
from sweeps.search.protocols import Observation, Sampler
from sweeps.search.tpe import CandidateRanker
from sweeps.spec import ModelSpec, Spec
from sweeps.spec.space import Space

_RANDOM_CANDIDATE_COUNT = 30

type _Params = dict[str, Any]


def create_sampler(spec: Spec, model_spec: ModelSpec) -> Sampler:
    """Returns the sampler for one of the spec's searches."""
    space, name = Space(spec, model_spec), spec.get_sampler_name(model_spec)
    if name in spec.code:
        return OptunaSampler(spec, space)
    if name == "grid" or all(item.single() for item in space.distributions.values()):
        return GridSampler(space)
    classes: dict[str, Callable[[Space, int], Sampler]] = {
        "random": RandomSampler,
        "qmc": SobolSampler,
        "tpe": TpeSampler,
        "cmaes": CmaEsSampler,
    }
    return classes[name](space, spec.seed)


class GridSampler:
    """Visits the cells in order."""

    startup_trial_count = math.inf

    def __init__(self, space: Space) -> None:
        self._space = space

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[_Params]
    ) -> Iterator[_Params]:
        """See `Sampler.propose_candidates`."""
        yield self._space.get_cell(number)


class RandomSampler:
    """Draws uniformly."""

    startup_trial_count = math.inf

    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        self._seed = seed

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[_Params]
    ) -> Iterator[_Params]:
        """See `Sampler.propose_candidates`."""
        rng = random.Random(derive_seed(self._seed, "random", number))
        for _ in range(_RANDOM_CANDIDATE_COUNT):
            yield self._space.map_point([rng.random() for _ in self._space.distributions])


class SobolSampler(RandomSampler):
    """Follows a scrambled Sobol sequence, and draws uniformly where that repeats a config."""

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[_Params]
    ) -> Iterator[_Params]:
        """See `Sampler.propose_candidates`."""
        from scipy.stats import qmc

        engine = qmc.Sobol(len(self._space.distributions), seed=derive_seed(self._seed, "qmc"))
        if number:
            engine.fast_forward(number)
        yield self._space.map_point(engine.random(1)[0].tolist())
        yield from super().propose_candidates(number, finished, pending)


class TpeSampler:
    """TPE, ranked by a Gaussian process. Trials that see the same finished trials share one fit."""

    startup_trial_count = 8

    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        self._seed = seed
        self._startup_sampler = SobolSampler(space, seed)
        self._ranker = CandidateRanker(space.distributions)
        self._finished_count = 0
        self._batch_start = 0
        self._get_ranking: Callable[[], list[_Params]] = list

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[_Params]
    ) -> Iterator[_Params]:
        """See `Sampler.propose_candidates`."""
        if len(finished) > self._finished_count:
            self._finished_count, self._batch_start = len(finished), number
            seed = derive_seed(self._seed, "tpe", number)
            # A copy, since after a resume a later trial of the batch computes the ranking.
            batch_pending = list(pending)
            self._get_ranking = functools.cache(
                lambda: self._ranker.rank_candidates(finished, batch_pending, seed)
            )
        return self._iterate_candidates(number)

    def _iterate_candidates(self, number: int) -> Iterator[_Params]:
        yield from map(self._space.round_params, self._get_ranking()[number - self._batch_start :])
        yield from self._startup_sampler.propose_candidates(number, (), ())
