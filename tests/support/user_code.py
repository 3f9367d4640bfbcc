"""Users' models as source files, and small sweeps of them."""

import textwrap

import numpy as np
import pandas as pd

SCALED = """
import helper


class Model:
    def __init__(self, *, shift: float = 0.0):
        self.shift = shift

    def step(self, value):
        return helper.get_scale() * value + self.shift
"""
CACHED_HELPER = """
import functools
from pathlib import Path


@functools.cache
def get_scale():
    return float(Path(__file__).with_name("scale.txt").read_text())
"""


def write_source(path, text):
    """Writes `text` without its common indentation, and returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def write_random_walk(path, row_count=300):
    """Writes a series on which no causal model beats the last value, and returns `path`."""
    values = 100 + np.random.default_rng(0).normal(size=row_count).cumsum()
    pd.DataFrame({"x": values}).to_csv(path, index=False)
    return path


def make_spec(model, **keys):
    """Returns a minimal spec. A path as `model` stands for the class `Model` in that file."""
    return {
        "name": "user",
        **({} if "datasets" in keys else {"datasets": ["sine"], "steps": 200}),
        "model": model if isinstance(model, str | type) else f"{model}:Model",
        "search": {},
        "compare": [],
        "confirm": False,
        **keys,
    }
