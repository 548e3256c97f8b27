"""Target attention on the CPU for actions that are seldom chosen: the candidates take the maps instead.

It is one operation of the graph, as its products are so small that a node each would cost more than they.
"""

from collections.abc import Iterator

import numpy as np

from freshrank.models import attend
from freshrank.models.compiled import differentiable
from freshrank.retrieval.tiles import NO_BIAS, products


def _by_head(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[n, heads, a] and [heads, a, b] → [n, heads, b]"""
    return np.ascontiguousarray(products(left.swapaxes(0, 1), right, NO_BIAS).swapaxes(0, 1))


def _summed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[n, heads, a] and [n, heads, b] → [heads × a, b], summed over n."""
    return products(left.transpose(1, 2, 0), right.swapaxes(0, 1), NO_BIAS).reshape(-1, right.shape[2])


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
    dim, lists = len(key), chosen.repeat(heads, 0)
    queries = _by_head(candidates.reshape(-1, 1, dim), query.T[None]).reshape(len(chosen), heads, -1) * scale
    asked = _by_head(queries, key.reshape(heads, -1, dim))
    mixed, weights = attend.forward(asked, actions, None, lists, 1)
    found = _by_head(mixed, value.reshape(heads, -1, dim).mT)
    return found.reshape(candidates.shape), queries, asked, lists, weights, mixed


def _backward(gradient: np.ndarray, *kept: np.ndarray) -> Iterator[np.ndarray]:
    candidates, actions, query, key, value, _, _, scale, queries, asked, lists, weights, mixed = kept
    (count, heads, dim), by_head = asked.shape, gradient.reshape(queries.shape)
    to_mixed = _by_head(by_head, value.reshape(heads, -1, dim))
    to_asked, to_actions, _ = attend.backward(to_mixed, asked, actions, None, lists, 1, weights)
    to_queries = _by_head(to_asked, key.reshape(heads, -1, dim).mT).reshape(count, 1, dim) * scale
    yield _by_head(to_queries, query[None]).reshape(candidates.shape)
    yield to_actions
    yield _summed(to_queries, candidates.reshape(count, 1, dim))
    yield _summed(queries, to_asked)
    yield _summed(by_head, mixed)


attend_unprojected = differentiable(_forward, _backward)
