"""Injects faults at seeded times, and checks that no result is lost, duplicated or changed.

    unshare --map-root-user --mount python -m benchmarks.chaos [--faults 200] [--seed 0]

`unshare` lets it mount a small disk to fill. Two thirds of the faults hit sweeps, and the others
`predict --state`. Each job's results must equal a fault-free run's, with no traceback.
"""

import collections
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.chaos import forecasting, sweeping
from benchmarks.table import print_table


def main(fault_count: Annotated[int, typer.Option("--faults", min=3)] = 200, seed: int = 0) -> None:
    rng = random.Random(seed)
    fault_counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["NUMBA_CACHE_DIR"] = str(Path(temporary_directory, "kernels"))
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        (disk := Path(temporary_directory, "disk")).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
        try:
            comparisons = sweeping.inject_faults(
                disk, rng, fault_count - fault_count // 3, fault_counts
            )
            comparisons += forecasting.inject_faults(disk, rng, fault_count // 3, fault_counts)
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)
    print_table(["Fault", "Times"], sorted(fault_counts.items()))
    print_table(["Compared", "In each job", "Jobs with faults", "That differ"], comparisons)
    sys.exit(any(mismatch_count for *_, mismatch_count in comparisons))


typer.run(main)
