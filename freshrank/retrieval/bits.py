"""Vector instructions on fingerprints and their distances, in the manner of `lanes`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function

from freshrank.retrieval.lanes import floats, intrinsic, pointer, spread

MASK_LANES = 64


@intrinsic
def add_distances(
    _: Any, distances: Any, place: Any, words: Any, start: Any, word: Any, is_first: Any
) -> Any:
    """Add to MASK_LANES 16-bit `distances` the bits in which `word` differs from each of as many `words`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        longs, shorts = (ir.VectorType(ir.IntType(bits), MASK_LANES) for bits in (64, 16))
        target = pointer(context, builder, signature, arguments, shorts)
        source = pointer(context, builder, types.void(words, start), arguments[2:], longs)
        differing = builder.xor(builder.load(source, align=8), spread(builder, arguments[4], MASK_LANES))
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
        above = builder.fcmp_ordered(">", arguments[0], floats(MASK_LANES)(None))
        return builder.bitcast(above, ir.IntType(MASK_LANES))

    return types.uint64(lanes), generate


@intrinsic
def mask_below(_: Any, array: Any, place: Any, limit: Any) -> Any:
    """A word whose bit i tells whether `array[place + i]`, a 16-bit number, is below the limit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shorts = ir.VectorType(ir.IntType(16), MASK_LANES)
        numbers = builder.load(pointer(context, builder, signature, arguments, shorts), align=2)
        limits = spread(builder, context.cast(builder, arguments[2], limit, types.int16), MASK_LANES)
        return builder.bitcast(builder.icmp_signed("<", numbers, limits), ir.IntType(MASK_LANES))

    return types.uint64(array, place, limit), generate


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


# Compiled with other files' code, whose digest is 048853e7d5e1.
