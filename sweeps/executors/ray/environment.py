"""Temporary overrides of environment variables."""

import contextlib
import os
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets variables for a `with` block. `mock.patch.dict` would undo other threads' changes."""
    original = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - original.keys():
            os.environ.pop(name, None)
        os.environ.update(original)
