"""Mutable state that Python allocates and kernels modify in place.

Numba passes a namedtuple of arrays field by field, at seven machine words per array, and checks
each field's type on every call from Python. A `State` is passed as one pointer to a table of its
fields.
"""

import math
import mmap
import operator
from typing import Annotated, Any, ClassVar, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core.typing import templates

from cla.io.state_dict import StateDictReader

CACHE_LINE = 64

UInt8s = Annotated[np.ndarray, np.uint8, 1]
UInt32s = Annotated[np.ndarray, np.uint32, 1]
Int32s = Annotated[np.ndarray, np.int32, 1]
Int64s = Annotated[np.ndarray, np.int64, 1]
Float32s = Annotated[np.ndarray, np.float32, 1]
Float64s = Annotated[np.ndarray, np.float64, 1]
UInt32Table = Annotated[np.ndarray, np.uint32, 2]
Int32Table = Annotated[np.ndarray, np.int32, 2]
Int64Table = Annotated[np.ndarray, np.int64, 2]
Float64Table = Annotated[np.ndarray, np.float64, 2]

_WORD = ir.IntType(64)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Returns a zeroed, cache-line-aligned array. A large one uses memory only once written."""
    n_bytes = math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def sparse_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Returns a zeroed array for sparse writes, which commits memory one small page at a time.

    NumPy requests huge pages, with which a few scattered writes would commit the whole array.
    """
    n_items = math.prod(shape)
    pages = mmap.mmap(-1, max(n_items * np.dtype(dtype).itemsize, 1), access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype, n_items).reshape(shape)


def grow_array(array: np.ndarray, length: int, n_used: int) -> np.ndarray:
    """Returns a new array of `length` rows that starts with the first `n_used` rows of `array`."""
    grown = zeros((length, *array.shape[1:]), array.dtype)
    grown[:n_used] = array[:n_used]
    return grown


class _FieldLayout(NamedTuple):
    """A field's table entry: a scalar, a state's address, or an array's address and shape."""

    offset: int
    type: Any


class _StateType(types.Type):
    """The Numba type of a `State`, or with `item` of a tuple of them (length, then addresses)."""

    def __init__(self, name: str, layouts: dict[str, _FieldLayout], item: Any = None) -> None:
        self.layouts, self.item = layouts, item
        super().__init__(name)

    @property
    def key(self) -> tuple:
        return self.name, tuple(self.layouts.items()), self.item


class State:
    """A mutable record for kernels. A subclass declares its fields by annotation.

    A field is an int, float or bool, an array (`Int32s`, ...), another state or a tuple of states.
    Kernels may assign to scalars and to array elements; only Python replaces arrays. Scalars are
    initially zero.

    `_saved_fields` lists the fields that a saved model contains. The others are settings, scratch
    space or indices, and are rebuilt on load. A field is stored under its own name, unless
    `_stored_names` maps it to another. Stored names must never change.

    A state whose arrays index other arrays overrides `get_state_dict` and `load_state_dict`, to
    store them independently of their memory layout and to check their bounds.
    """

    _saved_fields: ClassVar[tuple[str, ...]] = ()
    _stored_names: ClassVar[dict[str, str]] = {}
    _numba_type_: ClassVar[_StateType]
    _n_words: ClassVar[int]

    def __init_subclass__(cls) -> None:
        layouts, offset = {}, 0
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if not name.startswith("_"):
                layouts[name] = _FieldLayout(offset, _find_numba_type(hint))
                offset += 1 + getattr(layouts[name].type, "ndim", 0)
        cls._numba_type_ = _StateType(cls.__name__, layouts)
        cls._n_words = offset

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        state = super().__new__(cls)
        words = np.zeros(cls._n_words, np.int64)
        vars(state).update(
            _words=words.data, _floats=words.view(np.float64).data, _address=words.ctypes.data
        )
        return state

    def __getattr__(self, name: str) -> Any:
        layout = self._numba_type_.layouts.get(name)
        if layout is None or layout.type not in _SCALARS.values():
            raise AttributeError(f"{type(self).__name__} has no {name!r}")
        if layout.type == types.float64:
            return self._floats[layout.offset]
        word = self._words[layout.offset]
        return bool(word) if layout.type == types.boolean else word

    def __setattr__(self, name: str, value: Any) -> None:
        offset, field_type = self._numba_type_.layouts[name]
        if type(field_type) is types.Array:  # Much faster than isinstance, with Numba's metaclass.
            if value.dtype != field_type.dtype.name or value.ndim != field_type.ndim:
                raise TypeError(
                    f"{name} is {value.dtype}{list(value.shape)} but must be {field_type}"
                )
            vars(self)[name] = value = value if value.flags.carray else value.copy()
            for position, word in enumerate([value.ctypes.data, *value.shape], offset):
                self._words[position] = word
        elif isinstance(field_type, _StateType) and field_type.item:
            table = np.array([len(value), *(item._address for item in value)], np.int64)
            vars(self).update({name: value, f"_{name}_table": table})
            self._words[offset] = table.ctypes.data
        elif isinstance(field_type, _StateType):
            vars(self)[name] = value
            self._words[offset] = value._address
        elif field_type == types.float64:
            self._floats[offset] = float(value)
        else:
            self._words[offset] = int(value)

    def get_state_dict(self) -> dict[str, Any]:
        """Returns the learned state as a nested dict of arrays and scalars."""
        stored_names = self._stored_names
        values = {stored_names.get(name, name): getattr(self, name) for name in self._saved_fields}
        return {k: v.get_state_dict() if isinstance(v, State) else v for k, v in values.items()}

    def load_state_dict(self, saved: StateDictReader) -> None:
        """Loads the result of `get_state_dict` into a new state with the same settings."""
        for name in self._saved_fields:
            initial, key = getattr(self, name), self._stored_names.get(name, name)
            if isinstance(initial, State):
                initial.load_state_dict(saved[key])
            else:
                setattr(self, name, saved.read_like(key, initial))

    # A copy must not keep the original's addresses.
    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._numba_type_.layouts}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


