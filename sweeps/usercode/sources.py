"""Finds a module's source, and that of the user's other modules that it imports."""

import ast
import contextlib
import functools
import importlib.util
import site
import sys
import sysconfig
import tokenize
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

from cla.io.files import is_regular_file
from sweeps.errors import UserError

MAX_BUNDLE_BYTES = 5_000_000
# Every worker has these, and the classes of a bundled copy would fail `isinstance` checks.
_ALWAYS_INSTALLED = {"cla", "sweeps", "tracking", "optuna", *sys.stdlib_module_names}


class SourceFile(NamedTuple):
    """A module's text, and the path that its tracebacks show."""

    path: str
    text: str


def is_local(module: str) -> bool:
    """Returns whether a loaded module is a user's script, notebook or file, and not a library's."""
    if module == "__main__" or module not in sys.modules:
        return True
    if module.partition(".")[0] in _ALWAYS_INSTALLED:
        return False
    file = getattr(sys.modules[module], "__file__", None)
    return bool(file and _is_user_path(Path(file)))


def find_helper_packages(imported_names: Iterable[str]) -> set[str]:
    """Returns the user's top-level packages that these imports reach, without running any.

    A library is none of them, wherever it is installed, and neither is a package with extension
    modules, since those cannot be imported twice.
    """
    find_roots = functools.cache(_find_helper_roots)
    helper_names, visited, pending = set[str](), {""}, set(imported_names)
    while pending := pending - visited:
        visited.add(name := pending.pop())
        for root in find_roots(top_level_name := name.partition(".")[0]):
            helper_names.add(top_level_name)
            pending.add(name.rpartition(".")[0])
            if path := _find_file(root, name):
                with contextlib.suppress(SyntaxError, ValueError):  # Its import reports the error.
                    pending.update(list_imports(name, _read_source(path)))
    return helper_names


def _find_helper_roots(name: str) -> list[Path]:
    """Returns the directories that hold the top-level package `name`, if it is a helper."""
    if name in _ALWAYS_INSTALLED or name.startswith("__"):
        return []
    try:
        spec = importlib.util.find_spec(name)
    except ImportError, ValueError:  # It is loaded, and has no `__spec__`.
        return []
    if spec is None:
        return []
    files = [spec.origin] if spec.origin and spec.origin.endswith(".py") else []
    paths = [Path(location) for location in spec.submodule_search_locations or files]
    is_library = any(
        not _is_user_path(path) or any(path.parent.glob("*.dist-info")) or _has_binaries(path)
        for path in paths
    )
    return [] if is_library else [path.parent for path in paths]


def collect_sources(location: str, base: Path) -> tuple[str, dict[str, SourceFile], bool]:
    """Resolves `location`, a file path or a dotted module name, without executing any code.

    Returns:
        The module's name; its source and those that it imports from its directory or, if it is
        installed, from its package; and whether that package is a library that cannot be bundled.
    """
    root, module = _find_root(location, base)
    top_level_name = module.partition(".")[0]
    is_library = not location.endswith(".py") and (
        top_level_name in _ALWAYS_INSTALLED or _has_binaries(root / top_level_name)
    )
    is_user_root, sources, pending = _is_user_path(root), dict[str, SourceFile](), [module]
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        is_bundled = package == top_level_name or (
            is_user_root and package not in _ALWAYS_INSTALLED
        )
        if name in sources or not is_bundled or not (path := _find_file(root, name)):
            continue
        sources[name] = _read_source(path)
        if sum(len(source.text) for source in sources.values()) > MAX_BUNDLE_BYTES:
            raise UserError(
                f"{location} with its imports is over the limit of {MAX_BUNDLE_BYTES:,} bytes"
            )
        if not is_library:
            pending += [name.rpartition(".")[0], *list_imports(name, sources[name])]
    if module not in sources:
        raise UserError(f"there is no module {location!r} in {root}")
    return module, sources, is_library


def _find_root(location: str, base: Path) -> tuple[Path, str]:
    """Returns the directory from which the module is imported, and its dotted name."""
    if location.endswith(".py"):
        if not is_regular_file(path := base / Path(location).expanduser()):
            raise UserError(f"there is no file {path}")
        return path.absolute().parent, path.stem
    if not all(part.isidentifier() for part in location.split(".")):
        raise UserError(f"{location!r} must be a .py file, or a module such as package.module")
    top_level_name = location.partition(".")[0]
    if top_level_name not in _ALWAYS_INSTALLED and _find_file(base, location):
        return base.absolute(), location
    if not (spec := importlib.util.find_spec(top_level_name)):
        raise UserError(f"there is no module {top_level_name!r}, installed or in {base}")
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).parent, location


def _find_file(root: Path, name: str) -> Path | None:
    stem = root.joinpath(*name.split("."))
    paths = [stem / "__init__.py", root / f"{name.replace('.', '/')}.py", root / f"{name}.py"]
    return next((path for path in paths if name and is_regular_file(path)), None)


def _read_source(path: Path) -> SourceFile:
    with tokenize.open(path) as file:  # Applies the declared encoding and universal newlines.
        return SourceFile(str(path), file.read())


def list_imports(name: str, source: SourceFile) -> Iterator[str]:
    """Yields the absolute names that the import statements of module `name` may load."""
    package = name if source.path.endswith("__init__.py") else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(source.text, source.path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # Executing the module reports the error.
                origin = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))


def _is_user_path(path: Path) -> bool:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return not any(map(path.is_relative_to, libraries))


def _has_binaries(package: Path) -> bool:
    return any(path.name.endswith(tuple(EXTENSION_SUFFIXES)) for path in package.rglob("*.*"))
