"""`stable_id` of many texts at once. Hashing them side by side is quicker than finding each in its cache."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from freshrank.state.ids import stable_id

_BLOCK, _SIDE_BY_SIDE = 128, 8  # bytes that one pass of BLAKE2b takes, and texts in a pass
# BLAKE2b's constants, from RFC 7693: its starting words, each round's order of the text's words, and
# the four words of the state that each step of a round mixes.
_START = [isqrt(prime << 128) % 2**64 for prime in (2, 3, 5, 7, 11, 13, 17, 19)]
_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_STEPS = "048c 159d 26ae 37bf 05af 16bc 278d 349e"
_EIGHT_BYTES_NO_KEY = 0x01010008
_FEW = 128  # texts, which the cache of `stable_id` serves as well


def stable_ids(texts: Sequence[str]) -> np.ndarray:
    if len(texts) >= _FEW and (joined := "\0".join(texts)).isascii():
        ids = _digests(np.frombuffer(joined.encode(), np.uint8), len(texts))
        if len(ids):
            return ids
    return np.fromiter(map(stable_id, texts), np.int64, len(texts))


@intrinsic
def _compress(_: Any, words: Any) -> Any:
    """From a text's 16 words and its length, in each column, to its digest in the first row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        longs = ir.VectorType(ir.IntType(64), _SIDE_BY_SIDE)
        rows = builder.bitcast(
            context.make_array(words)(context, builder, arguments[0]).data, longs.as_pointer()
        )
        *text, length = (builder.load(builder.gep(rows, [ir.IntType(32)(i)]), align=8) for i in range(17))

        def each(number: int) -> Any:
            return longs([number] * _SIDE_BY_SIDE)

        head = each(_START[0] ^ _EIGHT_BYTES_NO_KEY)
        state = [head, *map(each, _START[1:] + _START)]
        state[12], state[14] = (
            builder.xor(state[12], length),
            builder.not_(state[14]),
        )  # the one block is the last
        for order in (_ORDERS.split() * 2)[:12]:
            taken = (text[int(digit, 16)] for digit in order)
            for step in _STEPS.split():
                a, b, c, d = (int(digit, 16) for digit in step)
                for one, other, turned, bits in (a, b, d, 32), (c, d, b, 24), (a, b, d, 16), (c, d, b, 63):
                    added = builder.add(state[one], state[other])
                    state[one] = builder.add(added, next(taken)) if one == a else added
                    mixed = builder.xor(state[turned], state[one])
                    state[turned] = builder.or_(
                        builder.lshr(mixed, each(bits)), builder.shl(mixed, each(64 - bits))
                    )
        builder.store(builder.xor(head, builder.xor(state[0], state[8])), rows, align=8)

    return types.void(words), generate


@njit(cache=True, nogil=True)
def _digests(data: np.ndarray, count: int) -> np.ndarray:
    """Of texts with a zero byte between them. It is empty if one is longer than a block, or holds a zero."""
    found, words, at = np.empty(count, np.int64), np.empty((17, _SIDE_BY_SIDE), np.int64), 0
    for start in range(0, count, _SIDE_BY_SIDE):
        some = min(_SIDE_BY_SIDE, count - start)
        words.fill(0)
        for i in range(some):
            length = 0
            while at < len(data) and data[at]:
                if length == _BLOCK:
                    return found[:0]
                words[length >> 3, i] |= np.int64(data[at]) << 8 * (length & 7)
                length, at = length + 1, at + 1
            words[16, i], at = length, at + 1
        _compress(words)  # type: ignore[call-arg]
        for i in range(some):
            found[start + i] = words[0, i] or 1
    return found if at == len(data) + 1 else found[:0]
