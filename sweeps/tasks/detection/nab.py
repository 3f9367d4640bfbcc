"""The score of the Numenta Anomaly Benchmark (NAB), as a cost that adds up over windows and files.

A detector that alarms at the first row of each window, and nowhere else, costs 0. NAB's score is
100 times the share that is saved of the cost of never alarming.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

TALLIES = ("n_windows", "n_detected", "lateness", "delay", "n_alarms", "n_false", "false_weight")
"""`lateness` is the reward lost by detected windows, and `delay` their rows before the alarm."""


class Profile(NamedTuple):
    """What a false alarm and a missed window cost, where a timely alarm earns 1."""

    label: str
    false_alarm: float
    miss: float

    def compute_cost(self, tally: Mapping[str, Any]) -> Any:
        """Returns how far a tally's total lies below a perfect detector's."""
        missed = (1 + self.miss) * (tally["n_windows"] - tally["n_detected"])
        return tally["lateness"] + missed + self.false_alarm * tally["false_weight"]

    def compute_null_cost(self, tally: Mapping[str, Any]) -> Any:
        """Returns the cost of never alarming."""
        return (1 + self.miss) * tally["n_windows"]


PROFILES = {
    "nab": Profile("standard", 0.11, 1),
    "nab_low_fp": Profile("low FP", 0.22, 1),
    "nab_low_fn": Profile("low FN", 0.11, 2),
}
DEFAULT_PROFILE = "nab"


def to_nab_score(score: float) -> float:
    """Turns a cost over that of never alarming into NAB's scale, on which 100 is perfect."""
    return 100 * (1 - score)


def summarise_tally(tally: Mapping[str, float]) -> dict[str, float]:
    """Returns NAB's score under each profile, precision, recall and delay, where they exist."""
    shares = {
        "precision": (tally["n_alarms"] - tally["n_false"], tally["n_alarms"]),
        "recall": (tally["n_detected"], tally["n_windows"]),
        "delay": (tally["delay"], tally["n_detected"]),
    }
    return {
        name: to_nab_score(profile.compute_cost(tally) / profile.compute_null_cost(tally))
        for name, profile in PROFILES.items()
        if tally["n_windows"]
    } | {name: part / whole for name, (part, whole) in shares.items() if whole}


def tally_alarms(alarms: np.ndarray, windows: np.ndarray, start: int) -> dict[str, np.ndarray]:
    """Returns each of `TALLIES` for each window, with the false alarms that follow it.

    Those before the first window go with that. A series without a window has one entry too.

    Args:
        alarms: The rows with an alarm, ascending. Those before `start` do not count.
        windows: [window, 2], first and last rows. Those that end before `start` do not count.
    """
    alarms, (firsts, lasts) = alarms[alarms >= start], windows.T
    n_early = int((lasts < start).sum())
    before = np.searchsorted(firsts, alarms, "right") - 1
    # Before any window, an alarm is as if long after a window of one row.
    last, width = np.append(lasts, -10)[before], np.append(lasts - firsts + 1, 1)[before]
    is_false = alarms > last
    is_first = ~is_false & (np.diff(before, prepend=-1) > 0)
    reward = _compute_sigmoid(-(last - alarms + 1) / width) / _compute_sigmoid(np.array(-1.0))
    penalty = -_compute_sigmoid((alarms - last) / np.maximum(width - 1, 1))
    n_windows = len(windows) - n_early

    def sum_by_window(weights: np.ndarray) -> np.ndarray:
        return np.bincount(np.maximum(before - n_early, 0), weights, max(n_windows, 1)).astype(
            float
        )

    return {
        "n_windows": np.ones(n_windows) if n_windows else np.zeros(1),
        "n_detected": sum_by_window(is_first),
        "lateness": sum_by_window(is_first * (1 - reward)),
        "delay": sum_by_window(is_first * (alarms - (last - width + 1))),
        "n_alarms": sum_by_window(np.ones(len(alarms))),
        "n_false": sum_by_window(is_false),
        "false_weight": sum_by_window(is_false * penalty),
    }


def _compute_sigmoid(position: np.ndarray) -> np.ndarray:
    """NAB's scaled sigmoid, to twelve places, which hide the last bits of `exp`."""
    return np.where(position > 3, -1, 2 / (1 + np.exp(5 * position.clip(-4, 4))) - 1).round(12)
