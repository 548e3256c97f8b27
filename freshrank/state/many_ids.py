"""`stable_id` of many texts at once. Hashing them side by side is quicker than finding each in its cache."""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from numba import njit

from freshrank.state.ids import stable_id

_BLOCK, _SIDE_BY_SIDE = 128, 128  # bytes that one pass of BLAKE2b takes, and texts in a pass
# BLAKE2b's constants, from RFC 7693: its starting words, each round's order of the text's words, and
# the four words of the state that each step of a round mixes.
_START = np.array([isqrt(prime << 128) % 2**64 for prime in (2, 3, 5, 7, 11, 13, 17, 19)], np.uint64)
_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_STEPS = "048c 159d 26ae 37bf 05af 16bc 278d 349e"
_SCHEDULE, _MIXED = (
    np.array([[int(x, 16) for x in row] for row in text.split()]) for text in (_ORDERS, _STEPS)
)
_EIGHT_BYTES_NO_KEY = np.uint64(0x01010008)


def stable_ids(texts: Sequence[str]) -> np.ndarray:
    if len(texts) >= _SIDE_BY_SIDE and (joined := "".join(texts)).isascii():
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        if lengths.max() <= _BLOCK:
            return _digests(np.frombuffer(joined.encode(), np.uint8), lengths)
    return np.fromiter(map(stable_id, texts), np.int64, len(texts))


@njit(cache=True, nogil=True, inline="always")
def _turned(word: np.uint64, bits: int) -> np.uint64:
    return word >> np.uint64(bits) | word << np.uint64(64 - bits)


@njit(cache=True, nogil=True)
def _mix(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for i in range(_SIDE_BY_SIDE):
        first = a[i] + b[i] + x[i]
        fourth = _turned(d[i] ^ first, 32)
        third = c[i] + fourth
        second = _turned(b[i] ^ third, 24)
        first += second + y[i]
        fourth = _turned(fourth ^ first, 16)
        third += fourth
        a[i], b[i], c[i], d[i] = first, _turned(second ^ third, 63), third, fourth


@njit(cache=True, nogil=True)
def _digests(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    found, at = np.empty(len(lengths), np.int64), 0
    words, state = np.empty((16, _SIDE_BY_SIDE), np.uint64), np.empty((16, _SIDE_BY_SIDE), np.uint64)
    head = _START[0] ^ _EIGHT_BYTES_NO_KEY
    for start in range(0, len(lengths), _SIDE_BY_SIDE):
        count = min(_SIDE_BY_SIDE, len(lengths) - start)
        for word in range(16):
            words[word], state[word] = 0, _START[word % 8]
        state[0], state[14] = head, ~_START[6]  # the first block is also the last
        for i in range(count):
            for place in range(lengths[start + i]):
                words[place >> 3, i] |= np.uint64(data[at + place]) << np.uint64(8 * (place & 7))
            state[12, i] ^= np.uint64(lengths[start + i])
            at += lengths[start + i]
        for turn in range(12):
            for step in range(8):
                a, b, c, d = _MIXED[step]
                x, y = _SCHEDULE[turn % 10, 2 * step], _SCHEDULE[turn % 10, 2 * step + 1]
                _mix(state[a], state[b], state[c], state[d], words[x], words[y])
        for i in range(count):
            found[start + i] = np.int64(head ^ state[0, i] ^ state[8, i]) or 1
    return found
