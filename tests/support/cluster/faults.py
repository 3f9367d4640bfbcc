"""Lets a test see each evaluation start in a real worker, hold it there, crash it or hang it."""

import collections
import ctypes
import json
import os
import socket
import time
from pathlib import Path
from typing import NamedTuple

_DIRECTORY_VARIABLE = "CLA_TEST_FAULTS"
_COMPILE_SECONDS = "CLA_TEST_COMPILE_SECONDS"


class Start(NamedTuple):
    key: str
    host: str
    pid: int


class Faults:
    """The test's side. Workers take part if Ray was started with `variables`."""

    def __init__(self, directory):
        self._directory = Path(directory)
        self.variables = {
            "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": "faults.install_faults",
            "PYTHONPATH": str(Path(__file__).parent),
            _DIRECTORY_VARIABLE: str(directory),
        }

    def reset(self, *, hold_after=None, crash=None, hang=None):
        """Forgets all starts. `crash` and `hang` give the parameters of the evaluations to hit."""
        (self._directory / "starts").write_text("")
        self._write_rules(hold_after=hold_after, crash=crash, hang=hang)

    def hold_after(self, n_starts):
        """Makes the evaluations that start after the first `n_starts` wait."""
        self._write_rules(**self._read_rules() | {"hold_after": n_starts})

    def release(self):
        self.hold_after(None)

    @property
    def starts(self):
        lines = (self._directory / "starts").read_text().splitlines()
        return [Start(*json.loads(line)) for line in lines]

    @property
    def compilation_count(self):
        """How often the simulated compilation has run."""
        return len((self._directory / "compiled").read_text().splitlines())

    @property
    def held(self):
        return self.starts[self._read_rules()["hold_after"] :]

    @property
    def repeated_keys(self):
        """The keys that were started more than once."""
        counts = collections.Counter(start.key for start in self.starts)
        return {key for key, count in counts.items() if count > 1}

    def wait_until_held(self, n_evaluations, process=None):
        wait_until(lambda: len(self.held) >= n_evaluations, process)
        return self.held

    def apply_rules(self, task):
        """The worker's side: what happens to an evaluation as it starts."""
        start = Start(task.key, socket.gethostname(), os.getpid())
        with (self._directory / "starts").open("a") as file:
            file.write(json.dumps(start) + "\n")
        while self._read_rules()["hold_after"] is not None and start in self.held:
            time.sleep(0.1)
        rules = self._read_rules()
        if rules["crash"] and rules["crash"].items() <= task.params.items():
            os._exit(1)
        if rules["hang"] and rules["hang"].items() <= task.params.items():
            hang_forever()

    def _read_rules(self):
        return json.loads((self._directory / "rules").read_text())

    def _write_rules(self, **rules):
        (self._directory / "draft").write_text(json.dumps(rules))
        (self._directory / "draft").replace(self._directory / "rules")


def hang_forever():
    """Never returns, and holds the interpreter's lock as compiled code may."""
    while True:
        ctypes.PyDLL(None).sleep(3600)


def install_faults():
    from sweeps.tasks.forecasting import evaluation

    faults, evaluate = Faults(os.environ[_DIRECTORY_VARIABLE]), evaluation.evaluate

    def evaluate_with_faults(task, series):
        faults.apply_rules(task)
        return evaluate(task, series)

    evaluation.evaluate = evaluate_with_faults
    if _COMPILE_SECONDS in os.environ:
        simulate_empty_kernel_cache(is_worker=True)


def simulate_empty_kernel_cache(*, is_worker):
    """Makes compiling a sleep that ends CLA_TEST_COMPILE_SECONDS after a worker first needs it."""
    import cla

    needed, compiled = (
        Path(os.environ[_DIRECTORY_VARIABLE], name) for name in ("needed", "compiled")
    )

    def kernels_are_cached():
        if is_worker:
            needed.touch()
        return compiled.exists()

    def compile_kernels():
        wait_until(needed.exists)
        time.sleep(float(os.environ[_COMPILE_SECONDS]))
        with compiled.open("a") as file:
            print("worker" if is_worker else "background", file=file)

    cla.kernels_are_cached, cla.compile_kernels = kernels_are_cached, compile_kernels


def wait_until(is_done, process=None, *, timeout_seconds=300):
    """Waits for a condition, and fails at once if the process that should bring it about ends."""
    deadline = time.monotonic() + timeout_seconds
    while not is_done():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
