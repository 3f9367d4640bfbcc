"""SIMD vectors as values in kernels. LLVM maps them to the registers that the CPU has.

Vectors support +, -, *, min and max, and unsigned vectors also & and >>. The right operand is a
vector or a scalar. A comparison returns an int64 mask with one bit per lane. Every operation is
exact or rounded as IEEE 754 specifies, so results are identical on all CPUs.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Vector = Any

# Callers omit an intrinsic's first parameter, which Numba's type annotations do not express.
_intrinsic: Any = extending.intrinsic

_WORD = ir.IntType(64)
_INT = ir.IntType(32)
_BYTE = ir.IntType(8)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"vector({dtype}, {width})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def llvm_type(self) -> Any:
        element = ir.FloatType() if self.is_float else ir.IntType(self.dtype.bitwidth)
        return ir.VectorType(element, self.width)


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: _VectorType
) -> Any:
    """Returns `value` unchanged if it is a vector, and otherwise copies it to every lane."""
    if value_type == vector_type:
        return value
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    first = builder.insert_element(vector_type.llvm_type(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector_type.width)(None))


def _emit_mask_vector(context: Any, builder: Any, mask: Any, vector_type: _VectorType) -> Any:
    """Converts `mask` to a vector with one boolean per bit."""
    triple, cpu, _ = context.codegen().magic_tuple()
    if triple.startswith("x86") and cpu != "generic":
        bits = builder.trunc(mask, ir.IntType(vector_type.width))
        return builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector_type.width))
    # On ARM, LLVM would scalarise that cast. Instead, each lane tests a copy of its mask byte.
    octets, lanes = builder.bitcast(mask, ir.VectorType(_BYTE, 8)), range(vector_type.width)
    copies = builder.shuffle_vector(
        octets, octets, ir.VectorType(_INT, vector_type.width)([lane // 8 for lane in lanes])
    )
    bits = builder.and_(copies, copies.type([1 << lane % 8 for lane in lanes]))
    return builder.icmp_unsigned("!=", bits, copies.type(None))


def _emit_address(
    context: Any, builder: Any, array_type: Any, array: Any, start: Any, pointee_type: Any
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), pointee_type.as_pointer())


def _emit_comparison(
    builder: Any, vector_type: _VectorType, relation: str, left: Any, right: Any
) -> Any:
    if vector_type.is_float:
        return builder.fcmp_ordered(relation, left, right)
    compare = builder.icmp_signed if vector_type.dtype.signed else builder.icmp_unsigned
    return compare(relation, left, right)


def _call_llvm(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    signature = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@_intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, start: Any, width: Any) -> Any:
    """Loads `width` (a constant) elements from flat index `start` of a contiguous array."""
    vector_type = _VectorType(array.dtype, width.literal_value)

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _emit_address(context, builder, array, args[0], args[1], vector_type.llvm_type), align=1
        )

    return vector_type(array, types.int64, width), emit_ir


@_intrinsic
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Stores `vector` at flat index `start` of a contiguous array of the same dtype."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[2],
            _emit_address(context, builder, array, args[0], args[1], vector.llvm_type),
            align=1,
        )

    return (
        (types.none(array, types.int64, vector), emit_ir) if array.dtype == vector.dtype else None
    )


@_intrinsic
def prefetch(typing: Any, array: Any, start: Any) -> Any:
    """Hints that flat index `start` of a contiguous array will be read soon."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _emit_address(context, builder, array, args[0], args[1], _BYTE)
        # The arguments mean: a read, the highest locality, the data cache.
        _call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.none(array, types.int64), emit_ir


@_intrinsic(prefer_literal=True)
def broadcast(typing: Any, value: Any, width: Any) -> Any:
    """Returns a vector of `width` (a constant) copies of `value`."""
    vector_type = _VectorType(value, width.literal_value)
    return vector_type(value, width), lambda context, builder, _, args: _emit_broadcast(
        context, builder, args[0], value, vector_type
    )


@_intrinsic
def where(typing: Any, mask: Any, if_set: Any, if_clear: Any) -> Any:
    """Selects each lane from `if_set` or `if_clear` by its bit in `mask`. One may be a scalar."""
    vector_type = if_set if isinstance(if_set, _VectorType) else if_clear

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            _emit_mask_vector(context, builder, args[0], vector_type),
            _emit_broadcast(context, builder, args[1], if_set, vector_type),
            _emit_broadcast(context, builder, args[2], if_clear, vector_type),
        )

    return vector_type(types.int64, if_set, if_clear), emit_ir


