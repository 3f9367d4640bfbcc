"""Imports a bundle's modules from its directory."""

import ast
import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from sweeps.usercode.bundle import Bundle, get_bundle_directory
from sweeps.usercode.isolation import record_new_helpers, unload_stale_helpers
from sweeps.usercode.numba_cache import execute_with_current_cache
from sweeps.usercode.sources import list_imports

_BUNDLES: dict[str, Bundle] = {}
_ORIGINAL_PATHS: dict[str, str] = {}


def import_bundle(bundle: Bundle, module_name: str | None = None) -> ModuleType:
    """Returns the module `module_name` of `bundle`, or by default its package."""
    name = f"{bundle.package}.{module_name}" if module_name else bundle.package
    if name in sys.modules:
        return importlib.import_module(name)
    from sweeps.usercode.numba_gil import register_nogil_listener  # It imports Numba.

    register_nogil_listener()
    _BUNDLES[bundle.package] = bundle
    if (root := str(bundle.write_files())) not in sys.path:
        sys.path.append(root)
    importlib.invalidate_caches()
    imported = {name for item in bundle.sources.items() for name in list_imports(*item)}
    bundled = bundle.top_level_names
    unload_stale_helpers({name for name in imported if name.partition(".")[0] not in bundled})
    with record_new_helpers():
        return importlib.import_module(name)


def initialize_package(name: str, file: str) -> None:
    """Makes the module `name`, which runs from `file`, the package of its bundle."""
    root, package = Path(file).parent, sys.modules[name]
    if name not in _BUNDLES:
        _BUNDLES[name] = Bundle.read_manifest(root, name)
    bundle = _BUNDLES[name]
    package.__path__ = [str(get_bundle_directory(root, name))]
    for module_name, source in bundle.sources.items():
        _ORIGINAL_PATHS[str(bundle.get_module_path(root, module_name))] = source.path
    if _BundleFinder not in sys.meta_path:
        sys.meta_path.insert(0, _BundleFinder)
    if bundle.pickled:
        from sweeps.usercode.objects import unpickle_into_package

        unload_stale_helpers(unpickle_into_package(bundle.pickled, package))


def restore_source_paths(text: str) -> str:
    """Replaces the paths of bundles' copies in a traceback by those of the user's files."""
    for copy_path, original_path in list(_ORIGINAL_PATHS.items()):
        text = text.replace(copy_path, original_path)
    return text


class _BundleFinder:
    """Finds a bundle's modules as Python does, and gives them a `_BundleLoader`."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is None or name.partition(".")[0] not in _BUNDLES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _BundleLoader(name, spec.origin)
        return spec


class _BundleLoader(SourceFileLoader):
    """Compiles a module under the path of its copy, beside which Numba keeps its cache."""

    def get_code(self, fullname: str) -> CodeType:
        # The copy is UTF-8, whatever encoding its first line declares.
        tree = ast.parse(Path(self.path).read_text(encoding="utf-8"), self.path)
        tree = _ImportQualifier(_BUNDLES[fullname.partition(".")[0]]).visit(tree)
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        # The code finds its data files relative to `__file__`, and those are not copied.
        module.__file__ = _ORIGINAL_PATHS[self.path]
        execute = functools.partial(super().exec_module, module)
        execute_with_current_cache(module, execute, Path(self.path))


class _ImportQualifier(ast.NodeTransformer):
    """Prefixes absolute imports of a bundle's own modules with the bundle's package."""

    def __init__(self, bundle: Bundle) -> None:
        self._package, self._top_level_names = bundle.package, bundle.top_level_names

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        if not node.level and (node.module or "").partition(".")[0] in self._top_level_names:
            node.module = f"{self._package}.{node.module}"
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for alias in node.names:
            top_level_name = alias.name.partition(".")[0]
            if top_level_name not in self._top_level_names:
                statements.append(ast.Import([alias]))
                continue
            qualified = ast.alias(f"{self._package}.{alias.name}", alias.asname or top_level_name)
            statements.append(ast.Import([qualified]))
            if not alias.asname:  # `import a.b` binds the package `a`.
                statements.append(ast.ImportFrom(self._package, [ast.alias(top_level_name)], 0))
        return [ast.copy_location(statement, node) for statement in statements]
