"""Measures the wall time of each command. The kernels' cache must be warm."""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import typer

import cla
from benchmarks.table import print_table
from sweeps.api import run_inline
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.evaluation.request import EvaluationRequest
from sweeps.models.user.declaration import capture_model
from sweeps.record import Record
from sweeps.tasks.forecasting.evaluation import evaluate

COMMAND = str(Path(sys.executable).with_name("cla-sweep"))


def time_command(directory: Path, *arguments: str, exit_code: int = 0, repeats: int = 3) -> str:
    """Returns a command's median wall time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.run(
            [COMMAND, *arguments], cwd=directory, capture_output=True, text=True
        )
        times.append(time.perf_counter() - started)
        if process.returncode != exit_code:
            raise RuntimeError(process.stderr)
    return f"{statistics.median(times):.2f} s"


def time_first_page(directory: Path) -> str:
    started = time.perf_counter()
    with subprocess.Popen(
        [COMMAND, "ui", "big"], cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            link = server.stdout.readline().decode().split()[-1]
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link).read()
            return f"{time.perf_counter() - started:.1f} s"
        finally:
            server.terminate()


def measure_commands(directory: Path) -> Iterator[list[str]]:
    yield ["`--help`", time_command(directory, "--help")]
    yield [
        "A refused spec",
        time_command(directory, "run", "alpha", "--set", "fixed.n_ar=99", exit_code=2),
    ]
    started = time.time()
    yield ["`run quickstart`", time_command(directory, "run", "quickstart", repeats=1)]
    first = Record(directory / "cla-runs" / "quickstart").list_trials()[0].finished.timestamp()
    yield ["Its first trial's result", f"{first - started:.1f} s"]

    yield ["`curves quickstart`", time_command(directory, "curves", "quickstart")]

    spec = {"name": "big", "datasets": ["logistic", "sine"], "steps": 1000, "trials": 1000}
    run_inline(spec, directory / "cla-runs")
    for command in ("status", "trials", "export"):
        yield [f"`{command}`, 1,000 trials", time_command(directory, command, "big")]
    yield [
        "`sync`, 1,000 trials into an empty view",
        time_command(directory, "sync", "big", repeats=1),
    ]
    yield ["`report`, 1,000 trials", time_command(directory, "report", "big", repeats=1)]
    figures = ["report", "big", "--figures", "paper"]
    yield ["The same with `--figures`", time_command(directory, *figures, repeats=1)]
    yield ["`ui`, up to its first page", time_first_page(directory)]


class Echo:
    def step(self, value: float) -> float:
        return value


def time_calls(call: Callable[[], object], n_calls: int, n_rows: int = 1) -> str:
    call()
    return f"{timeit.timeit(call, number=n_calls) / n_calls / n_rows * 1e6:,.2f} µs"


def measure_python() -> Iterator[list[str]]:
    series = load_series(SyntheticDatasetSpec(series="logistic"), steps=100_000, horizon=1)
    name, code = capture_model(Echo, Path())
    request = EvaluationRequest("", name, {"horizon": 1}, 0, 0, code={name: code})
    yield [
        "A row of a user's empty `step`, scored",
        time_calls(lambda: evaluate(request, series), 3, 100_000),
    ]
    model, detector = cla.Predictor(cla.Params(alpha=0.25)), cla.Detector()
    model.trace(series.rows[:30_000])
    yield ["`inspect`, two layers", time_calls(model.inspect, 5)]
    yield ["The same without synapses", time_calls(lambda: model.inspect(synapses=False), 500)]
    yield ["A row of `Detector.run`", time_calls(lambda: detector.trace(series.rows), 1, 100_000)]
    values = iter(series.rows.values.tolist())
    yield ["`Detector.step`", time_calls(lambda: detector.step(next(values)), 5000)]


def main() -> None:
    print_table(["In Python", "Time"], measure_python())
    with tempfile.TemporaryDirectory() as directory:
        print_table(["Command", "Wall time"], measure_commands(Path(directory)))


if __name__ == "__main__":
    typer.run(main)
