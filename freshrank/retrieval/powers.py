"""Exponentials and logarithms that compiled loops need not call the C library for."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from freshrank.retrieval.lanes import INDEX, call_llvm, floats, intrinsic


def _fused(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return call_llvm(builder, "fmuladd", total.type, left, right, total)


@intrinsic
def exp(_: Any, lanes: Any) -> Any:
    """To within 3 in 10⁷; 0 below −60. Not for functions with `fastmath`, which would undo its rounding."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), count = arguments, lanes.count
        singles, integers = floats(count), ir.VectorType(INDEX, count)
        tiny = builder.fcmp_ordered("<", x, singles([-60.0] * count))
        x = builder.select(builder.fcmp_ordered(">", x, most := singles([60.0] * count)), most, x)
        # Adding this leaves the nearest whole power of two in the lowest bits.
        rounder = singles([1.5 * 2**23 + 127] * count)
        rounded = _fused(builder, rounder, x, singles([1 / math.log(2)] * count))
        power = builder.fsub(rounded, rounder)
        for part in 0.693359375, math.log(2) - 0.693359375:
            x = _fused(builder, x, power, singles([-part] * count))
        series = singles([1 / math.factorial(6)] * count)
        for order in range(5, -1, -1):
            series = _fused(builder, singles([1 / math.factorial(order)] * count), series, x)
        scale = builder.bitcast(
            builder.shl(builder.bitcast(rounded, integers), integers([23] * count)), singles
        )
        return builder.select(tiny, singles(None), builder.fmul(series, scale))

    return lanes(lanes), generate


@intrinsic
def log(_: Any, number: Any) -> Any:
    """Of one positive number, in single precision. Unlike a call to the C library, several can overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = ir.FloatType()
        bits = builder.bitcast(context.cast(builder, arguments[0], number, types.float32), INDEX)
        power = builder.ashr(builder.sub(bits, INDEX(0x3F3504F3)), INDEX(23))  # that is √½
        rest = builder.bitcast(builder.sub(bits, builder.shl(power, INDEX(23))), single)
        ratio = builder.fdiv(builder.fsub(rest, single(1)), builder.fadd(rest, single(1)))
        square, series = builder.fmul(ratio, ratio), single(2 / 7)
        for order in 5, 3, 1:
            series = builder.fadd(builder.fmul(series, square), single(2 / order))
        whole = builder.fmul(builder.sitofp(power, single), single(math.log(2)))
        return builder.fadd(whole, builder.fmul(series, ratio))

    return types.float32(number), generate


# Compiled with other files' code, whose digest is 048853e7d5e1.
