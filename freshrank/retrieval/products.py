"""The search of `eta-dot` and soft SIM: the k actions with the largest inner products with a candidate."""

from typing import Any

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def product_top_k(
    vectors: np.ndarray, history: np.ndarray, eligible: np.ndarray, candidates: np.ndarray, k: int
) -> np.ndarray:
    """Places in the history [requests, candidates, k], in order, padded with −1.

    `history` [requests, actions] and `candidates` [requests, candidates] are rows of `vectors`.
    Only `eligible` [requests, actions] places count, and a tie goes to the earlier place.
    """
    dim = vectors.shape[1]
    found = np.full((*candidates.shape, k), -1, np.int32)
    keys = np.empty((dim, history.shape[1]), np.float32)
    products = np.empty(history.shape[1], np.float32)
    ranks, near = products.view(np.int32), np.empty(history.shape[1] + 1, np.int32)
    for r in range(len(candidates)):
        places = np.flatnonzero(eligible[r])
        length = len(places)
        if length <= k:
            for i in range(length):
                found[r, :, i] = places[i]
            continue
        for i in range(length):
            vector = vectors[history[r, places[i]]]
            for d in range(dim):
                keys[d, i] = vector[d]
        for c in range(candidates.shape[1]):
            _multiply(vectors[candidates[r, c]], keys, products[:length])
            for i in range(length):  # as integers, these bits are in the order of the floats
                ranks[i] ^= (ranks[i] >> 31) & 0x7FFFFFFF
            limit, above = _threshold(ranks[:length], k)
            count = 0
            for i in range(length):  # without a branch, which would often be mispredicted
                near[np.uint64(count)] = i
                count += ranks[i] >= limit
            ties, taken = k - above, 0
            for i in near[:count]:
                tie = ranks[i] == limit
                if ties > 0 or not tie:
                    found[r, c, taken] = places[i]
                    taken += 1
                    ties -= tie
    return found


@njit(cache=True, nogil=True)
def _multiply(query: np.ndarray, keys: np.ndarray, products: np.ndarray) -> None:
    """Unlike BLAS, it sums every place in one order, so that repeats of an item tie exactly."""
    products[:] = 0
    whole = len(query) // 4 * 4
    for d in range(0, whole, 4):
        q0, q1, q2, q3 = query[d], query[d + 1], query[d + 2], query[d + 3]
        k0, k1, k2, k3 = keys[d], keys[d + 1], keys[d + 2], keys[d + 3]
        for i in range(len(products)):
            products[i] += (q0 * k0[i] + q1 * k1[i]) + (q2 * k2[i] + q3 * k3[i])
    for d in range(whole, len(query)):
        q0, k0 = query[d], keys[d]
        for i in range(len(products)):
            products[i] += q0 * k0[i]


@njit(cache=True, nogil=True)
def _threshold(ranks: np.ndarray, k: int) -> tuple[int, int]:
    """A limit that at least k ranks reach and at most k exceed, and how many exceed it."""
    least, most = ranks[0], ranks[0]
    for i in range(len(ranks)):
        least, most = min(least, ranks[i]), max(most, ranks[i])
    low, high, above = int(least), int(most), 0
    while low < high:
        middle = (low + high) >> 1
        count = _count_above(ranks, middle)
        if count == k:
            return middle, k
        if count > k:
            low = middle + 1
        else:
            high, above = middle, count
    return high, above


@njit(cache=True, nogil=True)
def _count_above(ranks: np.ndarray, limit: int) -> Any:
    count, bound = np.int32(0), np.int32(limit)
    for i in range(len(ranks)):
        count = np.int32(count + np.int32(ranks[i] > bound))
    return np.int64(count)
