"""ETA's search: for each candidate, the k actions whose fingerprints are nearest to its own."""

import numpy as np
from numba import njit

from freshrank.retrieval.bits import MASK_LANES, add_distances, mask_below, popcount
from freshrank.retrieval.lanes import prefetch

_FAR = 2**15 - 1
_AT_ONCE = 6
_AHEAD = 128  # fingerprints, which are so short that many must be on their way at once


@njit(cache=True, nogil=True)
def hamming_top_k(
    fingerprints: np.ndarray, history: np.ndarray, lengths: np.ndarray, candidates: np.ndarray, k: int
) -> np.ndarray:
    """Places in the history [requests, candidates, k], in order, padded with −1.

    `history` [requests, actions] and `candidates` [requests, candidates] are rows of `fingerprints`.
    Only a request's first `lengths` actions count, and a tie goes to the earlier place.
    """
    words, flat = fingerprints.shape[1], history.ravel()
    found = np.full((*candidates.shape, k), -1, np.int32)
    room = history.shape[1] + MASK_LANES
    keys, distances = np.zeros((words, room), np.uint64), np.zeros(room, np.int16)
    places = np.empty(k + _AT_ONCE, np.int32)
    for r in range(len(candidates)):
        length = lengths[r]
        if length <= k:
            for place in range(length):
                found[r, :, place] = place
            continue
        for place in range(length):
            prefetch(fingerprints, flat[np.uint64(min(r * history.shape[1] + place + _AHEAD, len(flat) - 1))])
            keys[0, place] = fingerprints[np.uint32(history[r, place]), 0]
        for word in range(1, words):
            for place in range(length):
                keys[word, place] = fingerprints[np.uint32(history[r, place]), word]
        limit = 24 * words
        for c in range(candidates.shape[1]):
            prefetch(fingerprints, candidates[r, min(c + 2, candidates.shape[1] - 1)])
            for word in range(words):
                query = fingerprints[candidates[r, c], word]
                for start in range(0, length, MASK_LANES):
                    add_distances(distances, start, keys, word * room + start, query, word == 0)
            for place in range(length, -(-length // MASK_LANES) * MASK_LANES):
                distances[place] = _FAR
            limit, nearer = _kth_distance(distances, length, k, limit)
            ties, taken = k - nearer, 0
            for start in range(0, length, MASK_LANES):
                near = mask_below(distances, start, limit)
                tied = mask_below(distances, start, limit + (ties > 0)) ^ near
                if popcount(tied) <= ties:
                    near, ties = near | tied, ties - popcount(tied)
                else:
                    for _ in range(ties):
                        near, tied = near | (tied ^ _without_lowest(tied)), _without_lowest(tied)
                    ties = 0
                at, taken = taken, taken + popcount(near)
                while near:  # a few too many, which are overwritten: that mispredicts far less
                    for _ in range(_AT_ONCE):
                        places[np.uint64(at)] = start + popcount(~near & (near - np.uint64(1)))
                        near, at = _without_lowest(near), at + 1
            for place in range(k):
                found[r, c, place] = places[place]
    return found


@njit(cache=True, nogil=True, inline="always")
def _without_lowest(bits: np.uint64) -> np.uint64:
    return bits & (bits - np.uint64(1))


@njit(cache=True, nogil=True)
def _kth_distance(distances: np.ndarray, length: int, k: int, guess: int) -> tuple[int, int]:
    """The k-th smallest distance, and how many are smaller. The last candidate's is a close `guess`."""
    below = _count_below(distances, length, guess)
    if below >= k:
        while below >= k:
            guess -= 1
            below = _count_below(distances, length, guess)
        return guess, below
    while True:
        up_to = _count_below(distances, length, guess + 1)
        if up_to >= k:
            return guess, below
        guess, below = guess + 1, up_to


@njit(cache=True, nogil=True)
def _count_below(distances: np.ndarray, length: int, limit: int) -> int:
    count = 0
    for start in range(0, length, MASK_LANES):
        count += popcount(mask_below(distances, start, limit))
    return count


# Compiled with other files' code, whose digest is b3f77d9fd1e6.
