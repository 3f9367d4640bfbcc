"""Lazy imports: names that a package exports but imports only on first access."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def create_lazy_getattr(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Returns a module `__getattr__` for `package`. `modules` maps each name to its submodule."""

    def import_attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return import_attribute
