"""Hypothesis settings and strategies for the fuzz tests."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_N_EXAMPLES = os.environ.get("FUZZ_EXAMPLES")

# Seeded and quick, unless FUZZ_EXAMPLES asks for a longer search. The deadline detects a hang.
fuzzing = settings(
    max_examples=int(_N_EXAMPLES or 100),
    derandomize=not _N_EXAMPLES,
    deadline=120_000,
    database=None,
    suppress_health_check=list(HealthCheck),
)

EDGE_CASE_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 40, 0.5, 10**30, -(10**30), 1e308, 1e-320),
    *(
        float("nan"),
        float("inf"),
        "",
        " ",
        "default",
        "%",
        "%Y",
        "~nobody-here/x",
        "a\0b",
        "x" * 300,
    ),
    *([], {}, [[]], [None], [1, "a"], [{}], {"low": 0, "high": 1}, {"low": -1e308, "high": 1e308}),
]


def mutate_document(document, words=()):
    """Returns a strategy for a JSON value with some entries replaced, added or deleted."""
    values = st.sampled_from([*EDGE_CASE_VALUES, *words])

    @st.composite
    def draw_document(draw):
        edited = copy.deepcopy(document)
        for _ in range(draw(st.integers(1, 3))):
            parent, key = draw(st.sampled_from(list(_list_entries(edited))))
            operation = draw(st.sampled_from(["replace", "replace", "add", "drop"]))
            if operation == "drop" and len(parent) > 1:
                del parent[key]
                continue
            if operation == "add" and words and isinstance(parent, dict):
                key = draw(st.sampled_from(words))
            parent[key] = copy.deepcopy(draw(values))
        return edited

    return draw_document()


def corrupt_bytes(content, fragments=()):
    """Returns a strategy for copies of `content` with a few byte ranges replaced, or truncated."""
    fragment = st.binary(max_size=4) | st.sampled_from([b"", b"\xff" * 4, *fragments])

    @st.composite
    def draw_bytes(draw):
        damaged, rng = bytearray(content), draw(st.randoms(use_true_random=False))
        for _ in range(draw(st.integers(1, 4))):
            start, new = rng.randrange(len(damaged) + 1), draw(fragment)
            removed_count = draw(
                st.sampled_from([len(new), len(new), len(new), 0, 7, len(content)])
            )
            damaged[start : start + removed_count] = new
        return bytes(damaged)

    return draw_bytes()


def _list_entries(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _list_entries(node[key])
