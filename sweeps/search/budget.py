"""A time budget, which ends all of a sweep's searches at one number of trials."""

import math
import re
import time

from sweeps.errors import UserError

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "min": 60, "s": 1}
_PART = r"\s*(\d+(?:\.\d+)?)\s*(d|h|min|m|s)"


def parse_duration(duration: str | float) -> float:
    """Returns the seconds in a number of them, or in text such as `90s`, `2h` or `1h30m`."""
    seconds = duration if isinstance(duration, int | float) else 0.0
    if isinstance(duration, str) and re.fullmatch(
        f"(?:{_PART})+", text := duration.strip().lower()
    ):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text))
    if not seconds > 0:
        raise UserError(f"the time budget is {duration!r} but must be like 90s, 30m, 2h or 1h30m")
    return seconds


class Budget:
    """Converts a duration into a number of trials, so that nothing else depends on the clock.

    Attributes:
        trial_count: Once the time is up, the most trials that any search had started.
    """

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self.trial_count: int | None = None
        self._start_time, self._started_count = time.monotonic(), 1

    @property
    def spent_share(self) -> float:
        """The elapsed fraction of `seconds`."""
        return (time.monotonic() - self._start_time) / (self.seconds or math.inf)

    @property
    def remaining_seconds(self) -> float:
        """The time left, which is infinite without a budget."""
        return self.seconds * max(1 - self.spent_share, 0) if self.seconds else math.inf

    def update_started_count(self, count: int) -> None:
        """Registers that a search has started `count` trials."""
        self._started_count = max(self._started_count, count)

    def may_start(self, number: int) -> bool:
        """Returns whether trial `number` of a search is within the budget."""
        if self.trial_count is None and self.spent_share >= 1:
            self.trial_count = self._started_count
        return self.trial_count is None or number < self.trial_count
