"""CMA-ES for trials whose results arrive many generations late."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import cmaes
import numpy as np

from sweeps.errors import UserError
from sweeps.evaluation.seeds import derive_seed
from sweeps.search.protocols import Observation
from sweeps.spec.space import Space

_INITIAL_SIGMA = 1 / 6
_CANDIDATE_COUNT = 30


class CmaEsSampler:
    """Adapts a Gaussian over the numeric ranges, in the unit cube. Choices are drawn at random.

    Each `population_size` newly finished trials cause one update. Its population is the best of
    the latest finished trials, of which as many compete as are pending. So every trial competes at
    any window size, and without pending trials this is plain CMA-ES. Optuna's `CmaEsSampler`
    instead ignores all but the first `population_size` trials that it draws from one distribution.
    """

    startup_trial_count = 1

    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        self._seed = seed
        self._names = space.numeric_names
        if not (dimension_count := len(self._names)):
            raise UserError(
                "cmaes learns only on ranges with `low` and `high`, and the search has none"
            )
        self._optimizer = cmaes.CMA(
            mean=np.full(dimension_count, 0.5),
            sigma=_INITIAL_SIGMA,
            bounds=np.tile([0.0, 1.0], (dimension_count, 1)),
            n_max_resampling=10 * dimension_count,
        )

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[dict[str, Any]]
    ) -> Iterator[dict[str, Any]]:
        """Updates the distribution with the newly finished trials, and returns draws from it."""
        size = self._optimizer.population_size
        while (stop := (self._optimizer.generation + 1) * size) <= len(finished):
            competitors = finished[max(stop - max(size, len(pending)), 0) : stop]
            population = sorted(competitors, key=lambda trial: trial.sort_key)[:size]
            self._optimizer.tell(
                [(self._get_point(trial), rank) for rank, trial in enumerate(population)]
            )
        return self._draw_candidates(derive_seed(self._seed, "cmaes", number))

    def _get_point(self, trial: Observation) -> np.ndarray:
        return np.array(
            [self._space.get_coordinate(name, trial.params[name]) for name in self._names]
        )

    def _draw_candidates(self, seed: int) -> Iterator[dict[str, Any]]:
        self._optimizer.reseed_rng(seed)
        rng = random.Random(seed)
        for _ in range(_CANDIDATE_COUNT):
            point = {name: rng.random() for name in self._space.distributions}
            coordinates = np.minimum(self._optimizer.ask(), np.nextafter(1, 0))
            point.update(zip(self._names, coordinates.tolist(), strict=True))
            yield self._space.map_point(list(point.values()))
