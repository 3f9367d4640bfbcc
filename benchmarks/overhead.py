"""What Ray, Optuna and MLflow add to a sweep, and the same sweep under a stock Tuner.

CPU time is the whole machine's, so run this with nothing else going on.
"""

import contextlib
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import typer

import sweeps
from benchmarks.table import print_table
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.evaluation.request import EvaluationRequest
from sweeps.record import Record
from sweeps.tasks.forecasting.evaluation import evaluate

# This parameter changes the forecasts but not the work, so both tools do the same work.
SEARCH = {"bucket_value_rate": {"low": 0.01, "high": 1.0}}


def find_step_count(seconds: float) -> int:
    """Returns a length of the logistic series that takes about this long."""
    steps = 50_000
    for _ in range(4):
        series = load_series(SyntheticDatasetSpec(series="logistic"), steps=steps, horizon=1)
        start_time = time.process_time()
        evaluate(EvaluationRequest("", "cla", {"horizon": 1}, 0, 0), series)
        spent = time.process_time() - start_time
        steps = max(round(steps * seconds / spent / 1000) * 1000, 5000)
    return steps


def time_process(*arguments: object) -> tuple[float, float]:
    """Returns the wall and CPU seconds of a Python process and all that it starts."""

    def get_busy_seconds() -> float:
        times = psutil.cpu_times()
        return times.user + times.nice + times.system + times.irq + times.softirq

    started, before = time.perf_counter(), get_busy_seconds()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started, get_busy_seconds() - before


def time_our_sweep(directory: Path, steps: int, trial_count: int) -> tuple[float, float]:
    spec = {"datasets": ["logistic"], "steps": steps, "search": SEARCH, "trials": trial_count}
    path = directory / "ours.json"
    path.write_text(json.dumps(spec | {"seeds": 1, "confirm": False, "compare": []}))
    return time_process("-m", "sweeps", "run", path, "--dir", directory)


def count_trial_points(database: Path) -> int:
    """Returns the number of metric points of the median run."""
    query = "SELECT count(*) AS n FROM metrics GROUP BY run_uuid ORDER BY n"
    with contextlib.closing(sqlite3.connect(database)) as connection:
        counts = connection.execute(query).fetchall()
    return counts[len(counts) // 2][0]


app = typer.Typer()


@app.command("cost")
def measure_cost(trial_count: int = 200) -> None:
    """One-second evaluations: the added CPU time, and how busy the workers are."""
    with tempfile.TemporaryDirectory() as name:
        wall, cpu = time_our_sweep(Path(name), find_step_count(1.0), trial_count)
        record = Record(Path(name, "ours"))
        trials = record.list_trials()
        entries = [*trials, *record.confirmation.measured]
        results = record.get_results({key for entry in entries for key in entry.keys[0]})
        work = sum(result.cpu_seconds for result in results)
        # Start-up ends with the first result.
        worker_count = psutil.cpu_count()
        span = (trials[-1].finished - trials[worker_count - 1].finished).total_seconds()
        later = record.get_results(trial.keys[0][0] for trial in trials[worker_count:])
        busy = sum(result.cpu_seconds for result in later) / (worker_count * span)
    print_table(
        ["Wall", "Evaluations' CPU", "All else, start-up included", "Workers busy"],
        [
            [
                f"{wall:.0f} s",
                f"{work:.0f} s",
                f"{cpu - work:.1f} s, {cpu / work - 1:.1%}",
                f"{busy:.1%}",
            ]
        ],
    )


@app.command("race")
def compare_with_tuner(trial_count: int = 200) -> None:
    """Evaluations of 0.3 s, end to end, against Tuner, OptunaSearch and MLflowLoggerCallback."""
    steps = find_step_count(0.3)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        ours = time_our_sweep(directory, steps, trial_count)
        tuner_times = time_process(
            "-m", "benchmarks.overhead", "tuner", directory, steps, trial_count
        )
        points = [count_trial_points(directory / file) for file in ("mlflow.db", "tuner.db")]
    print_table(
        ["", "Wall", "CPU", "Metric points a trial"],
        [
            [label, f"{wall:.1f} s", f"{cpu:.0f} s", point_count]
            for label, (wall, cpu), point_count in zip(
                ["cla-sweep", "Tuner"], [ours, tuner_times], points, strict=True
            )
        ],
    )


@app.command("tuner", hidden=True)
def run_tuner(directory: Path, steps: int, trial_count: int) -> None:
    """The stock set-up at its best: our quick Ray, reused actors, few reports, no other loggers."""
    import os

    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
    os.chdir(directory)
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    space = {name: tune.uniform(ends["low"], ends["high"]) for name, ends in SEARCH.items()}
    with sweeps.embedded_ray():
        results = tune.Tuner(
            sweeps.CLATrainable,
            param_space={"datasets": ["logistic"], "steps": steps, "iterations": 8, **space},
            tune_config=tune.TuneConfig(
                metric="score",
                mode="min",
                num_samples=trial_count,
                search_alg=OptunaSearch(seed=0),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=str(directory / "tune"),
                callbacks=[
                    MLflowLoggerCallback(f"sqlite:///{directory}/tuner.db", experiment_name="t")
                ],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    if results.num_errors:
        raise results.errors[0]


if __name__ == "__main__":
    app()
