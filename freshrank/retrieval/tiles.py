"""Products of matrices for compiled code. On one thread they beat torch's BLAS.

They start sooner on small matrices, and use AVX-512 on AMD processors too.
"""

import numpy as np
from numba import boolean, float32, int64, njit

from freshrank.retrieval.lanes import (
    WIDE,
    aligned,
    load,
    load_some,
    loader,
    store,
    store_some,
)
from freshrank.retrieval.matrices import Matrix, copy, scratch

_ROWS, _DEPTH = 8, 256  # of a tile; its columns are one register's
_PANELS = 32  # tiles' worth of the right matrix that is laid out at a time
NO_BIAS = np.zeros(0, np.float32)
_at = loader([0] * WIDE)
_Stack = float32[:, :, :]


@njit((Matrix, Matrix, int64, float32[::1], Matrix, boolean), cache=True, nogil=True)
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


@njit((Matrix, Matrix, float32[::1], Matrix, boolean), cache=True, nogil=True)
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


@njit((Matrix, Matrix, int64), cache=True, nogil=True)
def _lay_out(right: np.ndarray, panels: np.ndarray, each: int) -> None:
    """As blocks of WIDE columns, `each` rows apart. Memory is read in the order in which it lies."""
    depth, columns = right.shape
    if right.strides[1] == 4:
        for k in range(depth):
            for n in range(0, columns, WIDE):
                part = load_some(right, k * right.strides[0] // 4 + n, columns - n, 0)
                store(panels, n * each + k * WIDE, part)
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
                offsets, target = bias[n : n if k else len(bias)], out[one, :, n : n + span]
                _add_tiles(left[one, :, k : k + _DEPTH], panels, each, offsets, target, k > 0)
    return out


# Compiled with other files' code, whose digest is 5fa57af190dc.
