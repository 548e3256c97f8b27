"""Products of matrices. On one thread of the CPU, a compiled loop beats torch's BLAS.

It starts sooner on small matrices, and uses AVX-512 on AMD processors too.
"""

from typing import Any

import numpy as np
import torch
from numba import float32, njit
from torch.nn.functional import linear

from freshrank.retrieval.lanes import (
    WIDE,
    aligned_zeros,
    fused,
    load,
    load_some,
    loader,
    store,
    store_some,
)

_ROWS, _DEPTH = 8, 256  # of a tile; its columns are one register's
_PANELS = 32  # tiles' worth of the right matrix that is laid out at a time
_LEAST_ROWS = 16  # with fewer, laying the right matrix out costs more than it saves
# With fewer multiplications, a Python function in the graph costs more than it saves.
_LEAST_TRAINED = 1 << 21
_NO_BIAS = np.zeros(0, np.float32)
_at = loader([0] * WIDE)


def affine(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `torch.nn.functional.linear`."""
    outputs, inputs = weight.shape
    if x.numel() < _LEAST_ROWS * inputs or not _pays(x, outputs):
        return linear(x, weight, bias)
    if torch.is_grad_enabled():
        return _Product.apply(x.reshape(1, -1, inputs), weight.T[None], bias).view(*x.shape[:-1], outputs)
    # numpy's views cost a tenth of torch's.
    found = _product(x.numpy().reshape(1, -1, inputs), weight.numpy().T[None], _offsets(bias))
    return torch.from_numpy(found.reshape(*x.shape[:-1], outputs))


def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """As `torch.bmm`."""
    return _multiply(left, right, None) if _pays(left, right.shape[2]) else torch.bmm(left, right)


def _pays(left: torch.Tensor, columns: int) -> bool:
    least = _LEAST_TRAINED if torch.is_grad_enabled() else 1
    return left.is_cpu and left.numel() * columns >= least and torch.get_num_threads() == 1


def _multiply(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    if torch.is_grad_enabled():
        return _Product.apply(left, right, bias)
    return torch.from_numpy(_product(left.numpy(), right.numpy(), _offsets(bias)))


def _offsets(bias: torch.Tensor | None) -> np.ndarray:
    return _NO_BIAS if bias is None else bias.numpy()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        context.save_for_backward(left, right)
        return _multiply(left, right, bias)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (left, right), (gradient,), needed = context.saved_tensors, gradients, context.needs_input_grad
        return (
            _multiply(gradient, right.mT, None) if needed[0] else None,
            _multiply(left.mT, gradient, None) if needed[1] else None,
            gradient.sum((0, 1)) if needed[2] else None,
        )


@njit(cache=True, nogil=True)
def _lay_out(right: np.ndarray, panels: np.ndarray) -> None:
    """`right` [depth, columns] as [blocks of WIDE columns, depth, WIDE]. A last block is not cleared."""
    depth, columns = right.shape
    if right.strides[1] == 4:
        for k in range(depth):
            for n in range(0, columns, WIDE):
                store(
                    panels,
                    n * depth + k * WIDE,
                    load_some(right, k * (right.strides[0] // 4) + n, columns - n),
                )
        return
    for n in range(columns):
        start = n // WIDE * WIDE * depth + n % WIDE
        for k in range(depth):
            panels[np.uint64(start + k * WIDE)] = right[k, n]


@njit(cache=True, nogil=True)
def _add_tiles(
    left: np.ndarray, panels: np.ndarray, bias: np.ndarray, out: np.ndarray, is_first: bool
) -> None:
    (rows, depth), columns = left.shape, out.shape[1]
    step, stride, width = left.strides[1] // 4, left.strides[0] // 4, out.strides[0] // 4
    for i in range(0, rows, _ROWS):
        # Past the last row, it is computed again.
        last = rows - 1
        r = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last))
        s = (min(i + 4, last), min(i + 5, last), min(i + 6, last), min(i + 7, last))
        for n in range(0, columns, WIDE):
            some = columns - n
            if is_first:
                a = b = c = d = e = f = g = h = load_some(bias, n, min(some, len(bias)))
            else:
                a, b = load_some(out, r[0] * width + n, some), load_some(out, r[1] * width + n, some)
                c, d = load_some(out, r[2] * width + n, some), load_some(out, r[3] * width + n, some)
                e, f = load_some(out, s[0] * width + n, some), load_some(out, s[1] * width + n, some)
                g, h = load_some(out, s[2] * width + n, some), load_some(out, s[3] * width + n, some)
            for k in range(depth):
                w, at = load(panels, n * depth + k * WIDE, WIDE), k * step
                a, b = fused(a, _at(left, r[0] * stride + at), w), fused(b, _at(left, r[1] * stride + at), w)
                c, d = fused(c, _at(left, r[2] * stride + at), w), fused(d, _at(left, r[3] * stride + at), w)
                e, f = fused(e, _at(left, s[0] * stride + at), w), fused(f, _at(left, s[1] * stride + at), w)
                g, h = fused(g, _at(left, s[2] * stride + at), w), fused(h, _at(left, s[3] * stride + at), w)
            store_some(out, r[0] * width + n, some, a)
            store_some(out, r[1] * width + n, some, b)
            store_some(out, r[2] * width + n, some, c)
            store_some(out, r[3] * width + n, some, d)
            store_some(out, s[0] * width + n, some, e)
            store_some(out, s[1] * width + n, some, f)
            store_some(out, s[2] * width + n, some, g)
            store_some(out, s[3] * width + n, some, h)


# One signature for every layout, so that no request meets one that has yet to be compiled.
@njit((float32[:, :, :], float32[:, :, :], float32[::1]), cache=True, nogil=True)
def _product(left: np.ndarray, right: np.ndarray, bias: np.ndarray) -> np.ndarray:
    (count, rows, depth), columns = left.shape, right.shape[2]
    out, span = np.empty((count, rows, columns), np.float32), _PANELS * WIDE
    panels = aligned_zeros(min(depth, _DEPTH) * min(columns + WIDE, span))
    for one in range(count):
        for n in range(0, columns, span):
            for k in range(0, depth, _DEPTH):
                _lay_out(right[one, k : k + _DEPTH, n : n + span], panels)
                _add_tiles(left[one, :, k : k + _DEPTH], panels, bias[n:], out[one, :, n : n + span], k == 0)
    return out


# Compiled with other files' code, whose digest is 58d18ec182e2.
