"""Injects faults into a small sweep, whose record and MLflow runs must equal a fault-free run's."""

import collections
import contextlib
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._raylet import AuthenticationTokenLoader

from benchmarks.chaos.faults import fill_disk, truncate_file
from sweeps.executors.ray import embedded_ray
from sweeps.record import Record

SPEC = {
    "name": "chaos",
    "datasets": ["logistic", "combined_sine_2"],
    "steps": 6000,
    "search": {"n_ar": {"low": 8, "high": 19}, "permanence_increment": {"low": 0.02, "high": 0.3}},
    "trials": 30,
    "seeds": 2,
    "compare": ["last_value"],
    "confirm": {"selection_seeds": 2, "seeds": 3},
}
FILES = ("evaluations.db", "sweep.json", "study.journal", "data/0.npz", "../mlflow.db")
FAULTS_PER_SWEEP = 15
POLL_INTERVAL_SECONDS = 0.05


class Sweep:
    """The sweep's driver, which is restarted after each failure as its error message instructs."""

    def __init__(self, disk: Path) -> None:
        self.disk, self.directory, self.log = disk, disk / "runs" / "chaos", disk.with_name("log")
        shutil.rmtree(self.directory.parent, ignore_errors=True)
        disk.with_name("spec.yaml").write_text(json.dumps(SPEC))
        self.log.write_text("")
        self.committed_results: dict[str, Any] = {}
        self.start_driver()

    def start_driver(self) -> None:
        token = AuthenticationTokenLoader.instance().get_raw_token(ignore_auth_mode=True)
        command = [
            sys.executable,
            "-m",
            "sweeps",
            "run",
            "spec.yaml",
            "--dir",
            self.directory.parent,
        ]
        with self.log.open("a") as log:
            self.driver = subprocess.Popen(
                [*command, "--address", ray.get_runtime_context().gcs_address],
                cwd=self.disk.parent,
                env=os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token},
                stdout=log,
                stderr=log,
            )

    def kill_process_tree(self) -> None:
        """Kills the driver and its MLflow process together, which simulates a power failure."""
        with contextlib.suppress(psutil.Error):
            for process in [self.driver, *psutil.Process(self.driver.pid).children()]:
                process.kill()
        self.driver.wait()

    @property
    def is_running(self) -> bool:
        if self.driver.poll():
            message = self.log.read_text().rpartition("cla-sweep: ")[2]
            if "evaluations.db is damaged" in message:
                (self.directory / "evaluations.db").unlink()
            elif not re.search("same command|rerun", message, re.IGNORECASE):
                sys.exit(
                    f"The driver failed without recovery instructions:\n{self.log.read_text()}"
                )
            self.start_driver()
        return self.driver.returncode is None

    def read_evaluations(self) -> dict[str, Any]:
        """Returns the stored results with their CPU times, which change if one is run again."""
        with contextlib.suppress(sqlite3.DatabaseError):
            return dict(
                _run_query(self.directory / FILES[0], "SELECT key, result FROM evaluations")
            )
        return {}

    def wait_for_evaluations(self, evaluation_count: float) -> None:
        while self.is_running and len(self.read_evaluations()) < evaluation_count:
            time.sleep(POLL_INTERVAL_SECONDS)

    def collect_results(self) -> dict[str, Any]:
        """Waits for the sweep to finish, and returns the results that faults must not change."""
        while self.is_running:
            time.sleep(POLL_INTERVAL_SECONDS)
        if "to catch up: cla-sweep sync" in self.log.read_text()[-2000:]:
            sync = [sys.executable, "-m", "sweeps", "sync", "--dir", self.directory.parent]
            subprocess.run(sync, check=True, capture_output=True)
        record, store = Record(self.directory), self.directory / FILES[-1]

        def query_mlflow(columns: str, table: str) -> list[Any]:
            runs = "runs JOIN experiments AS e USING (experiment_id)"
            where = f"LEFT JOIN {table} USING (run_uuid) WHERE e.name = 'chaos'"
            return sorted(
                _run_query(store, f"SELECT runs.name, {columns} FROM {runs} {where}"), key=repr
            )

        return {
            "Trials": [
                trial.model_dump(exclude={"started", "finished", "cpu_seconds"})
                for trial in record.list_trials()
            ],
            "Evaluations": sorted(
                (result.key, result.score) for result in record.get_results(self.read_evaluations())
            ),
            "Winner and verdict": [record.outcome],
            "MLflow parameters": query_mlflow("status, key, value", "params"),
            "MLflow points": [
                point
                for point in query_mlflow("key, step, value", "metrics")
                if "cpu_seconds" not in str(point)
            ],
            "Tracebacks": self.log.read_text().split("Traceback")[1:],
            "Stored rows lost or recomputed": list(
                self.committed_results.items() - self.read_evaluations().items()
            ),
        }


