"""Small operations on matrices, from which compiled layers are put together.

Unless a docstring says otherwise, a matrix may be a view, but the numbers of a row must lie side by side.
"""

import numpy as np
from numba import float32, int64, njit

from freshrank.retrieval.lanes import (
    WIDE,
    aligned,
    larger,
    load,
    load_some,
    splat,
    store,
    store_some,
    transpose_tile,
    where_above,
)
from freshrank.retrieval.powers import exp

# One signature for every layout, so that no request meets one that has yet to be compiled.
Matrix = float32[:, :]


@njit((int64, int64), cache=True, nogil=True)
def scratch(rows: int, columns: int) -> np.ndarray:
    """Zeros. Each row is padded to whole registers, which may be read and written."""
    padded = -(-columns // WIDE) * WIDE
    numbers = aligned(rows * padded)
    for i in range(len(numbers)):
        numbers[i] = 0
    return numbers.reshape(rows, padded)[:, :columns]


@njit((Matrix,), cache=True, nogil=True)
def clear(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for n in range(0, matrix.shape[1], WIDE):
            store_some(matrix, i * matrix.strides[0] // 4 + n, matrix.shape[1] - n, splat(0, WIDE))


@njit((Matrix, Matrix), cache=True, nogil=True)
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """The source may have any layout."""
    (rows, columns), width = source.shape, target.strides[0] // 4
    down, across = source.strides[0] // 4, source.strides[1] // 4
    if across == 1:
        for i in range(rows):
            for n in range(0, columns, WIDE):
                part = load_some(source, i * down + n, columns - n, 0)
                store_some(target, i * width + n, columns - n, part)
    elif down == 1:
        for n in range(0, columns, WIDE):
            for i in range(0, rows, WIDE):
                tile = columns - n, rows - i
                transpose_tile(source, n * across + i, target, i * width + n, (across, width), tile)
    else:
        for i in range(rows):
            for n in range(columns):
                target[i, n] = source[i, n]


@njit((Matrix,), cache=True, nogil=True)
def as_scratch(source: np.ndarray) -> np.ndarray:
    target = scratch(source.shape[0], source.shape[1])
    copy(source, target)
    return target


@njit((Matrix, Matrix), cache=True, nogil=True)
def zero_below(gate: np.ndarray, values: np.ndarray) -> None:
    """Where `gate` is not above zero: ReLU, or its gradient. A NaN passes, so that the learner sees it."""
    zero, least = splat(0, WIDE), splat(1e-37, WIDE)
    for i in range(len(gate)):
        for n in range(0, gate.shape[1], WIDE):
            at, some = i * values.strides[0] // 4 + n, gate.shape[1] - n
            open_by = load_some(gate, i * gate.strides[0] // 4 + n, some, 0)
            store_some(values, at, some, where_above(least, open_by, zero, load_some(values, at, some, 0)))


@njit((Matrix,), cache=True, nogil=True)
def column_sums(matrix: np.ndarray) -> np.ndarray:
    (rows, columns), found = matrix.shape, np.empty(matrix.shape[1], np.float32)
    for n in range(0, columns, WIDE):
        sums = splat(0, WIDE)
        for i in range(rows):
            sums += load_some(matrix, i * matrix.strides[0] // 4 + n, columns - n, 0)
        store_some(found, n, columns - n, sums)
    return found


@njit((Matrix, Matrix), cache=True, nogil=True)
def add(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        for n in range(0, source.shape[1], WIDE):
            at, some = i * target.strides[0] // 4 + n, source.shape[1] - n
            added = load_some(source, i * source.strides[0] // 4 + n, some, 0)
            store_some(target, at, some, load_some(target, at, some, 0) + added)


@njit((Matrix,), cache=True, nogil=True)
def softmax_down(logits: np.ndarray) -> None:
    """In place, in each column of a matrix from `scratch`. That way no sum runs across a register."""
    rows, stride = len(logits), logits.strides[0] // 4
    for n in range(0, logits.shape[1], WIDE):
        peaks, sums = splat(-np.inf, WIDE), splat(0, WIDE)
        for i in range(rows):
            peaks = larger(load(logits, i * stride + n, WIDE), peaks)
        for i in range(rows):
            powers = exp(load(logits, i * stride + n, WIDE) - peaks)
            store(logits, i * stride + n, powers)
            sums += powers
        share = 1 / sums
        for i in range(rows):
            store(logits, i * stride + n, load(logits, i * stride + n, WIDE) * share)


# Compiled with other files' code, whose digest is 39eae925b3db.
