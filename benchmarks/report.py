"""The time of the verdict and the report of large sweeps: `python -m benchmarks.report`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.simulation import run_simulated_sweep
from benchmarks.table import print_table
from sweeps.data.sources import GENERATED_SERIES
from sweeps.evaluation.request import EvaluationRequest
from sweeps.models import BASELINES
from sweeps.reporting.mirror import sync_sweep
from sweeps.verdicts import build_verdict

SWEEPS: dict[str, dict[str, Any]] = {
    "1,000 trials, 7 datasets, 10 models": {
        "datasets": list(GENERATED_SERIES),
        "steps": 100_000,
        "trials": 1000,
        "compare": [
            *BASELINES,
            "columns_only",
            {"name": "one_layer"},
            {"name": "plain_lstm", "model": "lstm"},
        ],
    },
    "10 million rows": {"steps": 10_000_000, "trials": 5, "compare": BASELINES},
}


def compute_true_score(request: EvaluationRequest) -> float:
    """Returns a simulated score that depends on the model, `alpha` and `n_ar`."""
    params = {"alpha": 1, "n_ar": len(request.model), **request.params}
    return 0.002 * params["n_ar"] * (1 + 5 * abs(params["alpha"] - 0.3))


def main() -> None:
    """Prints wall seconds. As after `run`, MLflow already has the trials when `report` starts."""
    rows = []
    for name, spec in SWEEPS.items():
        with tempfile.TemporaryDirectory() as directory:
            record = run_simulated_sweep(
                Path(directory), compute_true_score, sampler="random", seeds=1, **spec
            )
            sync_sweep(record)
            start_time = time.perf_counter()
            build_verdict(record, record.confirmation)
            verdict_time = time.perf_counter()
            command = ["-m", "sweeps", "report", record.directory.name, "--dir", directory]
            subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
            rows.append(
                [
                    name,
                    f"{verdict_time - start_time:.1f}",
                    f"{time.perf_counter() - verdict_time:.1f}",
                ]
            )
    print_table(["sweep", "verdict (s)", "report (s)"], rows)


if __name__ == "__main__":
    main()