def _find_numba_type(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        item = get_args(hint)[0]._numba_type_
        return _StateType(f"tuple_of_{item.name}", {}, item)
    if get_args(hint):
        _, dtype, ndim = get_args(hint)
        return types.Array(from_dtype(np.dtype(dtype)), ndim, "C")
    return _SCALARS.get(hint) or hint._numba_type_


@extending.register_model(_StateType)
class _StateModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, state_type: _StateType) -> None:
        super().__init__(manager, state_type, _WORD.as_pointer())


@extending.unbox(_StateType)
def _unbox_state(state_type: _StateType, state: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(state, "_address")
    pointer = c.builder.inttoptr(c.pyapi.long_as_longlong(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _StateFields(templates.AttributeTemplate):
    key = _StateType

    def generic_resolve(self, state_type: _StateType, name: str) -> Any:  # type: ignore[override]
        return state_type.layouts[name].type if name in state_type.layouts else None


def _emit_field_address(builder: Any, table: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(table, [_WORD(offset)]), value_type.as_pointer())


def _load_constant(builder: Any, pointer: Any) -> Any:
    """Emits an invariant load: addresses and shapes cannot change while a kernel runs."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@extending.lower_getattr_generic(_StateType)
def _get_field(context: Any, builder: Any, state_type: _StateType, table: Any, name: str) -> Any:
    offset, field_type = state_type.layouts[name]

    def load_constant(position: int, value_type: Any) -> Any:
        return _load_constant(builder, _emit_field_address(builder, table, position, value_type))

    if isinstance(field_type, _StateType):
        return load_constant(offset, _WORD.as_pointer())
    if field_type == types.boolean:
        return builder.icmp_signed(
            "!=", builder.load(_emit_field_address(builder, table, offset, _WORD)), _WORD(0)
        )
    if not isinstance(field_type, types.Array):
        return builder.load(
            _emit_field_address(builder, table, offset, context.get_value_type(field_type))
        )
    shape = [load_constant(offset + 1 + axis, _WORD) for axis in range(field_type.ndim)]
    strides = [_WORD(field_type.dtype.bitwidth // 8)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(field_type)(context, builder)
    data = load_constant(offset, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@extending.lower_setattr_generic(_StateType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, field_type = signature.args[0].layouts[name]
    if field_type not in _SCALARS.values():
        raise TypeError(f"a kernel assigns to {name} but may assign only to scalars")
    storage_type = types.int64 if field_type == types.boolean else field_type
    value = context.cast(builder, args[1], signature.args[1], storage_type)
    builder.store(value, _emit_field_address(builder, args[0], offset, value.type))


@templates.infer_global(len)
class _LengthTemplate(templates.AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        return types.int64(*args) if getattr(args[0], "item", None) else None


@templates.infer_global(operator.getitem)
class _GetItemTemplate(templates.AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        return args[0].item(args[0], types.int64) if getattr(args[0], "item", None) else None


@extending.lower_builtin(len, _StateType)
def _get_length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _load_constant(builder, args[0])


@extending.lower_builtin(operator.getitem, _StateType, types.int64)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = builder.gep(args[0], [builder.add(args[1], _WORD(1))])
    return _load_constant(builder, builder.bitcast(address, _WORD.as_pointer().as_pointer()))
