"""Attention over short lists on the CPU, forward and backward, in compiled loops."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numba import njit

from freshrank.retrieval import lanes
from freshrank.retrieval.lanes import LANES


def attend(
    queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, chosen: np.ndarray, heads: int
) -> torch.Tensor:
    """Each of `queries` [n, dim] over its `chosen` [n, k] of the rows of `keys` and `values`; −1 pads."""
    if torch.is_grad_enabled():
        return _Attend.apply(queries, keys, values, chosen, heads)
    return _Attend.forward(SimpleNamespace(), queries, keys, values, chosen, heads)


class _Attend(torch.autograd.Function):
    """Gathers, attends and sums in one pass, so that no [candidates, k, dim] tensor is ever made."""

    @staticmethod
    def forward(
        context: Any,
        queries: torch.Tensor,
        keys: torch.Tensor,
        values: torch.Tensor,
        chosen: np.ndarray,
        heads: int,
    ) -> torch.Tensor:
        q, k, v = (
            np.ascontiguousarray(x.numpy()).reshape(len(x), heads, x.shape[1] // heads)
            for x in (queries, keys, values)
        )
        scores, mix, _ = _loops(q.shape[2])
        weights = _softmax(scores(q, k, chosen, -1e9))
        context.saved, context.shared = (q, k, v, chosen, weights), keys is values
        return torch.from_numpy(mix(weights, v, chosen).reshape(queries.shape))

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        q, k, v, chosen, weights = context.saved
        scores, mix, spread = _loops(q.shape[2])
        gradient = gradients[0].contiguous().numpy().reshape(q.shape)
        by_weight = scores(gradient, v, chosen, 0.0)
        by_logit = weights * (by_weight - (weights * by_weight).sum(-1, keepdims=True))
        to_keys = np.zeros_like(k)
        to_values = to_keys if context.shared else np.zeros_like(v)
        spread(by_logit, q, chosen, to_keys)
        spread(weights, gradient, chosen, to_values)
        found = [torch.from_numpy(x).flatten(1) for x in (mix(by_logit, k, chosen), to_keys, to_values)]
        return found[0], found[1], None if context.shared else found[2], None, None


@njit(cache=True, nogil=True)
def _softmax(scores: np.ndarray) -> np.ndarray:
    """In place, along the last axis."""
    length = scores.shape[-1]
    for start in range(0, scores.size, length):
        peaks = lanes.load(scores, start, LANES)
        for at in range(start + LANES, start + length, LANES):
            peaks = lanes.larger(peaks, lanes.load(scores, at, LANES))
        shift, sums = lanes.splat(-lanes.largest(peaks), LANES), lanes.splat(0, LANES)
        for at in range(start, start + length, LANES):
            powers = lanes.exp(lanes.plus(lanes.load(scores, at, LANES), shift))
            lanes.store(scores, at, powers)
            sums = lanes.plus(sums, powers)
        share = lanes.over(lanes.splat(1, LANES), lanes.splat(lanes.total(sums), LANES))
        for at in range(start, start + length, LANES):
            lanes.store(scores, at, lanes.times(lanes.load(scores, at, LANES), share))
    return scores


@cache
def _loops(width: int) -> tuple[Any, Any, Any]:
    """Compiled for one width of a head, whose row is then one vector. Tables are [rows, heads, width]."""

    def scores(queries: np.ndarray, table: np.ndarray, chosen: np.ndarray, padding: float) -> np.ndarray:
        """[n, heads, k or a few more]: each query's products with its chosen rows."""
        count, heads, _ = queries.shape
        found = np.full((count, heads, -(-chosen.shape[1] // LANES) * LANES), padding, np.float32)
        for i in range(count):
            for head in range(heads):
                query = lanes.load(queries, (i * heads + head) * width, width)
                for j in range(chosen.shape[1]):
                    row = chosen[i, j]
                    if row < 0:
                        break
                    key = lanes.load(table, (row * heads + head) * width, width)
                    found[i, head, j] = lanes.total(lanes.times(query, key))
        return found

    def mix(weights: np.ndarray, table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """[n, heads, width]: the weighted sum of each list's rows."""
        heads = table.shape[1]
        mixed = np.empty((len(chosen), heads, width), np.float32)
        for i in range(len(chosen)):
            for head in range(heads):
                # They take turns, so that neither waits for the last sum.
                sums = others = lanes.splat(0, width)
                for j in range(chosen.shape[1]):
                    row = chosen[i, j]
                    if row < 0:
                        break
                    value = lanes.load(table, (row * heads + head) * width, width)
                    sums, others = others, lanes.fused(sums, lanes.splat(weights[i, head, j], width), value)
                lanes.store(mixed, (i * heads + head) * width, lanes.plus(sums, others))
        return mixed

    def spread(weights: np.ndarray, vectors: np.ndarray, chosen: np.ndarray, table: np.ndarray) -> None:
        """Adds the transpose of `mix` to `table`."""
        heads = table.shape[1]
        for i in range(len(chosen)):
            for head in range(heads):
                vector = lanes.load(vectors, (i * heads + head) * width, width)
                for j in range(chosen.shape[1]):
                    row = chosen[i, j]
                    if row < 0:
                        break
                    at, weight = (row * heads + head) * width, lanes.splat(weights[i, head, j], width)
                    lanes.store(table, at, lanes.fused(lanes.load(table, at, width), weight, vector))

    for loop in scores, mix, spread:
        loop.__qualname__ += str(width)  # a cache of its own, which no other width can race for
    compiled = njit(cache=True, nogil=True)
    return compiled(scores), compiled(mix), compiled(spread)


# Compiled with other files' code, whose digest is 58d18ec182e2.
