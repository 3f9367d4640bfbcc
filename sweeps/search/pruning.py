"""Successive halving, and the rungs at which it scores a trial."""

import bisect
import math
from collections.abc import Sequence

from sweeps.record import Record
from sweeps.search.protocols import Observation, Pruner, Rung

_REDUCTION_FACTOR, _RANK_MARGIN = 5, 2
_MIN_SAMPLE_SIZE = 16  # Among many cases, one or two are too noisy a sample.


class SuccessiveHalving:
    """Prunes a trial that ranks low among its peers and is also behind the best complete trial.

    A trial continues if at most n // 5 + 2 of its n peers are better. The constant term matters in
    a short search, where one unlucky evaluation would otherwise often eliminate the winner.
    """

    def __init__(self, rungs: Sequence[Rung]) -> None:
        self.rungs = rungs
        self._summaries = [_RungSummary(index) for index in range(len(rungs))]

    def should_prune(
        self, trial: Observation, peers: Sequence[Observation], finished: Sequence[Observation]
    ) -> bool:
        """See `Pruner.should_prune`."""
        index, loss = len(trial.rung_losses) - 1, trial.rung_losses[-1]
        summary = self._summaries[index]
        summary.update(peers, finished)
        better_count = bisect.bisect_left(summary.sorted_losses, loss)
        if summary.best is None or better_count <= len(peers) // _REDUCTION_FACTOR + _RANK_MARGIN:
            return False
        if self.rungs[index].stop is not None:
            # A slow learner ranks low early, so it is credited with the largest gain yet seen.
            return loss - summary.max_gain > summary.best.rung_losses[-1]
        return loss > summary.best.rung_losses[index]


class _RungSummary:
    """What the pruner needs to know about one rung, updated incrementally.

    Attributes:
        sorted_losses: The peers' losses at the rung.
        best: The best complete trial.
        max_gain: The largest decrease of a complete trial's loss after the rung.
    """

    def __init__(self, index: int) -> None:
        self.sorted_losses: list[float] = []
        self.best: Observation | None = None
        self.max_gain = -math.inf
        self._index = index
        self._finished_count = 0

    def update(self, peers: Sequence[Observation], finished: Sequence[Observation]) -> None:
        for peer in peers[len(self.sorted_losses) :]:
            bisect.insort(self.sorted_losses, peer.rung_losses[-1])
        for trial in finished[self._finished_count :]:
            losses = trial.rung_losses
            if trial.state == "complete" and len(losses) > self._index:
                self.max_gain = max(self.max_gain, losses[self._index] - losses[-1])
                if self.best is None or trial.sort_key < self.best.sort_key:
                    self.best = trial
        self._finished_count = len(finished)


def create_pruner(record: Record) -> Pruner:
    """Returns a pruner for one of the sweep's searches."""
    return SuccessiveHalving(list_rungs(record))


def list_rungs(record: Record) -> list[Rung]:
    """Returns rungs of doubling size; or for a single evaluation, its first steps and then all."""
    manifest, spec = record.manifest, record.manifest.spec
    total = spec.seeds * len(manifest.list_case_indices(is_final=False))
    rungs = []
    if spec.prune and total > 1:
        minimum = min(total // 4, _MIN_SAMPLE_SIZE) if manifest.has_many_cases else 1
        rungs = [Rung(size) for size in list_rung_sizes(total)[:-1] if size >= minimum]
    elif spec.prune and (stop := record.task.get_early_stop(record)):
        rungs = [Rung(1, stop)]
    return [*rungs, Rung(total)]


def list_rung_sizes(total: int) -> list[int]:
    """Returns 1, 2, 4, ... and `total`."""
    sizes = (2**power for power in range(total.bit_length()))
    return [*(size for size in sizes if size < total), total]
