"""A detector's figures, as NAB's users give them. `status` loads this, so it needs no scipy."""

from collections.abc import Sequence

from sweeps.record.verdict import Interval
from sweeps.tasks.detection.nab import PROFILES, TALLIES, summarise_tally, to_nab_score
from sweeps.tasks.series.record import SeriesRecord
from sweeps.tasks.series.scores import list_scored_indices

MIN_FILES = 5
"""With fewer, intervals are over windows."""


def summarise_detection(record: SeriesRecord, keys: Sequence[Sequence[str]]) -> dict[str, float]:
    """Returns NAB's scores, precision, recall and delay over a config's evaluations."""
    results = record.get_results(key for seed_keys in keys for key in seed_keys)
    return summarise_tally({name: sum(x.metrics[name] for x in results) for name in TALLIES})


def format_nab_score(score: Interval) -> str:
    """Writes a cost ratio and its interval as NAB's score."""
    text = f"{to_nab_score(score.estimate):.1f}"
    if score.low is None or score.high is None:
        return f"{text} (no interval)"
    return f"{text} ({to_nab_score(score.high):.1f} to {to_nab_score(score.low):.1f})"


def describe_test_data(record: SeriesRecord) -> str:
    """Says what the winner was measured on."""
    datasets = record.manifest.cases
    n_files = len(list_scored_indices(datasets, is_final=True))
    unit = "files" if n_files >= MIN_FILES else "windows"
    if all(dataset.test_from == dataset.n_rows for dataset in datasets):
        data = "the data that the search was scored on, which flatters it"
    elif len(datasets) == 1:
        data = "the held-out rows"
    else:
        data = f"{n_files} file{'s' * (n_files > 1)} that the search never saw"
    return f"{data}, with 95% intervals over {unit}"


def format_metrics(metrics: dict[str, float]) -> dict[str, str]:
    """Returns the cells of a table by their headings."""
    formats = {name: (profile.label, "{:.1f}") for name, profile in PROFILES.items()}
    formats |= {name: (name, "{:.0%}") for name in ("precision", "recall")}
    formats["delay"] = ("delay in rows", "{:.1f}")
    return {
        head: form.format(metrics[k]) if k in metrics else "" for k, (head, form) in formats.items()
    }
