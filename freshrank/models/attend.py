"""Attention over short lists on the CPU, forward and backward, in compiled loops."""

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
    return _Attend.apply(queries, keys, values, chosen, heads)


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
            np.ascontiguousarray(x.detach().numpy()).reshape(len(x), heads, x.shape[1] // heads)
            for x in (queries, keys, values)
        )
        weights = _softmax(_scores(q, k, chosen, -1e9))
        context.saved, context.shared = (q, k, v, chosen, weights), keys is values
        return torch.from_numpy(_mix(weights, v, chosen)).flatten(1)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        q, k, v, chosen, weights = context.saved
        gradient = gradients[0].contiguous().numpy().reshape(q.shape)
        by_weight = _scores(gradient, v, chosen, 0.0)
        by_logit = weights * (by_weight - (weights * by_weight).sum(-1, keepdims=True))
        to_keys = np.zeros_like(k)
        to_values = to_keys if context.shared else np.zeros_like(v)
        _spread(by_logit, q, chosen, to_keys)
        _spread(weights, gradient, chosen, to_values)
        found = [torch.from_numpy(x).flatten(1) for x in (_mix(by_logit, k, chosen), to_keys, to_values)]
        return found[0], found[1], None if context.shared else found[2], None, None


@njit(cache=True, nogil=True)
def _scores(queries: np.ndarray, table: np.ndarray, chosen: np.ndarray, padding: float) -> np.ndarray:
    """[n, heads, k or a few more]: each query's products with its chosen rows."""
    count, heads, width = queries.shape
    whole, dim = width - width % LANES, heads * width
    scores = np.full((count, heads, -(-chosen.shape[1] // LANES) * LANES), padding, np.float32)
    for i in range(count):
        for head in range(heads):
            own = i * dim + head * width
            for j in range(chosen.shape[1]):
                row = chosen[i, j]
                if row < 0:
                    break
                at, sums = row * dim + head * width, lanes.splat(0)
                for d in range(0, whole, LANES):
                    sums = lanes.fused(sums, lanes.load(queries, own + d), lanes.load(table, at + d))
                product = lanes.total(sums)
                for d in range(whole, width):
                    product += queries[i, head, d] * table[row, head, d]
                scores[i, head, j] = product
    return scores


@njit(cache=True, nogil=True)
def _softmax(scores: np.ndarray) -> np.ndarray:
    """In place, along the last axis."""
    length = scores.shape[-1]
    for start in range(0, scores.size, length):
        peaks = lanes.load(scores, start)
        for at in range(start + LANES, start + length, LANES):
            peaks = lanes.larger(peaks, lanes.load(scores, at))
        shift, sums = lanes.splat(-lanes.largest(peaks)), lanes.splat(0)
        for at in range(start, start + length, LANES):
            powers = lanes.exp(lanes.plus(lanes.load(scores, at), shift))
            lanes.store(scores, at, powers)
            sums = lanes.plus(sums, powers)
        share = lanes.over(lanes.splat(1), lanes.splat(lanes.total(sums)))
        for at in range(start, start + length, LANES):
            lanes.store(scores, at, lanes.times(lanes.load(scores, at), share))
    return scores


@njit(cache=True, nogil=True)
def _mix(weights: np.ndarray, table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[n, heads, width]: the weighted sum of each list's rows."""
    _, heads, width = table.shape
    whole, dim = width - width % LANES, heads * width
    mixed = np.zeros((len(chosen), heads, width), np.float32)
    for i in range(len(chosen)):
        length = chosen.shape[1]
        while length and chosen[i, length - 1] < 0:
            length -= 1
        for head in range(heads):
            for d in range(head * width, head * width + whole, LANES):
                sums = lanes.splat(0)
                for j in range(length):
                    value = lanes.load(table, chosen[i, j] * dim + d)
                    sums = lanes.fused(sums, lanes.splat(weights[i, head, j]), value)
                lanes.store(mixed, i * dim + d, sums)
            for d in range(whole, width):
                for j in range(length):
                    mixed[i, head, d] += weights[i, head, j] * table[chosen[i, j], head, d]
    return mixed


@njit(cache=True, nogil=True)
def _spread(weights: np.ndarray, vectors: np.ndarray, chosen: np.ndarray, table: np.ndarray) -> None:
    """Adds the transpose of `_mix` to `table` [rows, heads, width]."""
    _, heads, width = vectors.shape
    whole, dim = width - width % LANES, heads * width
    for i in range(len(chosen)):
        for j in range(chosen.shape[1]):
            row = chosen[i, j]
            if row < 0:
                break
            for head in range(heads):
                weight = weights[i, head, j]
                for d in range(head * width, head * width + whole, LANES):
                    at, vector = row * dim + d, lanes.load(vectors, i * dim + d)
                    lanes.store(table, at, lanes.fused(lanes.load(table, at), lanes.splat(weight), vector))
                for d in range(whole, width):
                    table[row, head, d] += weight * vectors[i, head, d]
