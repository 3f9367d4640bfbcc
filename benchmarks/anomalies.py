"""The detector on NAB: `python -m benchmarks.anomalies CHECKOUT DIRECTORY`.

The sweeps are kept in DIRECTORY, so an interrupted run resumes.
"""

import time
from pathlib import Path

import numpy as np
import typer

import cla
from benchmarks.table import print_table
from sweeps.api import run_inline
from sweeps.record import Record
from sweeps.tasks.detection.analysis import estimate_ratio
from sweeps.tasks.detection.metrics import format_metrics, format_nab_score
from sweeps.tasks.detection.nab import PROFILES, TALLIES, summarise_tally

N_FOLDS = 5


def list_rows(records: list[Record], label: str) -> list[list[str]]:
    """Returns each measured detector's figures, over the final files of all these sweeps."""
    rows, profile = [], PROFILES["nab"]
    for entries in zip(*(record.confirmation.measured for record in records), strict=True):
        results = [
            result
            for record, entry in zip(records, entries, strict=True)
            for result in record.get_results(keys[0] for keys in entry.keys if keys)
        ]
        costs, null_costs = (
            np.array([[measure(result.metrics) for result in results]])
            for measure in (profile.compute_cost, profile.compute_null_cost)
        )
        score = format_nab_score(
            estimate_ratio(costs, null_costs, is_seeded=False).compute_interval()
        )
        figures = format_metrics(
            summarise_tally({name: sum(x.metrics[name] for x in results) for name in TALLIES})
        )
        rows.append([f"{label}: {entries[0].name}", score, *figures.values()])
    return rows


def time_corpus(record: Record) -> float:
    """Returns the CPU seconds that the default detector takes for all files, once compiled."""
    corpus = [record.load_case(index) for index in range(len(record.manifest.cases))]
    cla.Detector().trace(corpus[0].rows)
    started = time.process_time()
    for series in corpus:
        cla.Detector(warm_up=series.score_from).trace(series.rows)
    return time.process_time() - started


def main(checkout: Path, directory: Path, trials: int = 100) -> None:
    """Prints the table of docs/anomalies.md; --trials is for each fold."""
    defaults = {"root": checkout, "search": {}, "trials": 1}
    shipped = run_inline("nab", directory, name="defaults", **defaults)
    rows = list_rows([shipped], "defaults")
    print(f"The corpus takes {time_corpus(shipped):.2f} CPU seconds.")
    thresholds = {"threshold": {"low": 1.1, "high": 1.4, "step": 0.025}}
    keys = {"fixed": {"cla_weight": 0}, "search": thresholds, "sampler": "grid", "trials": None}
    without = run_inline("nab", directory, name="no CLA", root=checkout, **keys)
    rows += list_rows([without], "no CLA, best threshold")[:1]
    keys = {"root": checkout, "folds": N_FOLDS, "trials": trials}
    folds = [run_inline("nab", directory, name=f"fold {n}", fold=n, **keys) for n in range(N_FOLDS)]
    rows += list_rows(folds, "cross-validated")
    print_table(["Detector", "Score (95% interval)", *format_metrics({})], rows)


if __name__ == "__main__":
    typer.run(main)
