"""No source file uses a path function that reports an I/O error as absence."""

import ast
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]
PREDICATES = {"exists", "is_file", "is_dir", "lexists", "isfile", "isdir"}
GLOBS = {"glob", "rglob", "iglob"}
# Each of these searches, if an error hides a match, loses no data and changes no result.
ALLOWED_GLOBS = {
    "cla/jit/decorators.py": "another digest of the sources only recompiles the kernels",
    "sweeps/version.py": "another digest of the sources is treated as another version",
    "sweeps/executors/ray/embedded.py": "a later run removes the stale directory",
    "sweeps/reporting/staleness.py": "the next report replaces the stale figure",
    "sweeps/usercode/sources.py": "a library that is not recognised is copied like user code",
}
ALLOWED_PREDICATES = {"cla/jit/decorators.py": "a cache miss only recompiles the kernels"}


def find_calls(source, names):
    """Returns the line numbers at which source code calls a method or function of these names."""
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return [
        call.lineno
        for call in calls
        if getattr(call.func, "attr", getattr(call.func, "id", None)) in names
    ]


def test_calls_are_found_but_properties_are_not():
    source = "path.exists()\nrecord.exists\nos.path.isdir(path)\npath_exists(path)"
    assert find_calls(source, PREDICATES) == [1, 3]


@pytest.mark.parametrize("package", ["cla", "sweeps", "tracking"])
def test_sources_use_the_predicates_of_cla_files(package):
    paths = sorted((CHECKOUT / package).rglob("*.py"))
    violations = []
    for path in paths:
        name = path.relative_to(CHECKOUT).as_posix()
        forbidden = set() if name in ALLOWED_GLOBS else set(GLOBS)
        if name not in ALLOWED_PREDICATES:
            forbidden |= PREDICATES
        violations += [f"{name}:{line}" for line in find_calls(path.read_text(), forbidden)]
    assert paths
    assert violations == []
