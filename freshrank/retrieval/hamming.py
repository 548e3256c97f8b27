"""ETA's search: for each candidate, the k actions whose fingerprints are nearest to its own."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@njit(cache=True, nogil=True)
def hamming_top_k(
    fingerprints: np.ndarray, history: np.ndarray, lengths: np.ndarray, candidates: np.ndarray, k: int
) -> np.ndarray:
    """Places in the history [requests, candidates, k], in order, padded with −1.

    `history` [requests, actions] and `candidates` [requests, candidates] are rows of `fingerprints`.
    Only a request's first `lengths` actions count, and a tie goes to the earlier place.
    """
    words = fingerprints.shape[1]
    found = np.full((*candidates.shape, k), -1, np.int32)
    keys = np.empty((words, history.shape[1]), np.uint64)
    distances = np.empty(history.shape[1], np.uint16)
    near = np.empty(history.shape[1] + 1, np.int32)
    for r in range(len(candidates)):
        length = lengths[r]
        if length <= k:
            for place in range(length):
                found[r, :, place] = place
            continue
        for word in range(words):
            for place in range(length):
                keys[word, place] = fingerprints[history[r, place], word]
        limit = 24 * words
        for c in range(candidates.shape[1]):
            distances[:length] = 0
            for word in range(words):
                query, key = fingerprints[candidates[r, c], word], keys[word]
                for place in range(length):
                    distances[place] += np.uint16(_popcount(query ^ key[place]))  # type: ignore[call-arg]
            limit, nearer = _kth_distance(distances[:length], k, limit)
            count = 0
            for place in range(length):  # without a branch, which would often be mispredicted
                near[np.uint64(count)] = place
                count += distances[place] <= limit
            ties, taken = k - nearer, 0
            for place in near[:count]:
                tie = distances[place] == limit
                if ties > 0 or not tie:
                    found[r, c, taken] = place
                    taken += 1
                    ties -= tie
    return found


@njit(cache=True, nogil=True)
def _kth_distance(distances: np.ndarray, k: int, guess: int) -> tuple[int, int]:
    """The k-th smallest distance, and how many are smaller. The last candidate's is a close `guess`."""
    below = _count_below(distances, guess)
    while below >= k:
        guess -= 1
        below = _count_below(distances, guess)
    up_to = _count_below(distances, guess + 1)
    while up_to < k:
        guess, below = guess + 1, up_to
        up_to = _count_below(distances, guess + 1)
    return guess, below


@njit(cache=True, nogil=True)
def _count_below(distances: np.ndarray, limit: int) -> Any:
    count, bound = np.uint16(0), np.uint16(limit)
    for place in range(len(distances)):
        count = np.uint16(count + np.uint16(distances[place] < bound))
    return np.int64(count)
