"""Vector instructions for the hottest compiled loops, which are too short or too irregular for numba's own.

They are written in LLVM's portable vectors, so they compile on any processor. Places count elements
from the start of an array's data, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core.cgutils import for_range_slice, get_or_insert_function, unpack_tuple
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

# Callers give an intrinsic one argument fewer than its definition takes, which no type can say.
intrinsic: Callable[[Any], Any] = _intrinsic(prefer_literal=True)
LANES = 8
WIDE = 16 if binding.get_host_cpu_features().get("avx512f") else 8  # what one register holds
AHEAD = 16  # rows between a `prefetch` and its use
_CACHE_LINE = 64
INDEX = ir.IntType(32)


class _Lanes(types.Type):
    """Single-precision numbers in registers. They take + − × ÷, with each other and with plain numbers."""

    def __init__(self, count: int) -> None:
        super().__init__(f"lanes{count}")
        self.count = count


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, floats(kind.count))


def floats(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **more: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}.v{arguments[-1].type.count}f32")
    return builder.call(function, arguments, **more)


def pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """To a `vector` in the array that is the first argument, at the place that is the second."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    place = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.bitcast(builder.gep(data, [place]), vector.as_pointer())


def spread(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(INDEX, count)(None))


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        kinds = {kind for kind in (left, right) if not isinstance(kind, types.Number)}
        return kind if len(kinds) == 1 and isinstance(kind := kinds.pop(), _Lanes) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = signature.return_type.count
        operands = (
            _as_lanes(context, builder, *one, count) for one in zip(arguments, signature.args, strict=True)
        )
        return getattr(builder, instruction)(*operands, flags=["contract"])  # a + b × c is one instruction

    for operation in operations:
        type_callable(operation)(lambda context: typer)
        for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
            lower_builtin(operation, *kinds)(generate)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, count: int) -> Any:
    if isinstance(kind, _Lanes):
        return value
    return spread(builder, context.cast(builder, value, kind, types.float32), count)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")


