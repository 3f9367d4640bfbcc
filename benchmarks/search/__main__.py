"""Prints the stored comparisons as the tables of docs/search.md: `python -m benchmarks.search`."""

import json
import math
import operator
import statistics
from collections.abc import Iterator

from scipy import stats

from benchmarks.search.results import RESULTS_PATH, Measurement, Scenario, read_measurements
from benchmarks.table import print_table

_PEER_NAMES = {"tpe": "TPE", "random": "Random", "smac": "SMAC3"}
_get_mean_loss = operator.attrgetter("mean_loss")


def format_mean(measurement: Measurement, digit_count: int) -> str:
    """Returns the mean loss with the half-width of its 95% interval."""
    losses = measurement.losses
    margin = stats.t.ppf(0.975, len(losses) - 1) * statistics.stdev(losses) / math.sqrt(len(losses))
    return f"{measurement.mean_loss:.{digit_count}f} ± {margin:.{digit_count}f}"


def format_difference(measurement: Measurement, reference: Measurement, digit_count: int) -> str:
    """Returns the difference of the means with Welch's 95% interval, bold if that excludes 0."""
    low, high = stats.ttest_ind(
        measurement.losses, reference.losses, equal_var=False
    ).confidence_interval()
    text = f"{(low + high) / 2:+.{digit_count}f} ± {(high - low) / 2:.{digit_count}f}"
    return text if low <= 0 <= high else f"**{text}**"


def list_rows(scenario: Scenario) -> Iterator[list[str]]:
    """Yields each peer at its best setting, and then each measurement of the engine."""
    measurements = read_measurements(scenario)
    by_peer = [[item for item in measurements if item.method == name] for name in _PEER_NAMES]
    peers = [min(settings, key=_get_mean_loss) for settings in by_peer if settings]
    best = min(peers, key=_get_mean_loss)
    digit_count = 4 if statistics.stdev(best.losses) < 0.01 else 2
    for item in [*peers, *(item for item in measurements if item.method not in _PEER_NAMES)]:
        yield [
            f"{_PEER_NAMES.get(item.method, item.method)}, {item.setting}",
            format_mean(item, digit_count),
            "the best peer" if item is best else format_difference(item, best, digit_count),
            f"{item.cpu_seconds / best.cpu_seconds:.2f}",
            f"{item.wall_seconds / best.wall_seconds:.2f}",
        ]


def main() -> None:
    """Prints a table for each scenario."""
    lines = RESULTS_PATH.read_text().splitlines()
    scenarios = {Scenario(*json.loads(line)[0]) for line in lines}
    for scenario in sorted(scenarios, key=operator.attrgetter("cpu_count", "problem")):
        title = f"`{scenario.problem}`, {scenario.cpu_count:,} CPUs"
        header = [title, "True loss", "Minus the best peer's", "CPU time", "Wall time"]
        print_table(header, list_rows(scenario))


if __name__ == "__main__":
    main()