def _run_query(path: Path, query: str) -> list[Any]:
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=rw", 60, uri=True)) as database:
        return database.execute(query).fetchall()


def _find_workers(prefix: str) -> list[psutil.Process]:
    workers = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "".join(process.cmdline()).startswith(prefix):
                workers.append(process)
    return workers


def _find_busy_worker(sweep: Sweep) -> psutil.Process | None:
    while sweep.is_running:
        if busy_workers := _find_workers("ray::run_evaluation"):
            return busy_workers[0]
        time.sleep(POLL_INTERVAL_SECONDS)
    return None


# Each fault returns its name, or None if it found no target.


def kill_driver(sweep: Sweep, rng: random.Random) -> str | None:
    sweep.driver.kill()
    sweep.driver.wait()
    sweep.start_driver()
    return "SIGKILL to the driver"


def kill_worker(sweep: Sweep, rng: random.Random) -> str | None:
    with contextlib.suppress(psutil.Error):
        if worker := _find_busy_worker(sweep):
            worker.kill()
            return "SIGKILL to a worker that is evaluating"
    return None


def limit_worker_memory(sweep: Sweep, rng: random.Random) -> str | None:
    """Limits a worker's address space to its current size for one second."""
    if not (worker := _find_busy_worker(sweep)):
        return None
    with contextlib.suppress(psutil.Error):
        original_limits = worker.rlimit(psutil.RLIMIT_AS)
        worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms, original_limits[1]))
        time.sleep(1)
        worker.rlimit(psutil.RLIMIT_AS, original_limits)
    return "No more memory for a worker"


def exhaust_disk(sweep: Sweep, rng: random.Random) -> str | None:
    with fill_disk(sweep.disk, rng), contextlib.suppress(subprocess.TimeoutExpired):
        sweep.driver.wait(5)
    return "A full disk during a sweep"


def truncate_record_file(sweep: Sweep, rng: random.Random) -> str | None:
    if not (path := sweep.directory / rng.choice(FILES)).exists():
        return None
    sweep.kill_process_tree()
    truncate_file(path, rng)
    if path.name == FILES[0]:
        sweep.committed_results.clear()
    sweep.start_driver()
    return f"A power failure, and {path.name} truncated"


def truncate_kernel_cache(sweep: Sweep, rng: random.Random) -> str | None:
    sweep.kill_process_tree()
    truncate_file(
        rng.choice(sorted(Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*run_steps*.nb?"))), rng
    )
    for worker in _find_workers("ray::IDLE") + _find_workers("ray::run_evaluation"):
        with contextlib.suppress(psutil.Error):
            worker.kill()
    sweep.start_driver()
    return "A power failure, and the kernel cache truncated"


FAULT_WEIGHTS: dict[Callable[[Sweep, random.Random], str | None], float] = {
    kill_driver: 5,
    kill_worker: 5,
    limit_worker_memory: 5,
    exhaust_disk: 5,
    truncate_record_file: 7,
    truncate_kernel_cache: 1,
}


def inject_faults(
    disk: Path, rng: random.Random, fault_count: int, fault_counts: collections.Counter[str]
) -> list[list[Any]]:
    """Runs sweeps until `fault_count` faults are injected. Returns a row for each comparison."""
    mismatch_counts: collections.Counter[str] = collections.Counter()
    with embedded_ray(2):
        expected, sweep_count = Sweep(disk).collect_results(), 0
        while remaining_count := fault_count - fault_counts.total():
            sweep, sweep_count = Sweep(disk), sweep_count + 1
            # Progress is the fraction of evaluations stored, so it is independent of CPU speed.
            # Values below 0 fall in the startup, and those above 1 in the shutdown.
            for progress in sorted(
                rng.uniform(-0.1, 1.1) for _ in range(min(remaining_count, FAULTS_PER_SWEEP))
            ):
                sweep.wait_for_evaluations(min(progress, 1) * len(expected["Evaluations"]))
                time.sleep(rng.random() * (0.1 if 0 < progress < 1 else 2))
                sweep.committed_results |= sweep.read_evaluations()
                [fault] = rng.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()))
                if sweep.is_running and (name := fault(sweep, rng)):
                    fault_counts[name] += 1
            for category, actual in sweep.collect_results().items():
                if actual != expected[category]:
                    mismatch_counts[category] += 1
                    differences = [
                        item
                        for item in actual + expected[category]
                        if (item in actual) != (item in expected[category])
                    ]
                    print(
                        f"Sweep {sweep_count} differs in {category}: {differences[:5]}",
                        file=sys.stderr,
                    )
            print(f"{fault_counts.total()} faults", file=sys.stderr)
    return [
        [category, f"{len(items):,}", sweep_count, mismatch_counts[category]]
        for category, items in expected.items()
    ]
