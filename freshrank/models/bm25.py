"""BM25 over documents that are sets of values, where a value occurs once or not at all. 0 is no value."""

import numpy as np
from numba import njit

# Where each bucket of values starts, and then the value and the document of each entry.
Postings = tuple[np.ndarray, np.ndarray, np.ndarray]
_SPACES = {"users": 1, "items": 2, "tokens": 3}


def values(space: str, rows: np.ndarray) -> np.ndarray:
    """Rows of several spaces as values that never collide."""
    return (rows.astype(np.int64) * 4 + _SPACES[space]) * (rows > 0)


def item_values(items: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """[...] and [..., tokens] → [..., 1 + tokens]"""
    return np.concatenate([values("items", items[..., None]), values("tokens", tokens)], -1)


@njit(cache=True, nogil=True)
def invert(documents: np.ndarray) -> Postings:
    """Of [documents, values]. It takes one counting sort, so an index is rebuilt and never updated."""
    buckets = 64
    while buckets < 4 * len(documents):
        buckets *= 2
    starts = np.zeros(buckets + 1, np.int32)
    for document in range(len(documents)):
        for value in documents[document]:
            if value != 0:
                starts[value & (buckets - 1)] += 1
    for bucket in range(buckets):
        starts[bucket + 1] += starts[bucket]
    found, holders = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int32)
    for document in range(len(documents)):
        for value in documents[document]:
            if value != 0:
                starts[value & (buckets - 1)] -= 1
                entry = starts[value & (buckets - 1)]
                found[entry], holders[entry] = value, document
    return starts, found, holders


@njit(cache=True, nogil=True)
def add_scores(
    postings: Postings, value: int, weight: float, floor: float, visible: int, scores: np.ndarray
) -> float:
    """Add weight × log(floor + (N − n + 0.5) / (n + 0.5)) to the value's documents; returns that logarithm.

    Only the N `visible` documents count. The others have a score of −∞.
    """
    if value == 0:
        return 0.0
    starts, found, holders = postings
    bucket = value & (len(starts) - 2)
    count = 0
    for entry in range(starts[bucket], starts[bucket + 1]):
        count += found[entry] == value and scores[holders[entry]] > -np.inf
    rarity = np.log(floor + (visible - min(count, visible) + 0.5) / (count + 0.5))
    gain = np.float32(weight * rarity)
    for entry in range(starts[bucket], starts[bucket + 1]):
        if found[entry] == value:
            scores[holders[entry]] += gain
    return rarity


@njit(cache=True, nogil=True)
def take_best(scores: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen` with the best documents, best first, or −1. A tie goes to the lower number."""
    best, bar = np.full(len(chosen), -np.inf, np.float32), np.float32(-np.inf)
    chosen[:] = -1
    for document in range(len(scores)):
        if scores[document] > bar:
            place = len(chosen) - 1
            while place > 0 and best[place - 1] < scores[document]:
                best[place], chosen[place] = best[place - 1], chosen[place - 1]
                place -= 1
            best[place], chosen[place] = scores[document], document
            bar = best[-1]
