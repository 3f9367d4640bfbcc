"""Captures a user's class or function as serialisable data, and loads it again."""

import base64
import functools
import importlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sweeps.digests import digest_bytes, digest_json
from sweeps.errors import UserError, describe_error
from sweeps.usercode.bundle import PACKAGE_PREFIX, Bundle
from sweeps.usercode.importing import import_bundle, restore_source_paths
from sweeps.usercode.isolation import restore_user_modules, unload_user_modules, use_caller_modules
from sweeps.usercode.sources import SourceFile, collect_sources, is_local


class Code(BaseModel):
    """A user's class or function, in serialisable form. Only `load` executes it.

    Attributes:
        digest: Changes with any edit of `sources` or of the pickled object. It cannot cover
            what the code reads while it runs.
        fingerprint: A digest that also covers the `functools.cache` functions of a pickled
            object, or empty if it has none.
        module: The name of the module that defines it.
        attribute: Its name in that module.
        sources: That module and the user's modules that it imports. Empty for a library that
            cannot be bundled.
        pickled: Instead of `sources`, a script's or notebook's object, by value and in base 64.
        declared: The results of inspecting it, for readers that must not execute it.
    """

    model_config = ConfigDict(frozen=True)

    digest: str
    fingerprint: str = ""
    module: str
    attribute: str
    sources: dict[str, SourceFile] = {}
    pickled: str | None = None
    declared: dict[str, Any] = {}

    def load(self) -> Any:
        """Returns the class or function."""
        if self.pickled:
            package = PACKAGE_PREFIX + (self.fingerprint or self.digest)
            return import_bundle(Bundle(package, {}, self.pickled)).unpickled_object
        if self.sources:
            module = import_bundle(Bundle.from_sources(self.sources), self.module)
            return getattr(module, self.attribute)
        return getattr(importlib.import_module(self.module), self.attribute)


def reload_code(codes: Collection[Code]) -> None:
    """Imports `codes` again, which discards their class attributes, globals and caches.

    Code that cannot be imported twice in one process, for example because it registers a name
    with a library, keeps its current modules.
    """
    modules = sys.modules.copy()
    unload_user_modules()
    try:
        for code in codes:
            code.load()
    except Exception, SystemExit:
        restore_user_modules(modules)


def is_user_code_name(name: object) -> bool:
    """Returns whether `name` is a callable or a `module:name`, and not a built-in name."""
    return ":" in name if isinstance(name, str) else callable(name)


def get_code_name(target: Any) -> str:
    """Returns the `module:name` of a callable, or `target` if it is such a name already.

    A `functools.partial` is named after its function, and a callable instance after its class.
    """
    if isinstance(target, str):
        return target
    if isinstance(target, functools.partial):
        return get_code_name(target.func)
    definition = target if hasattr(target, "__name__") else type(target)
    return f"{definition.__module__}:{definition.__name__}"


def get_attribute_name(name: str) -> str:
    """Returns `ESN` for `esn.py:ESN`, and a built-in name unchanged."""
    return name.rpartition(":")[2]


def capture_code(target: Any, base: Path) -> tuple[str, Code]:
    """Returns the `module:name` and the code of a user's class or function.

    Args:
        target: `file.py:name`, `package.module:name` or any callable.
        base: The directory in which a file, or a package that is not installed, is searched for.

    Raises:
        UserError: It cannot be found, imported or pickled.
    """
    name = get_code_name(target)
    is_importable = hasattr(target, "__name__") and not is_local(name.rpartition(":")[0])
    try:
        if isinstance(target, str) or is_importable:
            code = _capture_sources(name, base)
        else:
            code = _capture_object(name, target)
        if not callable(code.load()):
            raise UserError(f"{name} must be a class or a function")
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        reason = restore_source_paths(describe_error(error))
        raise UserError(f"cannot load {name}: {reason}") from None
    return name, code


def _capture_sources(name: str, base: Path) -> Code:
    location, _, attribute = name.rpartition(":")
    module, sources, is_library = collect_sources(location, base)
    digest = digest_json(module, attribute, {name: file.text for name, file in sources.items()})
    return Code(
        digest=digest, module=module, attribute=attribute, sources={} if is_library else sources
    )


@use_caller_modules()
def _capture_object(name: str, target: Any) -> Code:
    from sweeps.usercode.objects import describe_by_value, pickle_by_value

    digest = digest_bytes(describe_by_value(target))
    fingerprint = digest_bytes(describe_by_value(target, follow_caches=True))
    module, _, attribute = name.rpartition(":")
    return Code(
        digest=digest,
        fingerprint="" if fingerprint == digest else fingerprint,
        module=module,
        attribute=attribute,
        pickled=base64.b64encode(pickle_by_value(target)).decode(),
    )
