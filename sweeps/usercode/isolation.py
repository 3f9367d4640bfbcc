"""Removes user code from `sys.modules`, so that its next import starts from its files again.

That discards its class attributes, globals and caches. User code is every bundle, and every helper:
a pure-Python package outside the libraries' directories that a bundle imports but does not contain.
"""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType

from sweeps.usercode.bundle import PACKAGE_PREFIX
from sweeps.usercode.sources import find_helper_packages

_HELPER_NAMES: set[str] = set()
"""The top-level names of the helpers found so far."""

_stale_modules: Mapping[str, ModuleType] = {}
"""`sys.modules` at the last `unload_user_modules`. A helper that is found later may be in it."""

_caller_modules: list[Mapping[str, ModuleType]] = []
"""`sys.modules` at the start of each open `isolate_imports` block, the outermost first."""


def unload_user_modules() -> None:
    """Makes the next `Code.load` of any code import it, and its helpers, again."""
    global _stale_modules
    _stale_modules = sys.modules.copy()
    for name in filter(_is_user_module, _stale_modules):
        sys.modules.pop(name, None)


@contextlib.contextmanager
def isolate_imports() -> Iterator[None]:
    """Imports user code again inside the block, and restores the caller's modules after it."""
    global _stale_modules
    outer_stale_modules = _stale_modules
    _caller_modules.append(sys.modules.copy())
    unload_user_modules()
    try:
        yield
    finally:
        restore_user_modules(_caller_modules.pop())
        _stale_modules = outer_stale_modules


@contextlib.contextmanager
def use_caller_modules() -> Iterator[None]:
    """Suspends `isolate_imports`, since `pickle` looks the caller's objects up in their modules."""
    modules = sys.modules.copy()
    restore_user_modules(_caller_modules[0] if _caller_modules else modules)
    try:
        yield
    finally:
        restore_user_modules(modules)


def restore_user_modules(modules: Mapping[str, ModuleType]) -> None:
    """Resets the user code in `sys.modules` to that in `modules`, an earlier copy of it."""
    for name in filter(_is_user_module, sys.modules.keys() | modules.keys()):
        if name in modules:
            sys.modules[name] = modules[name]
        else:
            sys.modules.pop(name, None)


def unload_stale_helpers(imported_names: set[str]) -> None:
    """Unloads the helpers that were imported before the last `unload_user_modules`.

    Args:
        imported_names: The absolute names that a bundle imports from outside it.
    """
    for helper_name in find_helper_packages(imported_names):
        _HELPER_NAMES.add(helper_name)
        if sys.modules.get(helper_name) is _stale_modules.get(helper_name):
            for name in sys.modules.copy():
                if name.partition(".")[0] == helper_name:
                    sys.modules.pop(name, None)


@contextlib.contextmanager
def record_new_helpers() -> Iterator[None]:
    """Records the helpers that the block loads, also through `importlib.import_module`."""
    loaded_before = set(sys.modules)
    try:
        yield
    finally:
        new_names = {name.partition(".")[0] for name in sys.modules.keys() - loaded_before}
        _HELPER_NAMES.update(
            find_helper_packages(
                name for name in new_names - loaded_before if not _is_user_module(name)
            )
        )


def _is_user_module(name: str) -> bool:
    return name.startswith(PACKAGE_PREFIX) or name.partition(".")[0] in _HELPER_NAMES
