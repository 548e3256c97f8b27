"""MIND's sampled softmax under hard attention, compiled. `Mind.loss` has the same in tensor operations."""

import numpy as np
from numba import njit

from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.lanes import (
    WIDE,
    aligned,
    larger,
    largest,
    load,
    load_some,
    splat,
    store,
    total,
    where_above,
)
from freshrank.retrieval.matrices import copy, scratch
from freshrank.retrieval.powers import exp
from freshrank.retrieval.tiles import multiply

_REQUESTS = 8  # whose interests stay in the nearest cache
_BLOCK = 4 * WIDE


@njit(cache=True, nogil=True, error_model="numpy")
def _losses(
    interests: np.ndarray, vectors: np.ndarray, offsets: np.ndarray, sharpness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Also the slope of each loss by each item's cosine, and the interest that is nearest to that item."""
    (requests, most, dim), items, none = interests.shape, offsets.shape[1], np.empty(0, np.float32)
    stride, losses = -(-items // WIDE) * WIDE, np.empty(requests, np.float32)
    slopes, nearest = aligned(2 * requests * stride).reshape(2, requests, stride)
    targets, negatives = vectors[:requests], vectors[requests:]
    # Column 0 is each request's own target.
    columns, cosines, flat = scratch(dim, items), scratch(_REQUESTS * most, items), interests.reshape(-1, dim)
    copy(negatives.T, columns[:, 1:])
    for r in range(requests):
        first = r % _REQUESTS * most
        if not first:
            some = flat[r * most : (r + _REQUESTS) * most]
            multiply(some, columns, none, cosines[: len(some)], False)
        for k in range(most):
            sums = splat(0, WIDE)
            for d in range(0, dim, WIDE):
                target = load_some(targets, r * dim + d, dim - d, 0)
                sums += target * load_some(flat, (r * most + k) * dim + d, dim - d, 0)
            cosines[first + k, 0] = total(sums)
        peaks, powers = splat(-np.inf, WIDE), splat(0, WIDE)
        for i in range(0, items, WIDE):
            best, which = load(cosines, first * stride + i, WIDE), splat(0, WIDE)
            for k in range(1, most):
                cosine = load(cosines, (first + k) * stride + i, WIDE)
                best, which = larger(cosine, best), where_above(cosine, best, splat(k, WIDE), which)
            logits = sharpness * best + load_some(offsets, r * items + i, items - i, -np.inf)
            store(slopes, r * stride + i, logits)
            store(nearest, r * stride + i, which)
            peaks = larger(peaks, logits)
        peak, own = largest(peaks), slopes[r, 0]
        for at in range(r * stride, (r + 1) * stride, WIDE):
            power = exp(load(slopes, at, WIDE) - peak)
            store(slopes, at, power)
            powers += power
        losses[r], share = np.log(total(powers)) + peak - own, sharpness / total(powers)
        for at in range(r * stride, (r + 1) * stride, WIDE):
            store(slopes, at, load(slopes, at, WIDE) * share)
        slopes[r, 0] -= sharpness
    return losses, slopes, nearest


@njit(cache=True, nogil=True)
def _losses_back(
    gradient: np.ndarray,
    interests: np.ndarray,
    vectors: np.ndarray,
    offsets: np.ndarray,
    sharpness: float,
    slopes: np.ndarray,
    nearest: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Only the nearest interest has a gradient, so no other is visited."""
    (requests, most, dim), count = interests.shape, len(vectors) - len(interests)
    padded = -(-dim // _BLOCK) * _BLOCK
    queries, to_queries = scratch(requests * most, padded), scratch(requests * most, padded)
    items, to_vectors = scratch(count, padded), scratch(len(vectors), padded)
    to_items = to_vectors[requests:]
    copy(interests.reshape(-1, dim), queries)
    copy(vectors[requests:], items)
    weights, places = np.empty((count + 1, _REQUESTS), np.float32), np.empty((count + 1, _REQUESTS), np.int32)
    for first in range(0, requests, _REQUESTS):
        some = min(_REQUESTS, requests - first)
        for n in range(some):
            r = first + n
            for item in range(count + 1):
                weights[item, n] = gradient[r] * slopes[r, item]
                places[item, n] = (r * most + np.int32(nearest[r, item])) * padded
            row = places[0, n] // padded
            for d in range(dim):
                to_vectors[r, d] = weights[0, n] * queries[row, d]
                to_queries[row, d] += weights[0, n] * vectors[r, d]
        for d in range(0, padded, _BLOCK):
            for item in range(count):
                sums = load(to_items, item * padded + d, _BLOCK)
                for n in range(some):
                    sums += weights[item + 1, n] * load(queries, places[item + 1, n] + d, _BLOCK)
                store(to_items, item * padded + d, sums)
            for item in range(count):
                vector = load(items, item * padded + d, _BLOCK)
                for n in range(some):
                    at = places[item + 1, n] + d
                    store(to_queries, at, load(to_queries, at, _BLOCK) + weights[item + 1, n] * vector)
    to_interests = np.empty_like(interests)
    copy(to_queries[:, :dim], to_interests.reshape(-1, dim))
    return to_interests, to_vectors[:, :dim]


# [requests], from unit interests, and the unit vectors of the targets and then of the negatives.
hard_losses = differentiable(_losses, _losses_back)


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
