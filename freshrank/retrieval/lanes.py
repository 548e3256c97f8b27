"""Vector instructions for the hottest compiled loops, which are too short or too irregular for numba's own.

They are written in LLVM's portable vectors, so they compile on any processor. Arrays must be
C-contiguous, places count from the start of the data, and nothing checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

# Callers give an intrinsic one argument fewer than its definition takes, which no type can say.
intrinsic: Callable[[Any], Any] = _intrinsic
LANES = 8
MASK_LANES = 64
_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    """Eight single-precision numbers in a register."""


_lanes = _Lanes("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """To a `vector` in the array that is the first argument, at the place that is the second."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    place = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.bitcast(builder.gep(data, [place]), vector.as_pointer())


def _spread(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, count)(None))


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda context, builder, signature, arguments: _FLOATS(None)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, context.cast(builder, arguments[0], number, types.float32), LANES)

    return _lanes(number), generate


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _FLOATS), align=4)

    return _lanes(array, place), generate


def loader(pattern: list[int]) -> Any:
    """A `load` whose lane i takes the number that lies `pattern[i]` past the place."""

    @intrinsic
    def load_pattern(_: Any, array: Any, place: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source = ir.VectorType(ir.FloatType(), max(pattern) + 1)
            numbers = builder.load(_pointer(context, builder, signature, arguments, source), align=4)
            return builder.shuffle_vector(numbers, numbers, ir.VectorType(_INDEX, LANES)(pattern))

        return _lanes(array, place), generate

    return load_pattern


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, _FLOATS), align=4)

    return types.void(array, place, lanes), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(arguments[1], arguments[2]))

    return _lanes(total, left, right), generate


@intrinsic
def mask_below(_: Any, array: Any, place: Any, limit: Any) -> Any:
    """A word whose bit i tells whether `array[place + i]`, a 16-bit number, is below the limit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shorts = ir.VectorType(ir.IntType(16), MASK_LANES)
        numbers = builder.load(_pointer(context, builder, signature, arguments, shorts), align=2)
        limits = _spread(builder, context.cast(builder, arguments[2], limit, types.int16), MASK_LANES)
        return builder.bitcast(builder.icmp_signed("<", numbers, limits), ir.IntType(MASK_LANES))

    return types.uint64(array, place, limit), generate


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])
