"""The interfaces between the scheduler and a search policy."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol


class Rung(NamedTuple):
    """A point at which a trial is scored and may be pruned.

    Attributes:
        evaluation_count: How many of the trial's evaluations are scored.
        stop: If set, those evaluations end at this step, and the next rung repeats them in full.
    """

    evaluation_count: int
    stop: int | None = None


class Observation(NamedTuple):
    """What a policy knows of a trial. Losses are additive, and lower is better.

    Attributes:
        params: A value for every searched parameter, whether or not it was active.
        state: `running` if the observation ends at a rung, whatever happened after it.
        losses: One for each evaluation, in the order that all trials share: each case with the
            first seed, then with the second. Equal indices are therefore paired.
        rung_losses: The aggregate loss at each rung that the trial reached.
        inactive_names: The parameters whose `when` did not hold, and so had no effect.
    """

    number: int
    params: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"]
    losses: tuple[float, ...]
    rung_losses: tuple[float, ...]
    inactive_names: tuple[str, ...] = ()

    @property
    def sort_key(self) -> tuple[int, float, int]:
        """Sorts best first: by the number of rungs reached, then by loss. Failures are last."""
        if self.state == "failed":
            return 0, math.inf, self.number
        return -len(self.rung_losses), self.rung_losses[-1], self.number


class Sampler(Protocol):
    """Proposes the parameters of each trial.

    Attributes:
        startup_trial_count: How many finished trials it needs to learn from; infinite if it never
            learns. With fewer, `finished` is empty and the proposal waits for no result.
    """

    @property
    def startup_trial_count(self) -> float: ...

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[dict[str, Any]]
    ) -> Iterable[dict[str, Any]]:
        """Returns candidates, best first. The first untried one is run, or else the last.

        It is called once for each trial, in order. On resume it is also called for each recorded
        trial, and the result is not iterated, so a generator does no work for those.

        Args:
            number: The trial's number.
            finished: The first trials. Between calls it only grows.
            pending: The parameters of the trials between those and `number`.
        """


class Pruner(Protocol):
    """Decides which trials stop early.

    Attributes:
        rungs: In order. The last has all evaluations, and nothing is pruned there.
    """

    @property
    def rungs(self) -> Sequence[Rung]: ...

    def should_prune(
        self, trial: Observation, peers: Sequence[Observation], finished: Sequence[Observation]
    ) -> bool:
        """Returns whether `trial` stops at its latest rung.

        The result must depend on the arguments alone. It may also be called early, with the
        observations so far, to predict a decision. Between two calls for one rung, `peers` and
        `finished` only grow; calls for different rungs interleave in any order.

        Args:
            trial: The trial, up to that rung.
            peers: Every earlier trial that reached the rung, up to that rung.
            finished: The first trials, with all their rungs.
        """