@_intrinsic
def shuffle_lanes(typing: Any, table: Any, positions: Any) -> Any:
    """Returns `table[position]` for each lane of `positions`. A 16-byte table takes one shuffle."""
    vector_type = _VectorType(table.dtype, positions.width)

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = vector_type.llvm_type(ir.Undefined)
        for lane in map(_INT, range(vector_type.width)):
            entry = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, entry, lane)
        return result

    return vector_type(table, positions), emit_ir


@_intrinsic
def to_uint8(typing: Any, vector: Any) -> Any:
    """Returns the lowest byte of each lane."""
    target = _VectorType(types.uint8, vector.width)
    return target(vector), lambda _, builder, __, args: builder.trunc(args[0], target.llvm_type)


@_intrinsic
def to_int32(typing: Any, vector: Any) -> Any:
    """Converts float32 lanes to int32, rounding towards zero."""
    target = _VectorType(types.int32, vector.width)
    return target(vector), lambda _, builder, __, args: builder.fptosi(args[0], target.llvm_type)


@_intrinsic
def to_float32(typing: Any, vector: Any) -> Any:
    """Converts int32 lanes to float32."""
    target = _VectorType(types.float32, vector.width)
    return target(vector), lambda _, builder, __, args: builder.sitofp(args[0], target.llvm_type)


def _define_reduction(name: str) -> Any:
    def reduce_vector(typing: Any, vector: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if vector.is_float:
                sign = "f"
            elif name == "add":
                sign = ""
            else:
                sign = "s" if vector.dtype.signed else "u"
            suffix = f"v{vector.width}{'f' if vector.is_float else 'i'}{vector.dtype.bitwidth}"
            full_name = f"llvm.vector.reduce.{sign}{name}.{suffix}"
            return _call_llvm(builder, full_name, vector.llvm_type.element, args[0])

        return vector.dtype(vector), emit_ir

    return extending.intrinsic(reduce_vector)


reduce_min = _define_reduction("min")
reduce_max = _define_reduction("max")
reduce_add = _define_reduction("add")  # For integers only: a float sum depends on the order.


def _define_operator(
    function: Any, emit_ir: Callable[..., Any], *, returns_mask: bool = False
) -> None:
    @extending.type_callable(function)
    def find_type(context: Any) -> Any:
        def infer_type(left: Any, right: Any) -> Any:
            if isinstance(left, _VectorType) and (right == left or isinstance(right, types.Number)):
                return types.int64 if returns_mask else left
            return None

        return infer_type

    @extending.lower_builtin(function, _VectorType, types.Any)
    def lower_operator(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type, right_type = signature.args
        result = emit_ir(
            builder,
            vector_type,
            args[0],
            _emit_broadcast(context, builder, args[1], right_type, vector_type),
        )
        if returns_mask:
            return builder.zext(builder.bitcast(result, ir.IntType(vector_type.width)), _WORD)
        return result


def _create_arithmetic_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, type_, *operands: getattr(
        builder, f"f{name}" if type_.is_float else name
    )(*operands)


def _create_comparison_emitter(relation: str) -> Callable[..., Any]:
    return lambda builder, type_, *operands: _emit_comparison(builder, type_, relation, *operands)


def _create_selection_emitter(relation: str) -> Callable[..., Any]:
    return lambda builder, type_, *operands: builder.select(
        _emit_comparison(builder, type_, relation, *operands), *operands
    )


for _name in ("add", "sub", "mul"):
    _define_operator(getattr(operator, _name), _create_arithmetic_emitter(_name))
    _define_operator(getattr(operator, f"i{_name}"), _create_arithmetic_emitter(_name))
for _name, _relation in {"lt": "<", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define_operator(
        getattr(operator, _name), _create_comparison_emitter(_relation), returns_mask=True
    )
_define_operator(operator.and_, _create_arithmetic_emitter("and_"))
_define_operator(operator.rshift, _create_arithmetic_emitter("lshr"))
_define_operator(min, _create_selection_emitter("<"))
_define_operator(max, _create_selection_emitter(">"))
