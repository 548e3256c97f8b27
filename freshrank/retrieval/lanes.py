"""Vector instructions for the hottest compiled loops, which are too short or too irregular for numba's own.

They are written in LLVM's portable vectors, so they compile on any processor. Places count elements
from the start of an array's data, and nothing checks bounds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core.cgutils import for_range_slice, get_or_insert_function
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

# Callers give an intrinsic one argument fewer than its definition takes, which no type can say.
intrinsic: Callable[[Any], Any] = _intrinsic(prefer_literal=True)
LANES = 8
WIDE = 16 if binding.get_host_cpu_features().get("avx512f") else 8  # what one register holds
MASK_LANES = 64
AHEAD = 16  # rows between a `prefetch` and its use
_CACHE_LINE = 64
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    """Single-precision numbers in registers."""

    def __init__(self, count: int) -> None:
        super().__init__(f"lanes{count}")
        self.count = count


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _floats(kind.count))


def _floats(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **more: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}.v{arguments[-1].type.count}f32")
    return builder.call(function, arguments, **more)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """To a `vector` in the array that is the first argument, at the place that is the second."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    place = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.bitcast(builder.gep(data, [place]), vector.as_pointer())


def _spread(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, count)(None))


def loader(pattern: list[int]) -> Any:
    """Loads lanes, of which lane i takes the number that lies `pattern[i]` past the place."""

    @intrinsic
    def load(_: Any, array: Any, place: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source = _pointer(context, builder, signature, arguments, _floats(max(pattern) + 1))
            numbers = builder.load(source, align=4)
            return builder.shuffle_vector(numbers, numbers, ir.VectorType(_INDEX, len(pattern))(pattern))

        return _Lanes(len(pattern))(array, place), generate

    return load


@intrinsic
def splat(_: Any, number: Any, count: Any) -> Any:
    """`count` lanes of one number. Here and in `load`, the count is a constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(
            builder, context.cast(builder, arguments[0], number, types.float32), count.literal_value
        )

    return _Lanes(count.literal_value)(number, count), generate


@intrinsic
def load(_: Any, array: Any, place: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _pointer(context, builder, signature, arguments, _floats(count.literal_value)), align=4
        )

    return _Lanes(count.literal_value)(array, place, count), generate


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], target, align=4)

    return types.void(array, place, lanes), generate


def _first_lanes(context: Any, builder: Any, count: Any, kind: Any) -> Any:
    limits = _spread(builder, context.cast(builder, count, kind, types.int32), WIDE)
    return builder.icmp_signed("<", ir.VectorType(_INDEX, WIDE)([*range(WIDE)]), limits)


def _masked(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v{WIDE}f32.p0"), arguments
    )


@intrinsic
def load_some(_: Any, array: Any, place: Any, count: Any) -> Any:
    """WIDE lanes, of which only the first `count` are read. The rest are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, mask = _floats(WIDE), _first_lanes(context, builder, arguments[2], count)
        source = _pointer(context, builder, signature, arguments, floats)
        return _masked(builder, "load", floats, source, _INDEX(4), mask, floats(None))

    return _Lanes(WIDE)(array, place, count), generate


@intrinsic
def store_some(_: Any, array: Any, place: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, signature, arguments, _floats(WIDE))
        mask = _first_lanes(context, builder, arguments[2], count)
        _masked(builder, "store", ir.VoidType(), arguments[3], target, _INDEX(4), mask)

    return types.void(array, place, count, lanes), generate


@intrinsic
def prefetch(_: Any, table: Any, row: Any) -> Any:
    """Start a row on its way to the cache. In a large table, waiting for it is most of the work."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, byte = context.make_array(table)(context, builder, arguments[0]), ir.IntType(8).as_pointer()
        width = builder.extract_value(array.strides, 0)
        offset = builder.mul(context.cast(builder, arguments[1], row, types.int64), width)
        start = builder.gep(builder.bitcast(array.data, byte), [offset])
        kind = ir.FunctionType(ir.VoidType(), [byte, _INDEX, _INDEX, _INDEX])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with for_range_slice(builder, width.type(0), width, width.type(_CACHE_LINE)) as (step, _):
            builder.call(fetch, [builder.gep(start, [step]), _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(table, row), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """Rounds twice, so the result is the same on every processor."""
    return total(total, left, right), lambda _, builder, __, x: builder.fadd(x[0], builder.fmul(x[1], x[2]))


@intrinsic
def fused(_: Any, total: Any, left: Any, right: Any) -> Any:
    """`add_product` in one instruction, where there is one."""
    return total(total, left, right), lambda _, builder, __, x: _fused(builder, *x)


def _fused(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return _call(builder, "fmuladd", total.type, left, right, total)


@intrinsic
def plus(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, x: builder.fadd(*x)


@intrinsic
def times(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, x: builder.fmul(*x)


@intrinsic
def over(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, x: builder.fdiv(*x)


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, x: builder.select(builder.fcmp_ordered(">", *x), *x)


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), step = arguments, lanes.count
        while step := step // 2:
            order = ir.VectorType(_INDEX, lanes.count)([lane ^ step for lane in range(lanes.count)])
            other = builder.shuffle_vector(x, x, order)
            x = builder.select(builder.fcmp_ordered(">", x, other), x, other)
        return builder.extract_element(x, _INDEX(0))

    return types.float32(lanes), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = ir.FloatType()
        return _call(builder, "vector.reduce.fadd", number, number(-0.0), *arguments, fastmath=["reassoc"])

    return types.float32(lanes), generate


@intrinsic
def exp(_: Any, lanes: Any) -> Any:
    """To within 3 in 10⁷; 0 below −60. Not for functions with `fastmath`, which would undo its rounding."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), count = arguments, lanes.count
        floats, integers = _floats(count), ir.VectorType(_INDEX, count)
        tiny = builder.fcmp_ordered("<", x, floats([-60.0] * count))
        x = builder.select(builder.fcmp_ordered(">", x, most := floats([60.0] * count)), most, x)
        # Adding this leaves the nearest whole power of two in the lowest bits.
        rounder = floats([1.5 * 2**23 + 127] * count)
        rounded = _fused(builder, rounder, x, floats([1 / math.log(2)] * count))
        power = builder.fsub(rounded, rounder)
        for part in 0.693359375, math.log(2) - 0.693359375:
            x = _fused(builder, x, power, floats([-part] * count))
        series = floats([1 / math.factorial(6)] * count)
        for order in range(5, -1, -1):
            series = _fused(builder, floats([1 / math.factorial(order)] * count), series, x)
        scale = builder.bitcast(
            builder.shl(builder.bitcast(rounded, integers), integers([23] * count)), floats
        )
        return builder.select(tiny, floats(None), builder.fmul(series, scale))

    return lanes(lanes), generate


@intrinsic
def log(_: Any, number: Any) -> Any:
    """Of one positive number, in single precision. Unlike a call to the C library, several can overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = ir.FloatType()
        bits = builder.bitcast(context.cast(builder, arguments[0], number, types.float32), _INDEX)
        power = builder.ashr(builder.sub(bits, _INDEX(0x3F3504F3)), _INDEX(23))  # that is √½
        rest = builder.bitcast(builder.sub(bits, builder.shl(power, _INDEX(23))), single)
        ratio = builder.fdiv(builder.fsub(rest, single(1)), builder.fadd(rest, single(1)))
        square, series = builder.fmul(ratio, ratio), single(2 / 7)
        for order in 5, 3, 1:
            series = builder.fadd(builder.fmul(series, square), single(2 / order))
        whole = builder.fmul(builder.sitofp(power, single), single(math.log(2)))
        return builder.fadd(whole, builder.fmul(series, ratio))

    return types.float32(number), generate


@intrinsic
def add_distances(
    _: Any, distances: Any, place: Any, words: Any, start: Any, word: Any, is_first: Any
) -> Any:
    """Add to MASK_LANES 16-bit `distances` the bits in which `word` differs from each of as many `words`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        longs, shorts = (ir.VectorType(ir.IntType(bits), MASK_LANES) for bits in (64, 16))
        target = _pointer(context, builder, signature, arguments, shorts)
        source = _pointer(context, builder, types.void(words, start), arguments[2:], longs)
        differing = builder.xor(builder.load(source, align=8), _spread(builder, arguments[4], MASK_LANES))
        count = get_or_insert_function(builder.module, ir.FunctionType(longs, [longs]), "llvm.ctpop.v64i64")
        before = builder.select(arguments[5], shorts(None), builder.load(target, align=2))
        builder.store(
            builder.add(before, builder.trunc(builder.call(count, [differing]), shorts)), target, align=2
        )

    return types.void(distances, place, words, start, types.uint64, types.boolean), generate


@intrinsic
def mask_positive(_: Any, lanes: Any) -> Any:
    """A word whose bit i tells whether lane i of MASK_LANES is above zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], _floats(MASK_LANES)(None))
        return builder.bitcast(above, ir.IntType(MASK_LANES))

    return types.uint64(lanes), generate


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


@njit(cache=True, nogil=True)
def aligned_zeros(size: int) -> np.ndarray:
    """A load that straddles two cache lines counts as two."""
    spare = np.zeros(size + WIDE, np.float32)
    start = (WIDE - np.int64(spare.ctypes.data) // 4 % WIDE) % WIDE
    return spare[start : start + size]
