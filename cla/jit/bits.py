"""Bit operations for kernels, on int64 masks that represent sets of up to 64 elements."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl

_WORD = ir.IntType(64)
_ZERO_IS_DEFINED = ir.IntType(1)(0)


def count_bits(mask: int) -> int:
    """Returns the number of set bits in `mask`."""
    raise NotImplementedError


def find_lowest_bit(mask: int) -> int:
    """Returns the index of the lowest set bit in `mask`, or 64 if `mask` is 0."""
    raise NotImplementedError


def iterate_bits(mask: int) -> Iterator[int]:
    """Iterates over the indices of the set bits in `mask`, in ascending order."""
    raise NotImplementedError


class _BitIterator(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("bit_iterator", types.int64)


@extending.register_model(_BitIterator)
class _BitIteratorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, iterator_type: _BitIterator) -> None:
        super().__init__(manager, iterator_type, _WORD.as_pointer())


def _define_intrinsic(function: Any, return_type: Any, emit: Any) -> None:
    extending.type_callable(function)(lambda context: lambda mask: return_type)
    extending.lower_builtin(function, types.int64)(
        lambda _, builder, __, args: emit(builder, *args)
    )


_define_intrinsic(count_bits, types.int64, lambda builder, mask: builder.ctpop(mask))
_define_intrinsic(
    find_lowest_bit, types.int64, lambda builder, mask: builder.cttz(mask, _ZERO_IS_DEFINED)
)
_define_intrinsic(iterate_bits, _BitIterator(), cgutils.alloca_once_value)


@extending.lower_builtin("iternext", _BitIterator)
@iternext_impl(RefType.UNTRACKED)
def _pop_lowest_bit(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    mask = builder.load(args[0])
    result.set_valid(builder.icmp_unsigned("!=", mask, _WORD(0)))
    result.yield_(builder.cttz(mask, _ZERO_IS_DEFINED))
    builder.store(builder.and_(mask, builder.sub(mask, _WORD(1))), args[0])
