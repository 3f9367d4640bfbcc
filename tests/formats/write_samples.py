"""Writes a release's samples: `python -m tests.formats.write_samples DIRECTORY`, under it.

Beside the stored files, `expected/` holds what that release did next with each of them.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import cla
import sweeps
from sweeps.api import run_inline
from sweeps.executors.inline import InlineExecutor
from tests.formats import scenarios

USER_MODEL = """import struct


class Smooth:
    search = {"rate": {"low": 0.1, "high": 1}, "gain": {"low": 0.9, "high": 1.1}}

    def __init__(self, *, rate: float = 0.5, gain: float = 1.0, level: float = 20.0):
        self.rate, self.gain, self.level = rate, gain, level

    def step(self, value):
        self.level += self.rate * (value - self.level)
        return self.gain * self.level

    def save(self, file):
        file.write(struct.pack("<3d", self.rate, self.gain, self.level))

    @classmethod
    def load(cls, file):
        rate, gain, level = struct.unpack("<3d", file.read())
        return cls(rate=rate, gain=gain, level=level)
"""


class InterruptedExecutor(InlineExecutor):
    """Raises once it has run `remaining_count` evaluations."""

    remaining_count = 11

    async def evaluate(self, request):
        self.remaining_count -= 1
        if self.remaining_count < 0:
            raise InterruptedError
        return await super().evaluate(request)


def run_command(*arguments):
    command = [sys.executable, "-P", "-m", "sweeps", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def write_inputs():
    random = np.random.default_rng(0)
    steps = np.arange(800)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(steps, unit="h")
    price = random.choice([1.0, 1.5, 2.0], len(steps))
    cycle = 20 + steps % 6 * 3
    kw = np.where(steps % 67 == 66, np.nan, cycle - 2 * price + steps**2 % 7 / 8)
    load = pd.DataFrame({"time": times, "kw": kw, "price": price})[:260]
    load.to_csv("load.csv", index=False)
    load.kw.dropna().to_csv("plain.csv", index=False)
    sales = [
        (day, store, 10 * (index + 1) + day.weekday() * 2 + random.integers(4))
        for day in pd.date_range("2024-01-01", periods=100)
        for index, store in enumerate(["north", "south", "east"])
    ]
    pd.DataFrame(sales, columns=["day", "store", "sold"]).to_csv("stores.csv", index=False)
    Path("sensors").mkdir()
    for index in range(3):
        values = (cycle + random.normal(0, 0.5, len(steps))).round(1)
        is_faulty = np.zeros(len(steps), int)
        for start, shift in ((250, 25), (500, 6), (700, -15 - 10 * index)):
            values[start : start + 10] += shift
            is_faulty[start - 5 : start + 25] = 1
        frame = pd.DataFrame({"time": times, "kw": values.round(1), "is_faulty": is_faulty})
        frame.to_csv(f"sensors/{index}.csv", index=False)
    Path("smooth.py").write_text(USER_MODEL)


def write_holidays():
    days = pd.date_range("2024-01-01", periods=200)
    is_holiday = (np.arange(200) % 30 == 20) & (np.arange(200) > 80)
    sold = 50 + 3 * days.day_of_week + 20 * is_holiday + np.arange(200) ** 2 % 7
    stores = {"open": sold, "closed": np.where(np.arange(200) < 150, sold, 0)}
    frames = [
        pd.DataFrame({"day": days, "store": name, "sold": values, "is_holiday": 1 * is_holiday})
        for name, values in stores.items()
    ]
    pd.concat(frames).to_csv("holidays.csv", index=False)


def write_sweeps():
    expected = {}
    for name, spec in scenarios.SPECS.items():
        (path := Path(f"{name}.yaml")).write_text(json.dumps(spec, indent=1))
        with contextlib.suppress(InterruptedError):
            run_inline(
                path, "cla-runs", pool=InterruptedExecutor if name == "interrupted" else None
            )
        Path(f"expected/status/{name}.json").write_text(run_command("status", name, "--json"))
        if name != "interrupted":
            run_command("export", name, "-o", f"exports/{name}.json")
        # In a directory of its own, so that no other sweep supplies an evaluation.
        shutil.copytree(f"cla-runs/{name}", f"scratch/{name}/{name}")
        record = run_inline(path, f"scratch/{name}", **scenarios.get_extension_arguments(name))
        expected[name] = scenarios.summarize_sweep(record)
    return expected


def write_states():
    export = json.loads(Path("exports/file.json").read_text())
    for model, params in scenarios.OTHER_MODELS.items():
        config = export | {"model": model, "params": {"horizon": 1} | params}
        Path(f"exports/{model}.json").write_text(json.dumps(config))
    for name, (arguments, data, row_count) in scenarios.STATES.items():
        frame = pd.read_csv(data)
        future_row_count = 3 if "price" in frame else 0  # A known input is given for the horizon.
        seen_rows, new_rows = frame[: row_count + future_row_count].copy(), frame[row_count:].copy()
        for rows in (seen_rows, new_rows) if future_row_count else ():
            rows.loc[rows.index[-future_row_count:], "kw"] = np.nan
        seen_rows.to_csv("scratch/seen.csv", index=False)
        new_rows.to_csv(f"states/{name}.csv", index=False)
        run_command(*arguments, "scratch/seen.csv", "--state", f"states/{name}.npz")
        state = shutil.copy(f"states/{name}.npz", "scratch")
        output = run_command(*arguments, f"states/{name}.csv", "--state", state)
        Path(f"expected/states/{name}.csv").write_text(output)


def write_predictors():
    frame, expected = pd.read_csv("load.csv", parse_dates=["time"]), {}
    seen = cla.Rows(frame.kw, frame.time)[: scenarios.SEEN_ROW_COUNT]
    for name, params in scenarios.PREDICTORS.items():
        model = cla.Predictor(cla.Params(**params), seed=5, calibration=cla.Calibration.fit(seen))
        model.trace(seen)
        model.save(f"predictors/{name}.npz")
        expected[name] = scenarios.continue_predictor(model, frame)
    return expected


def write_detectors():
    frame, expected = pd.read_csv("sensors/0.csv", parse_dates=["time"]), {}
    for name, row_count in scenarios.DETECTORS.items():
        detector = cla.Detector()
        detector.run(frame.kw[:row_count], times=frame.time[:row_count])
        detector.save(f"detectors/{name}.npz")
        expected[name] = scenarios.continue_detector(detector, frame, row_count)
    return expected


def write_checkpoint():
    trainable = sweeps.CLATrainable(scenarios.TRAINABLE_CONFIG)
    trainable.step()
    trainable.save_checkpoint("checkpoint")
    return trainable.step()


def write_samples():
    directories = ["exports", "states", "predictors", "detectors", "checkpoint", "scratch"]
    for directory in [*directories, "expected/status", "expected/states"]:
        Path(directory).mkdir(parents=True)
    write_inputs()
    write_holidays()
    expected = {
        "sweeps": write_sweeps(),
        "predictors": write_predictors(),
        "detectors": write_detectors(),
        "checkpoint": write_checkpoint(),
    }
    write_states()
    for name, content in expected.items():
        Path(f"expected/{name}.json").write_text(json.dumps(content))
    shutil.rmtree("scratch")
    for path in [*Path().rglob("*.lock"), *Path().rglob("*-journal")]:
        path.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with contextlib.chdir(sys.argv[1]):
        write_samples()
