"""A search of fingerprints that reads only the allowed rows, for filters that the index would starve on."""

import numpy as np
from numba import njit

from freshrank.retrieval.bits import popcount


@njit(cache=True, nogil=True)
def nearest_among(fingerprints: np.ndarray, rows: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """The k of `rows` that are nearest to any of the queries, in order. A tie goes to the earlier."""
    if len(rows) <= k:
        return rows
    bits = 64 * fingerprints.shape[1]
    distances, counts = np.empty(len(rows), np.int16), np.zeros(bits + 1, np.int64)
    for place, row in enumerate(rows):
        least = np.int64(bits)
        for query in range(len(queries)):
            distance = np.int64(0)
            for word in range(fingerprints.shape[1]):
                distance += np.int64(popcount(queries[query, word] ^ fingerprints[row, word]))
            least = min(least, distance)
        distances[place] = least
        counts[least] += 1
    limit, ties = 0, k
    while counts[limit] < ties:
        ties -= counts[limit]
        limit += 1
    found, taken = np.empty(k, rows.dtype), 0
    for place, row in enumerate(rows):
        if distances[place] < limit or (distances[place] == limit and ties > 0):
            ties -= distances[place] == limit
            found[taken] = row
            taken += 1
    return found


# Compiled with other files' code, whose digest is b3f77d9fd1e6.
