"""Identifies the code that computes results, so that two versions never mix in one sweep."""

import functools
import importlib.metadata
from pathlib import Path

import cla
from sweeps.digests import digest_bytes

PACKAGES = (Path(cla.__file__).parent, Path(__file__).parent)
"""The directories of the code that computes results."""

_LIBRARIES = ("numpy", "numba", "keras", "jax")


@functools.cache
def get_code_version() -> str:
    """Returns a digest of this installation's sources, and its numerical libraries' versions."""
    paths = [path for package in PACKAGES for path in sorted(package.rglob("*.py"))]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)  # Normalises newlines.
    libraries = (f"{name} {importlib.metadata.version(name)}" for name in _LIBRARIES)
    return ", ".join([f"source {digest_bytes(source.encode(), length=12)}", *libraries])


def format_version_mismatch(machine: str, *, there: str, here: str) -> str:
    """Returns the error message for a `machine` whose code version differs from this one's."""
    return (
        f"{machine} has another version of the code.\n  there: {there}\n  here:  {here}\n"
        "Install the same version everywhere (`ray up` does), then repeat the command"
    )
