"""Pickles by value a class or function of a script or notebook, which has no module to bundle."""

import base64
import contextlib
import dis
import functools
import inspect
import io
import operator
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

from sweeps.usercode.sources import is_local

_IGNORED_KEYS = {
    "__annotate_func__",
    "__annotations_cache__",
    "__dict__",
    "__weakref__",
    "__module__",
    "__slotnames__",
    "__firstlineno__",
    "_abc_impl",
}
_PLACEHOLDER_FILE_NAME = "<dynamic-code>"  # What cloudpickle writes for `co_filename`.
_CACHED_FUNCTION_TYPE = type(functools.cache(print))
# The cloudpickle functions that stored pickles call, with the index of their class tracking id.
_CONSTRUCTORS = {"_make_function": None, "_make_skeleton_class": 4, "_make_skeleton_enum": 5}


def pickle_by_value(target: Any) -> bytes:
    """Returns a pickle that contains `target` and all user code that it refers to."""
    describer = _Describer(follow_caches=True)
    describer.describe_object(target)
    names = describer.modules - cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for module in filter(None, map(sys.modules.get, names)):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _ValuePickler(file := io.BytesIO()).dump(target)
        return file.getvalue()


def unpickle_into_package(pickled: str, package: types.ModuleType) -> set[str]:
    """Sets `package.unpickled_object` to a new copy of the object in the base 64 text `pickled`.

    Its top-level classes and functions move to submodules of `package`, where `pickle`, and so
    `multiprocessing`, finds them by name.

    Returns:
        The names that its functions import when they run.
    """
    unpickler = _CopyUnpickler(io.BytesIO(base64.b64decode(pickled)))
    vars(package)["unpickled_object"] = unpickler.load()
    definitions = {(copy.__module__, copy.__qualname__): copy for copy in unpickler.copies}
    for copy in unpickler.copies:  # A decorated function's name refers to its wrapper.
        for name, value in getattr(copy, "__globals__", {}).items():
            is_function = isinstance(value, types.FunctionType | _CACHED_FUNCTION_TYPE)
            if is_function and (original := inspect.unwrap(value)) in unpickler.copies:
                definitions[original.__module__, name] = value
    for (module_name, name), definition in definitions.items():
        if name.isidentifier() and definition.__qualname__ == name:
            definition.__module__ = f"{package.__name__}.{module_name}"
            module = types.ModuleType(definition.__module__)
            setattr(sys.modules.setdefault(module.__name__, module), name, definition)
    functions = (copy for copy in unpickler.copies if isinstance(copy, types.FunctionType))
    return {name for function in functions for name in _list_code_imports(function.__code__)}


def _list_code_imports(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _list_code_imports(instruction.argval)


class _ValuePickler(cloudpickle.Pickler):
    """Also copies a user's `functools.cache` function, without its cache entries.

    By default that is pickled by name, which a worker cannot resolve, and which in this process
    resolves to the original with its entries.
    """

    def reducer_override(self, value: Any) -> Any:
        if _is_local_cached_function(value):
            return operator.call, (_CacheDecorator(value.cache_parameters()), value.__wrapped__)
        if isinstance(value, types.CodeType):  # A traceback needs the file name.
            create, arguments = self.dispatch_table[types.CodeType](value)
            return create, tuple(
                value.co_filename if argument == _PLACEHOLDER_FILE_NAME else argument
                for argument in arguments
            )
        return super().reducer_override(value)


class _CacheDecorator:
    """Unpickles as a `functools.lru_cache` decorator."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self._arguments = parameters["maxsize"], parameters["typed"]

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.lru_cache, self._arguments


class _CopyUnpickler(pickle.Unpickler):
    """Creates new classes. cloudpickle would return, and overwrite, those that it has seen."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.copies: list[Any] = []

    def find_class(self, module: str, name: str) -> Any:
        attribute = super().find_class(module, name)
        if module.partition(".")[0] == "cloudpickle" and name in _CONSTRUCTORS:
            return functools.partial(self._create_copy, attribute, _CONSTRUCTORS[name])
        return attribute

    def _create_copy(self, create: Callable[..., Any], id_index: int | None, *args: Any) -> Any:
        copy = create(*(None if index == id_index else value for index, value in enumerate(args)))
        self.copies.append(copy)
        return copy


def _is_local_cached_function(value: Any) -> bool:
    return isinstance(value, _CACHED_FUNCTION_TYPE) and is_local(value.__module__)


def describe_by_value(target: Any, *, follow_caches: bool = False) -> bytes:
    """Returns bytes that are equal for equal code and data, in any process and at any line.

    Args:
        given: A class, a function or any picklable value.
        follow_caches: Describe a `functools.cache` function by its code. The digests that key
            stored evaluations describe it by its name, if it has a top-level one.
    """
    return _Describer(follow_caches=follow_caches).describe_object(target)


class _Describer(cloudpickle.Pickler):
    """Omits what differs between two runs of one script: ids, paths and the order of sets."""

    def __init__(self, *, follow_caches: bool) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._follow_caches = follow_caches
        self.fast = True  # No memo, in which equal strings would differ by their identity.
        self.modules: set[str] = set()
        self._visited: dict[int, Any] = {}

    def describe_object(self, target: Any) -> bytes:
        """Returns the description of `target`, and adds the user's modules in it to `modules`."""
        try:
            self.dump(target)
        except ValueError, RecursionError:
            if not self.fast:
                raise
            describer = _Describer(follow_caches=self._follow_caches)
            describer.fast, describer.modules = False, self.modules  # A cycle needs the memo.
            return describer.describe_object(target)
        return self._file.getvalue()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(describe_by_value, value))
        if _is_local_cached_function(value) and (self._follow_caches or "<" in value.__qualname__):
            return [value.__wrapped__]
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if hasattr(type(value), "py_func") or "py_func" in getattr(value, "__dict__", ()):
            return [value.py_func]  # Numba gives each compiled function a random id.
        if not isinstance(value, type | types.FunctionType | types.ModuleType):
            return None
        module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
        if not is_local(module):
            return None
        if id(value) in self._visited:
            return value.__name__
        self._visited[id(value)] = value
        self.modules.add(module)
        if isinstance(value, types.FunctionType):
            global_values = {
                name: value.__globals__[name]
                for name in _list_names(value.__code__)
                if name in value.__globals__
            }
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, value.__kwdefaults__, cells, global_values
        if isinstance(value, type):
            return value.__bases__, {k: v for k, v in vars(value).items() if k not in _IGNORED_KEYS}
        return {name: member for name, member in vars(value).items() if not name.startswith("__")}


def _list_names(code: types.CodeType) -> list[str]:
    nested = (const for const in code.co_consts if isinstance(const, types.CodeType))
    return [*code.co_names, *(name for inner in nested for name in _list_names(inner))]
