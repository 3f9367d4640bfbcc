import re

import pytest

from docs.reference import DOCS
from tests.support.searches import read_results, small_spec, sweep  # noqa: F401

SMOOTH = """
from rates import SCALE


class Smooth:
    search = {"rate": {"low": 0.1, "high": 1}}

    def __init__(self, *, rate: float = 0.5, fails_above: float = 9.0):
        self.rate, self.fails_above, self.level = rate * SCALE, fails_above, 0.0

    def step(self, value):
        if self.rate > self.fails_above:
            raise KeyError("too fast")
        self.level += self.rate * (value - self.level)
        return self.level
"""


@pytest.fixture
def work_directory(tmp_path, monkeypatch):
    """The working directory, with the manual's examples and a model that imports a second file."""
    page = (DOCS / "extending.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    names = ["esn.py", "neighbours.py", "esn.yaml", "losses.py", "smooth.py", "rates.py"]
    for name, text in zip(names, [*blocks, SMOOTH, "SCALE = 1.0\n"], strict=True):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def smooth(work_directory):
    return {
        "name": "smooth",
        "datasets": ["sine"],
        "steps": 300,
        "model": "smooth.py:Smooth",
        "trials": 10,
        "compare": [],
        "confirm": False,
    }
