"""The time that MLflow costs a sweep.

Usage: python -m benchmarks.tracking scale [--trial-count 10000]
       python -m benchmarks.tracking costs
"""

import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import typer

from benchmarks.table import print_table
from sweeps.api import run_inline
from sweeps.data.sources import GENERATED_SERIES
from sweeps.record import Record
from sweeps.reporting.mirror.syncing import Syncer
from tracking.runs.store import Store

SAMPLE_SIZE = 40
TRIVIAL_FUNCTION = """
def evaluate(config):
    return (config["x"] - 1) ** 2 + (config["y"] + 2) ** 2 - 5
"""
TRIVIAL_SPEC = """
name: trivial
function: trivial.py:evaluate
search: {x: {low: -5.0, high: 5.0}, y: {low: -5.0, high: 5.0}}
"""

app = typer.Typer()


@app.command("scale")
def measure_scale(trial_count: int = 10_000, sampler: str = "random", workers: int = 0) -> None:
    """Runs trivial trials with `run`, then `ui`, and prints wall times from the last trial."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "trivial.py").write_text(TRIVIAL_FUNCTION)
        (directory / "spec.yaml").write_text(
            f"{TRIVIAL_SPEC}trials: {trial_count}\nsampler: {sampler}\n"
        )
        command = [sys.executable, "-m", "sweeps"]
        subprocess.run(
            [*command, "run", "spec.yaml", "--workers", str(workers)],
            cwd=directory,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        exit_time = time.time()
        with subprocess.Popen([*command, "ui"], cwd=directory, stdout=subprocess.PIPE) as server:
            try:
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                page = opener.open(server.stdout.readline().decode().strip()).read()
                page_time = time.time()
            finally:
                server.terminate()
        if b"<iframe" not in page:
            raise RuntimeError(f"the sweep's page shows no runs: {page!r}")
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        trials = Record(directory / "cla-runs" / "trivial").list_trials()
        end_time = max(trial.finished for trial in trials).timestamp()
        run_count, found_count = count_logged_trials(directory / "cla-runs")
    rows = [
        ["The search", f"{end_time - trials[0].started.timestamp():.1f} s"],
        ["From the last trial until `run` exits", f"{exit_time - end_time:.1f} s"],
        ["From the last trial until `ui` serves the page", f"{page_time - end_time:.1f} s"],
        ["CPU time of both commands", f"{usage.ru_utime + usage.ru_stime:.1f} s"],
        ["Trials with a run", f"{run_count:,}"],
        ["Trials whose score is in MLflow", f"{found_count:,} of {len(trials):,}"],
    ]
    print_table(["Stage", "Figure"], rows)


def count_logged_trials(runs_directory: Path) -> tuple[int, int]:
    """Returns how many trials have a run, and how many have a score in a run or a table."""
    client = Store.from_environment(runs_directory).create_client()
    experiment_ids = [client.get_experiment_by_name("trivial").experiment_id]
    runs = client.search_runs(experiment_ids, "tags.kind = 'trial'", max_results=50_000)
    numbers = {int(run.data.tags["trial"]) for run in runs if "score" in run.data.metrics}
    for run in client.search_runs(experiment_ids, "tags.kind = 'trial_table'"):
        table = pd.read_csv(client.download_artifacts(run.info.run_id, "trials.csv"))
        numbers.update(table.dropna(subset="metrics.score")["tags.trial"])
    return len(runs), len(numbers)


def measure_cpu_seconds(steps: Iterable[object]) -> float:
    """Returns the CPU time of exhausting `steps`."""
    start_time = time.process_time()
    for _ in steps:
        pass
    return time.process_time() - start_time


def measure_sync(dataset_count: int, directory: Path) -> list[object]:
    """Returns the CPU times of mirroring a finished sweep into a new store."""
    # Two configs, each computed once, give every trial real curves at little cost.
    spec = {
        "datasets": list(GENERATED_SERIES)[:dataset_count],
        "steps": 20_000,
        "fixed": {"decoder": "regression"},
        "search": {"n_ar": [12, 15]},
        "sampler": "random",
        "prune": False,
        "trials": SAMPLE_SIZE,
        "compare": ["last_value"],
        "confirm": {"selection_seeds": 1, "seeds": 2},
    }
    record = run_inline(spec, directory)
    start_time = time.process_time()
    syncer = Syncer(record, Store.from_environment(directory))
    setup_seconds = time.process_time() - start_time
    steps = syncer.write_new_trials()
    next(steps), next(steps)  # The parent run and the first trial load more libraries.
    trial_seconds = measure_cpu_seconds(steps) / (SAMPLE_SIZE - 1)
    final_seconds = measure_cpu_seconds(syncer.write_all())
    return [
        dataset_count,
        f"{setup_seconds:.1f}",
        f"{trial_seconds * 1e3:.0f}",
        f"{final_seconds:.1f}",
    ]


def measure_client_rate(point_count: int, directory: Path) -> list[object]:
    """Returns the runs a second that MLflow's client writes, at three calls each."""
    client = Store.from_environment(directory).create_client()
    from mlflow.entities import Metric, Param

    experiment_id, start_time = client.create_experiment("rate"), time.perf_counter()
    for _ in range(SAMPLE_SIZE):
        run_id = client.create_run(experiment_id).info.run_id
        points = [Metric(f"curve_{step % 5}", step, 0, step) for step in range(point_count)]
        client.log_batch(run_id, points, [Param(f"p{index}", "1") for index in range(10)])
        client.set_terminated(run_id)
    return [point_count, f"{SAMPLE_SIZE / (time.perf_counter() - start_time):.0f}"]


@app.command("costs")
def measure_costs() -> None:
    """Prints the costs of sweeps of one dataset and of six, then the rate of MLflow's client."""
    header = ["Datasets", "New store (the first with imports), s", "A trial, ms", "The rest, s"]
    with tempfile.TemporaryDirectory() as directory:
        print_table(header, (measure_sync(count, Path(directory, str(count))) for count in (1, 6)))
        rates = (measure_client_rate(count, Path(directory, f"rate-{count}")) for count in (1, 93))
        print_table(["Points a run", "Runs a second through the bare client"], rates)


if __name__ == "__main__":
    app()
