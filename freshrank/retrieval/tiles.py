"""Operations on matrices for compiled code. On one thread, its products beat torch's BLAS.

They start sooner on small matrices, and use AVX-512 on AMD processors too. Unless a docstring says
otherwise, a matrix may be a view, but the numbers of a row must lie side by side.
"""

import numpy as np
from numba import boolean, float32, int64, njit

from freshrank.retrieval.lanes import (
    WIDE,
    aligned,
    larger,
    load,
    load_some,
    loader,
    splat,
    store,
    store_some,
    transpose_tile,
    where_above,
)
from freshrank.retrieval.powers import exp

_ROWS, _DEPTH = 8, 256  # of a tile; its columns are one register's
_PANELS = 32  # tiles' worth of the right matrix that is laid out at a time
NO_BIAS = np.zeros(0, np.float32)
_at = loader([0] * WIDE)
# One signature for every layout, so that no request meets one that has yet to be compiled.
_Matrix, _Stack = float32[:, :], float32[:, :, :]


@njit((int64, int64), cache=True, nogil=True)
def scratch(rows: int, columns: int) -> np.ndarray:
    """Zeros. Each row is padded to whole registers, which may be read and written."""
    padded = -(-columns // WIDE) * WIDE
    numbers = aligned(rows * padded)
    for i in range(len(numbers)):
        numbers[i] = 0
    return numbers.reshape(rows, padded)[:, :columns]


@njit((_Matrix,), cache=True, nogil=True)
def clear(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for n in range(0, matrix.shape[1], WIDE):
            store_some(matrix, i * matrix.strides[0] // 4 + n, matrix.shape[1] - n, splat(0, WIDE))


@njit((_Matrix, _Matrix), cache=True, nogil=True)
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """The source may have any layout."""
    (rows, columns), width = source.shape, target.strides[0] // 4
    down, across = source.strides[0] // 4, source.strides[1] // 4
    if across == 1:
        for i in range(rows):
            for n in range(0, columns, WIDE):
                store_some(
                    target, i * width + n, columns - n, load_some(source, i * down + n, columns - n, 0)
                )
    elif down == 1:
        for n in range(0, columns, WIDE):
            for i in range(0, rows, WIDE):
                tile = columns - n, rows - i
                transpose_tile(source, n * across + i, target, i * width + n, (across, width), tile)
    else:
        for i in range(rows):
            for n in range(columns):
                target[i, n] = source[i, n]


@njit((_Matrix,), cache=True, nogil=True)
def as_scratch(source: np.ndarray) -> np.ndarray:
    target = scratch(source.shape[0], source.shape[1])
    copy(source, target)
    return target


@njit((_Matrix, _Matrix), cache=True, nogil=True)
def zero_below(gate: np.ndarray, values: np.ndarray) -> None:
    """Where `gate` is not above zero: ReLU, or its gradient. A NaN passes, so that the learner sees it."""
    zero, least = splat(0, WIDE), splat(1e-37, WIDE)
    for i in range(len(gate)):
        for n in range(0, gate.shape[1], WIDE):
            at, some = i * values.strides[0] // 4 + n, gate.shape[1] - n
            open_by = load_some(gate, i * gate.strides[0] // 4 + n, some, 0)
            store_some(values, at, some, where_above(least, open_by, zero, load_some(values, at, some, 0)))


@njit((_Matrix,), cache=True, nogil=True)
def column_sums(matrix: np.ndarray) -> np.ndarray:
    (rows, columns), found = matrix.shape, np.empty(matrix.shape[1], np.float32)
    for n in range(0, columns, WIDE):
        sums = splat(0, WIDE)
        for i in range(rows):
            sums += load_some(matrix, i * matrix.strides[0] // 4 + n, columns - n, 0)
        store_some(found, n, columns - n, sums)
    return found


@njit((_Matrix, _Matrix), cache=True, nogil=True)
def add(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        for n in range(0, source.shape[1], WIDE):
            at, some = i * target.strides[0] // 4 + n, source.shape[1] - n
            added = load_some(source, i * source.strides[0] // 4 + n, some, 0)
            store_some(target, at, some, load_some(target, at, some, 0) + added)


@njit((_Matrix,), cache=True, nogil=True)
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


@njit((_Matrix, _Matrix, int64, float32[::1], _Matrix, boolean), cache=True, nogil=True)
def _add_tiles(
    left: np.ndarray, right: np.ndarray, across: int, bias: np.ndarray, out: np.ndarray, adds: bool
) -> None:
    """A column of tiles starts `across` times as far into `right` as it does into `out`."""
    (rows, depth), columns, down = left.shape, out.shape[1], right.strides[0] // 4
    step, stride, width = left.strides[1] // 4, left.strides[0] // 4, out.strides[0] // 4
    for i in range(0, rows, _ROWS):
        # Past the last row, it is computed again.
        last = rows - 1
        r = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last))
        s = (min(i + 4, last), min(i + 5, last), min(i + 6, last), min(i + 7, last))
        for n in range(0, columns, WIDE):
            some = columns - n
            a = b = c = d = e = f = g = h = load_some(bias, n, min(some, len(bias)), 0)
            if adds:
                a += load_some(out, r[0] * width + n, some, 0)
                b += load_some(out, r[1] * width + n, some, 0)
                c += load_some(out, r[2] * width + n, some, 0)
                d += load_some(out, r[3] * width + n, some, 0)
                e += load_some(out, s[0] * width + n, some, 0)
                f += load_some(out, s[1] * width + n, some, 0)
                g += load_some(out, s[2] * width + n, some, 0)
                h += load_some(out, s[3] * width + n, some, 0)
            for k in range(depth):
                w, at = load(right, n * across + k * down, WIDE), k * step
                a, b = a + _at(left, r[0] * stride + at) * w, b + _at(left, r[1] * stride + at) * w
                c, d = c + _at(left, r[2] * stride + at) * w, d + _at(left, r[3] * stride + at) * w
                e, f = e + _at(left, s[0] * stride + at) * w, f + _at(left, s[1] * stride + at) * w
                g, h = g + _at(left, s[2] * stride + at) * w, h + _at(left, s[3] * stride + at) * w
            store_some(out, r[0] * width + n, some, a)
            store_some(out, r[1] * width + n, some, b)
            store_some(out, r[2] * width + n, some, c)
            store_some(out, r[3] * width + n, some, d)
            store_some(out, s[0] * width + n, some, e)
            store_some(out, s[1] * width + n, some, f)
            store_some(out, s[2] * width + n, some, g)
            store_some(out, s[3] * width + n, some, h)


@njit((_Matrix, _Matrix, float32[::1], _Matrix, boolean), cache=True, nogil=True)
def multiply(left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray, adds: bool) -> None:
    """Write left × right + bias to `out`, or add it. `left` has any layout, `right` is from `scratch`.

    The bias may be empty. Every number is summed in one order, so equal rows give equal results.
    """
    if len(left) > _ROWS // 2:
        _add_tiles(left, right, 1, bias, out, adds)
        return
    # Half as many rows by twice as many columns.
    (rows, depth), columns, down = left.shape, out.shape[1], right.strides[0] // 4
    step, stride, width = left.strides[1] // 4, left.strides[0] // 4, out.strides[0] // 4
    r = (0, min(1, rows - 1), min(2, rows - 1), rows - 1)
    for n in range(0, columns if rows else 0, 2 * WIDE):
        m = n + WIDE if n + WIDE < columns else n
        a = c = e = g = load_some(bias, n, min(columns - n, len(bias)), 0)
        b = d = f = h = load_some(bias, m, min(columns - m, len(bias)), 0)
        if adds:
            a, b = a + load_some(out, n, columns - n, 0), b + load_some(out, m, columns - m, 0)
            c += load_some(out, r[1] * width + n, columns - n, 0)
            d += load_some(out, r[1] * width + m, columns - m, 0)
            e += load_some(out, r[2] * width + n, columns - n, 0)
            f += load_some(out, r[2] * width + m, columns - m, 0)
            g += load_some(out, r[3] * width + n, columns - n, 0)
            h += load_some(out, r[3] * width + m, columns - m, 0)
        for k in range(depth):
            v, w, at = load(right, k * down + n, WIDE), load(right, k * down + m, WIDE), k * step
            one, two = _at(left, r[0] * stride + at), _at(left, r[1] * stride + at)
            three, four = _at(left, r[2] * stride + at), _at(left, r[3] * stride + at)
            a, b, c, d = a + one * v, b + one * w, c + two * v, d + two * w
            e, f, g, h = e + three * v, f + three * w, g + four * v, h + four * w
        sums = a, b, c, d, e, f, g, h
        for tile in range(2 * rows):
            start = n + tile % 2 * WIDE
            store_some(out, tile // 2 * width + start, columns - start, sums[tile])


@njit((_Matrix, _Matrix, int64), cache=True, nogil=True)
def _lay_out(right: np.ndarray, panels: np.ndarray, each: int) -> None:
    """As blocks of WIDE columns, `each` rows apart. Memory is read in the order in which it lies."""
    depth, columns = right.shape
    if right.strides[1] == 4:
        for k in range(depth):
            for n in range(0, columns, WIDE):
                store(
                    panels,
                    n * each + k * WIDE,
                    load_some(right, k * right.strides[0] // 4 + n, columns - n, 0),
                )
    else:
        for n in range(0, columns, WIDE):
            copy(right[:, n : n + WIDE], panels[n // WIDE * each :])


@njit((_Stack, _Stack, float32[::1]), cache=True, nogil=True)
def products(left: np.ndarray, right: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """left × right + bias, for stacks of any layout and size."""
    (count, rows, depth), columns, span = left.shape, right.shape[2], _PANELS * WIDE
    out, each = aligned(count * rows * columns).reshape(count, rows, columns), min(depth, _DEPTH)
    panels = scratch(each * -(-min(columns, span) // WIDE), WIDE)
    for one in range(count):
        for n in range(0, columns, span):
            for k in range(0, max(depth, 1), _DEPTH):
                part = right[one, k : k + _DEPTH, n : n + span]
                _lay_out(part, panels, each)
                offsets = bias[n : n if k else len(bias)]
                _add_tiles(
                    left[one, :, k : k + _DEPTH], panels, each, offsets, out[one, :, n : n + span], k > 0
                )
    return out


# Compiled with other files' code, whose digest is 39eae925b3db.
