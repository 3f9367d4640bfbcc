"""Keeps a sweep's directory, and all in it, no more readable than the sweep's inputs."""

import contextlib
from pathlib import Path

from cla.io.files import path_exists
from cla.io.permissions import Sources, restrict_permissions
from sweeps.spec import Spec


def list_input_paths(spec: Spec) -> Sources:
    """Returns the data, label and code files that a sweep copies, and None for in-memory ones.

    A file that does not exist is left out: the sweep was submitted from another machine.
    """
    return [path for path in spec.input_paths if path is None or _may_exist(path)]


def restrict_contents(directory: Path) -> None:
    """Makes everything below `directory` no more readable than it, since copies keep modes."""
    for parent, directory_names, file_names in directory.walk():
        for path in (parent / name for name in (*directory_names, *file_names)):
            # The directory itself guards a file that another account owns.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if not path.is_symlink():
                    restrict_permissions(path, [directory])


def _may_exist(path: Path) -> bool:
    try:
        return path_exists(path)
    except PermissionError:
        return True
