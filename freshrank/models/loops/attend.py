"""Attention over short lists on the CPU, forward and backward, in compiled loops.

They gather, attend and sum in one pass, so that no [candidates, k, dim] tensor is ever made.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit

from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval import lanes
from freshrank.retrieval.lanes import LANES, aligned
from freshrank.retrieval.powers import exp


def attend(
    queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor | None, chosen: np.ndarray, heads: int
) -> torch.Tensor:
    """Each of `queries` [..., dim] over its `chosen` [n, k] of the rows of `keys` and `values`; −1 pads.

    Without `values`, the keys are the values too.
    """
    return _attend(queries, keys, values, chosen, heads)


def forward(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray | None, chosen: np.ndarray, heads: int
) -> tuple[np.ndarray, np.ndarray]:
    scores, mix, _ = _loops(keys.shape[-1] // heads)
    weights = _softmax(scores(queries.ravel(), keys.ravel(), chosen, heads, -1e9))
    return mix(weights, (keys if values is None else values).ravel(), chosen).reshape(queries.shape), weights


def backward(
    gradient: np.ndarray,
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray | None,
    chosen: np.ndarray,
    heads: int,
    weights: np.ndarray,
) -> tuple[np.ndarray, ...]:
    scores, _, spread = _loops(keys.shape[-1] // heads)
    by_weight = scores(gradient.ravel(), (keys if values is None else values).ravel(), chosen, heads, 0.0)
    sums = aligned(keys.size * (1 if values is None else 2))
    sums.view(np.uint8).fill(0)  # as bytes, it is one call of memset
    to_keys, to_values = sums[: keys.size], sums[len(sums) - keys.size :]
    to_queries = spread(
        weights, by_weight, gradient.ravel(), queries.ravel(), keys.ravel(), chosen, to_keys, to_values
    )
    return to_queries.reshape(queries.shape), to_keys.reshape(keys.shape), to_values.reshape(keys.shape)


_attend = differentiable(forward, backward)


@njit(cache=True, nogil=True)
def _softmax(scores: np.ndarray) -> np.ndarray:
    """In place, along the last axis."""
    length = scores.shape[-1]
    for start in range(0, scores.size, max(1, length)):
        peaks = lanes.load(scores, start, LANES)
        for at in range(start + LANES, start + length, LANES):
            peaks = lanes.larger(peaks, lanes.load(scores, at, LANES))
        peak, sums = lanes.largest(peaks), lanes.splat(0, LANES)
        for at in range(start, start + length, LANES):
            powers = exp(lanes.load(scores, at, LANES) - peak)
            lanes.store(scores, at, powers)
            sums += powers
        share = 1 / lanes.splat(lanes.total(sums), LANES)
        for at in range(start, start + length, LANES):
            lanes.store(scores, at, lanes.load(scores, at, LANES) * share)
    return scores


@cache
def _loops(width: int) -> tuple[Any, Any, Any]:
    """Compiled for one width of a head, whose row is then one vector. Tables are [rows × heads × width]."""

    def scores(
        queries: np.ndarray, table: np.ndarray, chosen: np.ndarray, heads: int, padding: float
    ) -> np.ndarray:
        """[n, heads, k or a few more]: each query's products with its chosen rows."""
        found = np.full((len(chosen), heads, -(-chosen.shape[1] // LANES) * LANES), padding, np.float32)
        for i in range(len(chosen)):
            for head in range(heads):
                query = lanes.load(queries, (i * heads + head) * width, width)
                for j in range(chosen.shape[1]):
                    row = chosen[i, j]
                    if row < 0:
                        break
                    found[i, head, j] = lanes.total(
                        query * lanes.load(table, (row * heads + head) * width, width)
                    )
        return found

    def mix(weights: np.ndarray, table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """[n × heads × width]: the weighted sum of each list's rows."""
        heads = weights.shape[1]
        mixed = np.empty(len(chosen) * heads * width, np.float32)
        for i in range(len(chosen)):
            for head in range(heads):
                # They take turns, so that neither waits for the last sum.
                sums = others = lanes.splat(0, width)
                for j in range(chosen.shape[1]):
                    row = chosen[i, j]
                    if row < 0:
                        break
                    value = lanes.load(table, (row * heads + head) * width, width)
                    sums, others = others, sums + weights[i, head, j] * value
                lanes.store(mixed, (i * heads + head) * width, sums + others)
        return mixed

    def spread(
        weights: np.ndarray,
        by_weight: np.ndarray,
        gradient: np.ndarray,
        queries: np.ndarray,
        keys: np.ndarray,
        chosen: np.ndarray,
        to_keys: np.ndarray,
        to_values: np.ndarray,
    ) -> np.ndarray:
        """Adds to the gradients of the keys and the values, and returns that of the queries."""
        (_, heads, length), to_queries = weights.shape, np.empty_like(queries)
        for i in range(len(chosen)):
            for head in range(heads):
                pair, means, sums = i * heads + head, lanes.splat(0, LANES), lanes.splat(0, width)
                for at in range(pair * length, (pair + 1) * length, LANES):
                    means += lanes.load(weights, at, LANES) * lanes.load(by_weight, at, LANES)
                mean = lanes.total(means)
                query, by_value = (
                    lanes.load(queries, pair * width, width),
                    lanes.load(gradient, pair * width, width),
                )
                for j in range(chosen.shape[1]):
                    row = chosen[i, j]
                    if row < 0:
                        break
                    at, weight = (row * heads + head) * width, weights[i, head, j]
                    by_logit = weight * (by_weight[i, head, j] - mean)
                    sums += by_logit * lanes.load(keys, at, width)
                    lanes.store(to_keys, at, lanes.load(to_keys, at, width) + by_logit * query)
                    lanes.store(to_values, at, lanes.load(to_values, at, width) + weight * by_value)
                lanes.store(to_queries, pair * width, sums)
        return to_queries

    for loop in scores, mix, spread:
        loop.__qualname__ += str(width)  # a cache of its own, which no other width can race for
    compiled = njit(cache=True, nogil=True)
    return compiled(scores), compiled(mix), compiled(spread)


# Compiled with other files' code, whose digest is 39eae925b3db.
