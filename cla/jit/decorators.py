"""Numba compiler options, and a compilation cache keyed on all of the package's sources."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Casts for kernels. With an unsigned index, Numba omits its check for a negative index.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
unsigned: Callable[[Any], int] = np.uint32  # type: ignore[assignment]

# No fastmath: it would let results differ between CPUs. Kernels allocate nothing, so they need no
# reference counting.
_njit: Any = partial(numba.njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def _hash_sources() -> str:
    # Numba's cache key ignores edits to callees in other files, and the bounds-check setting. The
    # CPU is included so that different nodes that share a directory never write the same file.
    config: Any = numba.config
    target = (config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES, binding.get_host_cpu_name())
    digest = hashlib.sha256(repr(target).encode())
    # Hash the whole package, since kernels also use constants from other directories.
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


_DIGEST = _hash_sources()


class _CalleeCode(JITCodeLibrary):
    """A kernel's LLVM code, which is only linked into its callers.

    By default Numba optimises a function and emits machine code for it, then repeats both in every
    caller, which doubles the compilation time. Doing so only in the entry point gives equally fast
    code.
    """

    # Numba stores a function's environment in its machine code. Kernels use none.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(Compiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = _CalleeCode(self.state.targetctx.codegen(), "callee")


_callee: Any = partial(_njit, no_cpython_wrapper=True, pipeline_class=_CalleeCompiler)


def kernel[Function: Callable](function: Function) -> Function:
    """Compiles a function that only other kernels call. It must not allocate."""
    # If unset, forceinline would be inherited from the caller.
    return _callee(forceinline=False)(function)


def inline_kernel[Function: Callable](function: Function) -> Function:
    """Compiles a kernel into each of its callers. Use it for small kernels and vector arguments."""
    return _callee(forceinline=True)(function)


def inline_view_kernel[Function: Callable](function: Function) -> Function:
    """Compiles a kernel that returns an array view, which Numba allows only when it is inlined."""
    return _njit(inline="always")(function)


def entry_point[Function: Callable](function: Function) -> Function:
    """Compiles a kernel that Python calls, and caches it on disk together with its callees."""
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = _njit(nogil=True)(function)
    # Numba raises if no cache directory is writable. Each process then compiles the kernel.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


def is_cached(entry: Any) -> bool:
    """Returns whether entry point `entry` can run without compiling. Does not load it."""
    return bool(entry.signatures) or (isinstance(entry._cache, _Cache) and entry._cache.has_entries)


class _Cache(FunctionCache):
    """Numba's cache, except that a corrupt file or a full disk causes a recompile, not an error."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Stamp by content, not mtime, so that a checkout or copy of the sources is a cache hit.
        source = Path(function.__code__.co_filename).read_bytes()
        self._cache_file._source_stamp = hashlib.sha256(source).hexdigest()

    @property
    def has_entries(self) -> bool:
        with suppress(Exception):
            names = self._cache_file._load_index().values()
            return any(Path(self.cache_path, name).exists() for name in names)
        return False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):  # Unpickling can raise any exception type.
            return super().load_overload(sig, target_context)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
