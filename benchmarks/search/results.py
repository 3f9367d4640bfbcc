"""The stored results of repeated searches, so that a new policy needs no new runs of the peers."""

import json
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.search.clock import SearchResult

SEARCH_COUNT = 20
RESULTS_PATH = Path(__file__).parent / "results.jsonl"


class Scenario(NamedTuple):
    """A problem on a cluster. The peers get the CPU time of `trial_count` trials of TPE."""

    problem: str
    cpu_count: int
    trial_count: int


class Measurement(NamedTuple):
    """One method's searches: each winner's true loss, and the mean times of a search."""

    scenario: Scenario
    method: str
    setting: str
    cpu_seconds: float
    wall_seconds: float
    losses: list[float]

    @property
    def mean_loss(self) -> float:
        """The mean of `losses`."""
        return statistics.fmean(self.losses)


def measure_searches(
    scenario: Scenario, method: str, setting: str, search: Callable[[int], SearchResult]
) -> Measurement:
    """Calls `search` with each seed, and appends the measurement to `RESULTS_PATH`."""
    losses, cpu_seconds, wall_seconds = zip(*map(search, range(SEARCH_COUNT)), strict=True)
    measurement = Measurement(
        scenario,
        method,
        setting,
        round(statistics.fmean(cpu_seconds), 3),
        round(statistics.fmean(wall_seconds), 3),
        [round(loss, 4) for loss in losses],
    )
    with RESULTS_PATH.open("a") as file:
        print(json.dumps(measurement), file=file)
    return measurement


def read_measurements(scenario: Scenario) -> list[Measurement]:
    """Returns the latest measurement of each method and setting in `scenario`."""
    latest = {}
    for stored, method, setting, *figures in map(json.loads, RESULTS_PATH.read_text().splitlines()):
        if Scenario(*stored) == scenario:
            latest[method, setting] = Measurement(scenario, method, setting, *figures)
    return list(latest.values())


def get_cpu_budget(scenario: Scenario) -> float:
    """Returns the CPU seconds of the scenario's first measurement, which sets the budget."""
    return read_measurements(scenario)[0].cpu_seconds
