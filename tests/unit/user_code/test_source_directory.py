"""User code is imported from a private directory, as it would be from its own."""

import concurrent.futures
import inspect
import pickle
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from sweeps.usercode import capture_code, isolate_imports
from sweeps.usercode.bundle import Bundle
from tests.support.user_code import write_source


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setattr(sys, "path", list(sys.path))
    with isolate_imports():
        yield directory


def test_every_form_of_import_reaches_the_bundle_and_not_the_global_namespace(tmp_path):
    write_source(
        tmp_path / "lab" / "rates" / "fast.py", "from ..base import RATE\nDOUBLE = 2 * RATE"
    )
    write_source(tmp_path / "lab" / "base.py", "RATE = 3")
    source = """
        import math, lab.rates.fast
        import lab.base as base
        from lab.rates import fast

        def read_rates():
            from lab.base import RATE
            return lab.rates.fast.DOUBLE, base.RATE, fast.DOUBLE, RATE, math.floor(1.5)
    """
    write_source(tmp_path / "my-model.py", source)
    read_rates = capture_code("my-model.py:read_rates", tmp_path)[1].load()
    assert read_rates() == (6, 3, 6, 3, 1)
    assert "lab" not in sys.modules
    assert pickle.loads(pickle.dumps(read_rates)) is read_rates


def test_a_source_in_another_encoding_keeps_its_text(tmp_path):
    (tmp_path / "model.py").write_bytes(
        "# coding: latin-1\ndef get_unit(): return 'µ'".encode("latin-1")
    )
    assert capture_code("model.py:get_unit", tmp_path)[1].load()() == "µ"


def test_the_copy_is_private_and_is_repaired_before_an_import(tmp_path, temporary_directory):
    path = write_source(tmp_path / "model.py", "def get_file(): return __file__")
    code = capture_code("model.py:get_file", tmp_path)[1]
    copy_path = Path(inspect.getfile(code.load()))
    private_directory = temporary_directory / copy_path.relative_to(temporary_directory).parts[0]
    assert stat.S_IMODE(private_directory.stat().st_mode) == 0o700
    copy_path.write_text("raise SystemExit")
    path.unlink()
    with isolate_imports():
        assert code.load()() == str(path)


def test_concurrent_writers_leave_complete_files(tmp_path):
    text = "def run(): ...\n" + "# padding\n" * 20_000
    bundle = Bundle.from_sources(
        capture_code(f"{write_source(tmp_path / 'a.py', text)}:run", tmp_path)[1].sources
    )

    def write_and_read(index):
        own_bundle = Bundle(f"{bundle.package}{index // 8}", bundle.sources)
        return own_bundle.get_module_path(own_bundle.write_files(), "a").read_text()

    with concurrent.futures.ThreadPoolExecutor(8) as executor:
        assert set(executor.map(write_and_read, range(24))) == {text}


def test_a_traceback_names_the_users_file(run_sweep, tmp_path):
    [trial] = run_sweep(
        "class Model:\n    def step(self, value):\n        return 1 / 0\n"
    ).list_trials()
    assert f'File "{tmp_path / "model.py"}", line 3, in step\n    return 1 / 0' in trial.failure
