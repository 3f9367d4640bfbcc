"""The compilation cache, on a copy of the package with a small kernel of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cla

PROBE = """
from cla.kernels.arithmetic import approximate_exp
from cla.jit.decorators import entry_point
from cla.jit.state import State

class Box(State):
    content: float

@entry_point
def probe(box):
    box.content = approximate_exp(box.content)
"""
REPORT = """
from cla.jit.decorators import is_cached
from cla.kernels.probe import Box, probe
was_cached, box = is_cached(probe), Box()
box.content = 1
probe(box)
print(f"{box.content:.3f} foreseen={was_cached} loaded={bool(probe.stats.cache_hits)}")
"""
COMPILED, LOADED = "foreseen=False loaded=False", "foreseen=True loaded=True"


@pytest.fixture
def kernels(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cla.__file__).parent, tmp_path / "cla", ignore=ignored)
    (tmp_path / "cla/kernels/probe.py").write_text(PROBE)
    return tmp_path / "cla/kernels"


def start_process(kernels, code=REPORT, **settings):
    root = kernels.parents[1]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"XDG_CACHE_HOME": str(root / "user-cache"), **settings}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)


def wait_for_output(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.strip()


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_racing_processes_agree_and_an_edit_elsewhere_is_noticed(kernels):
    processes = [start_process(kernels) for _ in range(8)]
    assert {wait_for_output(process).split()[0] for process in processes} == {"2.717"}
    assert wait_for_output(start_process(kernels)) == f"2.717 {LOADED}"
    replace_in_file(kernels / "arithmetic.py", "_N_SQUARINGS = 10", "_N_SQUARINGS = 1")
    assert wait_for_output(start_process(kernels)) == f"2.250 {COMPILED}"
    # Kernels take the positions of a row's signals from there.
    replace_in_file(kernels.parent / "fields.py", "VALUE, CHANGE,", "CHANGE, VALUE,")
    assert wait_for_output(start_process(kernels)) == f"2.250 {COMPILED}"


def test_an_unwritable_package_directory(kernels):
    # A file at the directory's path also blocks root, which permissions would not.
    (kernels / "__pycache__").touch()
    assert wait_for_output(start_process(kernels)) == f"2.717 {COMPILED}"
    assert wait_for_output(start_process(kernels)) == f"2.717 {LOADED}"
    assert (
        wait_for_output(start_process(kernels, XDG_CACHE_HOME=str(kernels / "probe.py")))
        == f"2.717 {COMPILED}"
    )


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_recompiled(kernels, suffix):
    wait_for_output(start_process(kernels))
    [path] = kernels.glob(f"__pycache__/probe*.{suffix}")
    os.truncate(path, path.stat().st_size // 2)
    assert wait_for_output(start_process(kernels)).startswith("2.717")
    assert wait_for_output(start_process(kernels)) == f"2.717 {LOADED}"


def test_a_touched_source_is_compiled_once(kernels):
    wait_for_output(start_process(kernels))
    os.utime(kernels / "probe.py", (1e9, 1e9))
    assert wait_for_output(start_process(kernels)) in (f"2.717 {COMPILED}", f"2.717 {LOADED}")
    assert wait_for_output(start_process(kernels)) == f"2.717 {LOADED}"
