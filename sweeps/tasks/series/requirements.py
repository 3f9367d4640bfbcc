"""The requirements of a winner's MLflow model, including those of a user's code."""

import ast
import base64
import json
import pickletools
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata

from sweeps.usercode import Code
from sweeps.version import PACKAGES

_IMPORT_FUNCTIONS = {"import_module", "__import__"}


def list_requirements(distributions: Iterable[str], code: Code | None) -> list[str]:
    """Returns pinned requirements for `distributions` and for those that `code` imports.

    An import that is not installed locally, such as an optional one, was not used by the sweep and
    is not listed.
    """
    names = [*distributions, *(_find_distributions(code) if code else [])]
    return sorted({_pin_distribution(metadata.distribution(name)) for name in names}, key=str.lower)


def _pin_distribution(distribution: metadata.Distribution) -> str:
    """Pins by version, or by URL if not from an index, where the name may be another project's."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin:
        return f"{distribution.name}=={distribution.version}"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"{distribution.name} @ {url}"


def _find_distributions(code: Code) -> Iterator[str]:
    if code.pickled:
        # A pickle names modules as plain strings, so a variable with a package's name matches too.
        opcodes = pickletools.genops(base64.b64decode(code.pickled))
        modules = {argument for _, argument, _ in opcodes if isinstance(argument, str)}
    elif code.sources:
        modules = {name for file in code.sources.values() for name in _list_imports(file.text)}
    else:
        modules = {code.module}
    bundled = {name.partition(".")[0] for name in code.sources}
    bundled |= {package.name for package in PACKAGES} | sys.stdlib_module_names
    providers = metadata.packages_distributions()
    for module in modules:
        if (package := module.partition(".")[0]) not in bundled:
            yield from _select_providers(module, set(providers.get(package, [])))


def _select_providers(module: str, distributions: set[str]) -> set[str]:
    """Of the distributions that share a namespace package, selects those that contain `module`."""
    if len(distributions) < 2:
        return distributions
    prefix = "/".join(module.split(".")[:2])
    return {
        name
        for name in distributions
        if any(
            str(file).startswith((f"{prefix}/", f"{prefix}."))
            for file in metadata.files(name) or []
        )
    }


def _list_imports(source: str) -> Iterator[str]:
    """Yields the absolute imports of a module, also those inside functions."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=str(module), names=aliases, level=0):
                yield from (f"{module}.{alias.name}" for alias in aliases)
            case ast.Call(
                func=ast.Name(id=function) | ast.Attribute(attr=function),
                args=[ast.Constant(value=str(module)), *_],
            ) if function in _IMPORT_FUNCTIONS:
                yield module
