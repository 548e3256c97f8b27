"""Target attention on the CPU for actions that are seldom chosen: the candidates take the maps instead.

It is one operation of the graph, as its products are so small that a node each would cost more than they.
"""

from typing import Any

import numpy as np
from numba import int64, njit

from freshrank.models.loops import attend
from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.matrices import Matrix, as_scratch
from freshrank.retrieval.tiles import multiply


@njit((Matrix, Matrix, int64), cache=True, nogil=True)
def _spread(parts: np.ndarray, weight: np.ndarray, heads: int) -> np.ndarray:
    """[n, dim] → [n, heads × dim]: each head's part, through that head's rows of a map."""
    dim, rows, none = len(weight), as_scratch(weight), np.empty(0, np.float32)
    out, width = np.empty((len(parts), heads * dim), np.float32), dim // heads
    for h in range(heads):
        multiply(
            parts[:, h * width : (h + 1) * width],
            rows[h * width :],
            none,
            out[:, h * dim : (h + 1) * dim],
            False,
        )
    return out


@njit((Matrix, Matrix, int64), cache=True, nogil=True)
def _narrow(whole: np.ndarray, weight: np.ndarray, heads: int) -> np.ndarray:
    """The transpose of `_spread`. With one head, it is a dense layer."""
    dim, none = len(weight), np.empty(0, np.float32)
    out, width = np.empty((len(whole), dim), np.float32), dim // heads
    for h in range(heads):
        own = slice(h * width, (h + 1) * width)
        multiply(whole[:, h * dim : (h + 1) * dim], as_scratch(weight[own].T), none, out[:, own], False)
    return out


@njit((Matrix, Matrix, int64), cache=True, nogil=True)
def _to_map(parts: np.ndarray, whole: np.ndarray, heads: int) -> np.ndarray:
    """The gradient of the map of either, from its input and its output's gradient."""
    dim, none = parts.shape[1], np.empty(0, np.float32)
    out, width = np.empty((dim, dim), np.float32), dim // heads
    for h in range(heads):
        own = slice(h * width, (h + 1) * width)
        multiply(parts[:, own].T, as_scratch(whole[:, h * dim : (h + 1) * dim]), none, out[own], False)
    return out


def _forward(
    candidates: np.ndarray,
    actions: np.ndarray,
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    chosen: np.ndarray,
    heads: int,
    scale: float,
) -> tuple[np.ndarray, ...]:
    queries, lists = _narrow(candidates.reshape(-1, len(key)), scale * query, 1), chosen.repeat(heads, 0)
    asked = _spread(queries, key, heads)
    mixed, weights = attend.forward(asked, actions, None, lists, 1)
    return _narrow(mixed, value, heads).reshape(candidates.shape), queries, asked, lists, weights, mixed


def _backward(gradient: np.ndarray, *kept: Any) -> tuple[np.ndarray, ...]:
    candidates, actions, query, key, value, _, heads, scale, queries, asked, lists, weights, mixed = kept
    rows, gradient = candidates.reshape(queries.shape), gradient.reshape(queries.shape)
    to_asked, to_actions, _ = attend.backward(
        _spread(gradient, value, heads), asked, actions, None, lists, 1, weights
    )
    to_queries = scale * _narrow(to_asked, key, heads)
    to_maps = _to_map(to_queries, rows, 1), _to_map(queries, to_asked, heads), _to_map(gradient, mixed, heads)
    return _spread(to_queries, query, 1).reshape(candidates.shape), to_actions, *to_maps


attend_unprojected = differentiable(_forward, _backward)


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