def loader(pattern: list[int]) -> Any:
    """Loads lanes, of which lane i takes the number that lies `pattern[i]` past the place."""

    @intrinsic
    def load(_: Any, array: Any, place: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source = pointer(context, builder, signature, arguments, floats(max(pattern) + 1))
            numbers = builder.load(source, align=4)
            return builder.shuffle_vector(numbers, numbers, ir.VectorType(INDEX, len(pattern))(pattern))

        return _Lanes(len(pattern))(array, place), generate

    return load


@intrinsic
def splat(_: Any, number: Any, count: Any) -> Any:
    """`count` lanes of one number. Here and in `load`, the count is a constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[0], number, count.literal_value)

    return _Lanes(count.literal_value)(number, count), generate


@intrinsic
def load(_: Any, array: Any, place: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            pointer(context, builder, signature, arguments, floats(count.literal_value)), align=4
        )

    return _Lanes(count.literal_value)(array, place, count), generate


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = pointer(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], target, align=4)

    return types.void(array, place, lanes), generate


def _first_lanes(builder: Any, count: Any) -> Any:
    limits = spread(builder, builder.trunc(count, INDEX), WIDE)
    return builder.icmp_signed("<", ir.VectorType(INDEX, WIDE)([*range(WIDE)]), limits)


def _masked(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v{WIDE}f32.p0"), arguments
    )


@intrinsic
def load_some(_: Any, array: Any, place: Any, count: Any, rest: Any) -> Any:
    """WIDE lanes, of which only the first `count` are read. The others hold the number `rest`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, mask = (
            pointer(context, builder, signature, arguments, floats(WIDE)),
            _first_lanes(builder, arguments[2]),
        )
        return _masked(
            builder, "load", floats(WIDE), source, INDEX(4), mask, spread(builder, arguments[3], WIDE)
        )

    return _Lanes(WIDE)(array, place, types.int64, types.float32), generate


@intrinsic
def store_some(_: Any, array: Any, place: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, mask = (
            pointer(context, builder, signature, arguments, floats(WIDE)),
            _first_lanes(builder, arguments[2]),
        )
        _masked(builder, "store", ir.VoidType(), arguments[3], target, INDEX(4), mask)

    return types.void(array, place, types.int64, lanes), generate


@intrinsic
def transpose_tile(_: Any, source: Any, start: Any, target: Any, place: Any, strides: Any, shape: Any) -> Any:
    """Copy a tile of at most WIDE × WIDE, of this `shape` in the source. Each array has one of `strides`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (down, across), (rows, columns), half = (
            *(unpack_tuple(builder, one) for one in arguments[4:]),
            WIDE // 2,
        )

        def line(side: int, i: int, stride: Any, lines: Any, length: Any) -> tuple[Any, Any, Any]:
            array, at = arguments[side], builder.add(arguments[side + 1], builder.mul(stride, stride.type(i)))
            found = pointer(context, builder, types.void(*signature.args[side:]), (array, at), floats(WIDE))
            count = builder.select(builder.icmp_signed(">", lines, lines.type(i)), length, length.type(0))
            return found, INDEX(4), _first_lanes(builder, count)

        vectors = [
            _masked(builder, "load", floats(WIDE), *line(0, i, down, rows, columns), floats(WIDE)(None))
            for i in range(WIDE)
        ]
        orders = [[first + lane // 2 + lane % 2 * WIDE for lane in range(WIDE)] for first in (0, half)]
        for _ in range(WIDE.bit_length() - 1):  # each riffle moves one bit of a place from row to column
            vectors = [
                builder.shuffle_vector(vectors[i], vectors[i + half], ir.VectorType(INDEX, WIDE)(order))
                for i in range(half)
                for order in orders
            ]
        for i, vector in enumerate(vectors):
            _masked(builder, "store", ir.VoidType(), vector, *line(2, i, across, columns, rows))

    return types.void(
        source, types.int64, target, types.int64, *[types.UniTuple(types.int64, 2)] * 2
    ), generate


@intrinsic
def prefetch(_: Any, table: Any, row: Any) -> Any:
    """Start a row on its way to the cache. In a large table, waiting for it is most of the work."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, byte = context.make_array(table)(context, builder, arguments[0]), ir.IntType(8).as_pointer()
        width = builder.extract_value(array.strides, 0)
        offset = builder.mul(context.cast(builder, arguments[1], row, types.int64), width)
        start = builder.gep(builder.bitcast(array.data, byte), [offset])
        kind = ir.FunctionType(ir.VoidType(), [byte, INDEX, INDEX, INDEX])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [start, INDEX(0), INDEX(3), INDEX(1)])
        with for_range_slice(builder, width.type(_CACHE_LINE), width, width.type(_CACHE_LINE)) as (step, _):
            builder.call(fetch, [builder.gep(start, [step]), INDEX(0), INDEX(3), INDEX(1)])

    return types.void(table, row), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """Rounds twice, so the result is the same on every processor."""
    return total(total, left, right), lambda _, builder, __, x: builder.fadd(x[0], builder.fmul(x[1], x[2]))


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, x: builder.select(builder.fcmp_ordered(">", *x), *x)


@intrinsic
def where_above(_: Any, left: Any, right: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `left` is above `right`, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return left(left, right, chosen, other), generate


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), step = arguments, lanes.count
        while step := step // 2:
            order = ir.VectorType(INDEX, lanes.count)([lane ^ step for lane in range(lanes.count)])
            other = builder.shuffle_vector(x, x, order)
            x = builder.select(builder.fcmp_ordered(">", x, other), x, other)
        return builder.extract_element(x, INDEX(0))

    return types.float32(lanes), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = ir.FloatType()
        return call_llvm(
            builder, "vector.reduce.fadd", number, number(-0.0), *arguments, fastmath=["reassoc"]
        )

    return types.float32(lanes), generate


@njit(cache=True, nogil=True)
def aligned(size: int) -> np.ndarray:
    """Uncleared numbers that start at a cache line. A load that straddles two lines counts as two."""
    spare = np.empty(size + _CACHE_LINE // 4, np.float32)
    start = -np.int64(spare.ctypes.data) % _CACHE_LINE // 4
    return spare[start : start + size]
