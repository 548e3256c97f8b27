"""MIND's operations on lengths and angles. On the CPU they are compiled, and skip what torch would keep."""

import numpy as np
import torch
from numba import boolean, float32, njit
from torch.nn.functional import normalize

from freshrank.models.loops.bags import sum_rows
from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.lanes import WIDE, aligned, load_some, splat, store_some, total
from freshrank.retrieval.matrices import copy, scratch
from freshrank.retrieval.tiles import multiply

_SHORTEST = 1e-3  # a vector below this length is scaled as one of this length is
TINY = 1e-9
_ITEMS = 64  # that are compared at a time


def unit(vectors: torch.Tensor) -> torch.Tensor:
    """[..., dim], each of length one."""
    return _scaled(vectors, False) if vectors.is_cpu else normalize(vectors, dim=-1, eps=_SHORTEST)


def squash(vectors: torch.Tensor) -> torch.Tensor:
    """[..., dim]: short ones shrink to nothing, and long ones approach length one."""
    if vectors.is_cpu:
        return _scaled(vectors, True)
    square = vectors.square().sum(-1, keepdim=True)
    return vectors * ((square + TINY).sqrt() / (1 + square))


@njit((float32[:, ::1], boolean), cache=True, nogil=True, error_model="numpy")
def scale(vectors: np.ndarray, squashes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Also each vector's factor, and twice the factor's slope by the squared length."""
    dim, out = vectors.shape[-1], aligned(vectors.size)
    factors = np.empty((vectors.size // dim, 2), np.float32)
    for i in range(len(factors)):
        sums = splat(0, WIDE)
        for d in range(0, dim, WIDE):
            part = load_some(vectors, i * dim + d, dim - d, 0)
            sums += part * part
        square, one = total(sums), np.float32(1)
        if squashes:
            factor = np.sqrt(square + np.float32(TINY)) / (one + square)
            slope = factor * (one / (square + np.float32(TINY)) - (one + one) / (one + square))
        elif square < np.float32(_SHORTEST**2):
            factor, slope = np.float32(1 / _SHORTEST), np.float32(0)
        else:
            factor = one / np.sqrt(square)
            slope = -factor * factor * factor
        factors[i, 0], factors[i, 1] = factor, slope
    for i in range(len(factors)):
        for d in range(0, dim, WIDE):
            store_some(out, i * dim + d, dim - d, factors[i, 0] * load_some(vectors, i * dim + d, dim - d, 0))
    return out, factors


@njit(cache=True, nogil=True)
def scale_back(gradient: np.ndarray, vectors: np.ndarray, factors: np.ndarray) -> np.ndarray:
    dim, out = vectors.shape[1], aligned(vectors.size)
    for i in range(len(factors)):
        sums = splat(0, WIDE)
        for d in range(0, dim, WIDE):
            sums += load_some(gradient, i * dim + d, dim - d, 0) * load_some(vectors, i * dim + d, dim - d, 0)
        along = total(sums) * factors[i, 1]
        for d in range(0, dim, WIDE):
            at, some = i * dim + d, dim - d
            store_some(
                out,
                at,
                some,
                factors[i, 0] * load_some(gradient, at, some, 0) + along * load_some(vectors, at, some, 0),
            )
    return out


def _forward(vectors: np.ndarray, squashes: bool) -> tuple[np.ndarray, np.ndarray]:
    out, factors = scale(vectors.reshape(-1, vectors.shape[-1]), squashes)
    return out.reshape(vectors.shape), factors


def _backward(gradient: np.ndarray, vectors: np.ndarray, _: bool, factors: np.ndarray) -> list[np.ndarray]:
    by_row, rows = (part.reshape(-1, vectors.shape[-1]) for part in (gradient, vectors))
    return [scale_back(by_row, rows, factors).reshape(vectors.shape)]


_scaled = differentiable(_forward, _backward)


@njit(cache=True, nogil=True)
def cosines_with(queries: np.ndarray, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Unit `queries` [requests, queries, dim] with `rows` [requests, items] of a table, without gradients."""
    (requests, count, dim), none = queries.shape, np.empty(0, np.float32)
    found, columns = np.empty((requests, count, rows.shape[1]), np.float32), scratch(dim, _ITEMS)
    for r in range(requests):
        for start in range(0, rows.shape[1], _ITEMS):
            some = np.ascontiguousarray(rows[r, start : start + _ITEMS])
            units, _ = scale(sum_rows((table,), (some,)), False)
            copy(units.reshape(len(some), dim).T, columns)
            multiply(queries[r], columns, none, found[r, :, start : start + _ITEMS], False)
    return found


# Compiled with other files' code, whose digest is 368aa9708932.
