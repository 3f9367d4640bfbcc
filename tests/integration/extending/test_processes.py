"""User code with Numba's cache, child processes, Ray workers, Ctrl-C and a debugger."""

import signal
import subprocess
import sys
import time

import pytest

import sweeps
from sweeps.api import run_inline
from sweeps.errors import SweepError
from sweeps.record import Record
from sweeps.record.winner import require_winner
from sweeps.reporting.mirror import sync_sweep
from sweeps.usercode import capture_code, isolate_imports
from tests.support.user_code import CACHED_HELPER, SCALED, make_spec, write_source

COMPILED = """
from pathlib import Path

from numba import njit

SCALE = float(Path(__file__).with_name("scale.txt").read_text())


@njit({signature}cache=True)
def scale(value):
    return SCALE * value


class Model:
    def step(self, value):
        return scale(value)
"""
POOLED = """
import multiprocessing

OFFSET = 0.0


def shift(value):
    return value + OFFSET


class Model:
    def __init__(self):
        with multiprocessing.Pool(1) as pool:
            self.offset = pool.apply_async(shift, [0.0]).get(120)

    def step(self, value):
        return value + self.offset
"""
RUN_SCRIPT = """
if __name__ == "__main__":
    from sweeps.usercode import capture_code

    print(capture_code(Model, None)[1].load()().step(3.0))
"""


@pytest.mark.parametrize("signature", ["", "'float64(float64)', "], ids=["lazy", "eager"])
def test_numbas_cache_is_used_until_a_compiled_constant_changes(signature, tmp_path):
    write_source(tmp_path / "model.py", COMPILED.format(signature=signature))

    def call_function(scale):
        (tmp_path / "scale.txt").write_text(scale)
        with isolate_imports():
            function = capture_code("model.py:scale", tmp_path)[1].load()
            return function(1.0), function.stats.cache_hits.total()

    assert call_function("2") == (2, 0)
    call_function("2")  # The first import deletes even the entries that it has just compiled.
    assert call_function("2") == (2, 1)
    assert call_function("3")[0] == 3


def test_a_sweep_leaves_the_users_own_numba_cache_usable(tmp_path):
    path = write_source(tmp_path / "model.py", COMPILED.format(signature=""))
    (tmp_path / "scale.txt").write_text("1")
    assert require_winner(run_inline(make_spec(path), tmp_path / "runs"))[0].score == 1
    program = [sys.executable, "-c", "import model; print(model.scale(2.0))"]
    assert subprocess.check_output(program, cwd=tmp_path, text=True) == "2.0\n"


def test_a_scripts_class_can_use_a_process_pool(tmp_path):
    # The script's child processes get the copy, in which `OFFSET` has its value at capture.
    script = POOLED + RUN_SCRIPT.replace("    print(", "    OFFSET = 1.0\n    print(")
    program = [sys.executable, write_source(tmp_path / "script.py", script)]
    assert subprocess.check_output(program, text=True) == "4.0\n"


def test_ray_workers_run_process_pools_see_edits_and_fail_checks(tmp_path):
    def run_sweep(path, **keys):
        return sweeps.run(make_spec(path, **keys), dir=tmp_path / "runs", quiet=True)

    # Not beside the model, so it is not in the bundle.
    library = write_source(tmp_path / "library" / "helper.py", CACHED_HELPER).parent
    source = f"import sys\nsys.path.append({str(library)!r})\n{SCALED}"
    path = write_source(tmp_path / "scaled.py", source)
    with sweeps.embedded_ray(1):
        (library / "scale.txt").write_text("1")
        assert run_sweep(path).best["score"] == 1
        (library / "scale.txt").write_text("2")
        assert run_sweep(path, name="edited").best["score"] > 2
        pooled_path = write_source(tmp_path / "pooled.py", POOLED)
        assert run_sweep(pooled_path, name="pooled").best["score"] == 1
        source = """
            import random

            class Model:
                def __init__(self, *, mode: int = 0):
                    self.mode = mode

                def step(self, value):
                    return value + (random.random() / 100 if self.mode == 1 else 1)
        """
        with pytest.raises(SweepError, match="no winner: Model is not deterministic"):
            run_sweep(write_source(path, source), name="random", search={"mode": [0, 1, 2]})
    assert sync_sweep(Record(tmp_path / "runs" / "random")) is None


def start_inline_command(directory, statement, timeout):
    """Starts `run --workers 0` on a model whose first step runs `statement`."""
    source = f"""
        import math, os, time
        from numba import njit

        @njit
        def loop_forever(value):
            while value > -2:
                value = math.sin(value)
            return value

        class Model:
            def step(self, value):
                if not os.environ.get("HAS_STEPPED"):
                    os.environ["HAS_STEPPED"] = "1"
                    {statement}
                return value
    """
    write_source(directory / "model.py", source)
    spec = "{datasets: [sine], steps: 50, model: 'model.py:Model', compare: [], confirm: false}"
    write_source(directory / "user.yaml", spec)
    arguments = ["run", "user.yaml", "--workers", "0", "--set", f"timeout={timeout}"]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "sweeps", *arguments],
        cwd=directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize("call", ["time.sleep(600)", "loop_forever(value)"])
@pytest.mark.usefixtures("without_mlflow")
def test_one_ctrl_c_stops_a_hanging_model(call, tmp_path):
    statement = f"loop_forever(-3.0); print('hanging', flush=True); {call}"
    with start_inline_command(tmp_path, statement, timeout=600) as process:
        try:
            assert process.stdout.readline() == "hanging\n"
            time.sleep(0.2)  # The model enters `call`.
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()


@pytest.mark.usefixtures("without_mlflow")
def test_time_at_a_breakpoint_does_not_count_against_the_timeout(tmp_path):
    with start_inline_command(tmp_path, "breakpoint()", timeout=1) as process:
        try:
            assert "step()" in process.stdout.readline()
            commands = "import time; time.sleep(2)\np value * 0 + 42\ncontinue\n"
            stdout, stderr = process.communicate(commands, timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0, stderr
    assert "42.0" in stdout
