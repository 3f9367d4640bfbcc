"""Invalidates a user's Numba cache when the constants compiled into it have changed."""

import uuid
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from cla.io.files import list_directory
from sweeps.digests import digest_bytes
from sweeps.usercode.bundle import read_optional_file, update_file


def execute_with_current_cache(module: ModuleType, execute: Callable[[], None], path: Path) -> None:
    """Executes `module`, and deletes its Numba cache if that was built with other constants.

    Numba compiles globals and callees into a function, but keys its cache by that function's
    source file alone. A constant from a data file or a helper module can change while it does not.

    Args:
        module: The module to execute.
        execute: Executes it. It is called again if the first call used a stale cache entry.
        path: The module's source file. The digest of the constants is stored beside it.
    """
    digest_path = path.with_suffix(".constants")
    stored_digest = read_optional_file(digest_path)
    execute()
    functions = _list_cached_functions(module)
    if not functions or _hash_functions(functions) == stored_digest:
        return
    for directory in {Path(function.stats.cache_path) for function in functions}:
        for index_path in list_directory(directory):
            if index_path.name.startswith(f"{path.stem}.") and index_path.suffix == ".nbi":
                index_path.unlink(missing_ok=True)
    if any(function.stats.cache_hits for function in functions):
        execute()
    update_file(digest_path, _hash_functions(_list_cached_functions(module)))


def _list_cached_functions(module: ModuleType) -> list[Any]:
    return [
        value
        for value in vars(module).values()
        if type(value).__module__.startswith("numba.")
        and hasattr(value, "stats")
        and value.__module__ == module.__name__
        and value.stats.cache_path is not None
    ]


def _hash_functions(functions: list[Any]) -> bytes:
    from sweeps.usercode.objects import describe_by_value

    try:
        return digest_bytes(describe_by_value(functions, follow_caches=True)).encode()
    except Exception:  # A global cannot be pickled, so the cache cannot be shown to be current.
        return uuid.uuid4().bytes
