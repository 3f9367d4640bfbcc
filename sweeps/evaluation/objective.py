"""The quantity that a sweep optimises, and the order of its scores."""

import dataclasses
import math
from typing import Literal

SCORE_FLOOR = 1e-4
"""The lowest score of a ratio objective, so that one perfect case cannot decide a mean."""

Direction = Literal["minimize", "maximize"]


@dataclasses.dataclass(frozen=True)
class Objective:
    """Describes a sweep's scores.

    Attributes:
        key: Identifies the objective in evaluation keys.
        label: Its name in sentences.
        reference: If set, a score is a positive ratio to the loss of this reference, and scores
            are compared by their ratios. Otherwise they are compared by their differences.
    """

    key: str
    label: str
    direction: Direction = "minimize"
    reference: str | None = None

    @property
    def is_ratio(self) -> bool:
        """Whether scores are ratios, which are averaged and drawn on a log scale."""
        return self.reference is not None

    def to_loss(self, score: float) -> float:
        """Returns `score` on an additive scale on which lower is better."""
        value = math.log(score) if self.is_ratio else score
        return -value if self.direction == "maximize" else value
