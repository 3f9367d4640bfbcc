"""A small sweep for fault injection, and the outcome that faults must not change."""

import json
import math

from sweeps.record import Record
from tests.support.records import execute_sql

SPEC = {
    "datasets": ["logistic", {"path": "load.csv"}],
    "steps": 600,
    "fixed": {"n_columns": 256},
    "search": {"n_ar": {"low": 8, "high": 19}, "permanence_increment": {"low": 0.02, "high": 0.3}},
    "trials": 12,
    "seeds": 2,
    "prune": False,  # Without speculative evaluations, every one that ends is stored.
    "compare": ["last_value"],
    "confirm": {"finalists": 2, "selection_seeds": 1, "seeds": 2},
}


def write_sample(directory, **keys):
    """Writes sample.yaml and its data file."""
    rows = [f"{10 + math.sin(row / 3) + row * 7 % 5 / 10:.4f}" for row in range(500)]
    (directory / "load.csv").write_text("\n".join(["kw", *rows, ""]))
    (directory / "sample.yaml").write_text(json.dumps(SPEC | keys))
    return directory / "sample.yaml"


def load_outcome(directory):
    """Returns the trials, the finalists in order and the winner's measured scores."""
    record = Record(directory)
    assert record.state == "finished"
    trials = [
        trial.model_dump(exclude={"started", "finished", "cpu_seconds"})
        for trial in record.list_trials()
    ]
    winner = record.confirmation.measured[0]
    scores = [[result.score for result in record.get_results(keys)] for keys in winner.keys]
    return trials, record.confirmation, scores


def count_evaluations(directory):
    """Returns how many evaluations a sweep has recorded."""
    return execute_sql(directory, "SELECT count(*) FROM evaluations")[0][0]
