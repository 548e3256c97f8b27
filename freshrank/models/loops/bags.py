"""The compiled loops of an embedding table. `rows` are [bags, members], and row 0 is no member."""

import numpy as np
from numba import njit

from freshrank.retrieval.lanes import AHEAD, WIDE, aligned, load_some, prefetch, splat, store_some, total
from freshrank.retrieval.simhash import BLOCK, by_word, hash_block

# Adagrad's sum fades a little at each use of a row, so that a busy row never stops learning.
KEEP = 0.998
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@njit(cache=True, nogil=True)
def _scales(rows: np.ndarray) -> np.ndarray:
    scales = np.ones(len(rows), np.float32)
    for i in range(len(rows) if rows.shape[1] > 1 else 0):
        count = 0
        for member in range(rows.shape[1]):
            count += rows[i, member] != 0
        if count > 1:
            scales[i] = 1 / np.sqrt(count)
    return scales


@njit(cache=True, nogil=True)
def gather(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[bags, dim]: the sum of each bag's vectors, over the root of their number."""
    dim, scales = vectors.shape[1], _scales(rows)
    bags = aligned(len(rows) * dim)
    for i in range(len(rows)):
        for d in range(0, dim, WIDE):
            sums = splat(0, WIDE)
            for member in range(rows.shape[1]):
                if rows[i, member] != 0:
                    sums += load_some(vectors, rows[i, member] * dim + d, dim - d, 0)
            store_some(bags, i * dim + d, dim - d, sums * scales[i])
    return bags.reshape(len(rows), dim)


@njit(cache=True, nogil=True)
def sum_rows(tables: tuple[np.ndarray, ...], rows: tuple[np.ndarray, ...]) -> np.ndarray:
    """[n, dim]: the sum of up to three tables' vectors, each at its n rows. The largest comes first."""
    first, own, dim = tables[0], rows[0], tables[0].shape[1]
    second, third = min(1, len(tables) - 1), len(tables) - 1
    seconds, thirds, second_rows, third_rows = tables[second], tables[third], rows[second], rows[third]
    sums = aligned(len(own) * dim)
    for i in range(len(own)):
        prefetch(first, own[min(i + AHEAD, len(own) - 1)])
        for d in range(0, dim, WIDE):
            vector = load_some(first, own[i] * dim + d, dim - d, 0)
            if len(tables) > 1:
                vector += load_some(seconds, second_rows[i] * dim + d, dim - d, 0)
            if len(tables) > 2:
                vector += load_some(thirds, third_rows[i] * dim + d, dim - d, 0)
            store_some(sums, i * dim + d, dim - d, vector)
    return sums.reshape(len(own), dim)


@njit(cache=True, nogil=True)
def scatter(
    slots: np.ndarray, rows: np.ndarray, gradient: np.ndarray, found: np.ndarray, sums: np.ndarray, count: int
) -> int:
    """Add the bags' gradients to `sums`, whose first `count` are of the rows `found`; returns the new count.

    `slots` is a hash table of places in `found`, counted from 1. One as long as the catalog would not
    stay in the cache.
    """
    dim, scales, mask = gradient.shape[1], _scales(rows), np.uint64(len(slots) - 1)
    for i in range(len(rows)):
        for member in range(rows.shape[1]):
            row = rows[i, member]
            if row == 0:
                continue
            slot = np.uint64(row) * _SCRAMBLE >> np.uint64(32) & mask
            while slots[slot] != 0 and found[np.uint32(slots[slot] - 1)] != row:
                slot = slot + np.uint64(1) & mask
            is_new = slots[slot] == 0
            if is_new:
                found[count], slots[slot], count = row, count + 1, count + 1
            at = (slots[slot] - 1) * dim
            for d in range(0, dim, WIDE):
                before = load_some(sums, at + d, 0 if is_new else dim - d, 0)
                added = scales[i] * load_some(gradient, i * dim + d, dim - d, 0)
                store_some(sums, at + d, dim - d, before + added)
    return count


@njit(cache=True, nogil=True)
def _by_page(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows nearly sorted, and where each stood. Neighbours share the work of finding their page."""
    shift = 0
    while size >> shift > len(rows) // 4:
        shift += 1
    starts = np.zeros((size >> shift) + 2, np.uint32)
    for row in rows:
        starts[np.uint32(row >> shift) + 1] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    ordered, places = np.empty_like(rows), np.empty(len(rows), np.int32)
    for place, row in enumerate(rows):
        bucket = np.uint32(row >> shift)
        ordered[starts[bucket]], places[starts[bucket]] = row, place
        starts[bucket] += 1
    return ordered, places


@njit(cache=True, nogil=True, error_model="numpy")
def adagrad(
    vectors: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    rate: float,
    floor: float,
    planes: np.ndarray,
    fingerprints: np.ndarray,
) -> None:
    """A step of distinct rows. If there are planes, each block is hashed while it is in the cache."""
    dim, steps, laid_out = gradients.shape[1], np.empty(BLOCK, np.float32), by_word(planes)
    rows, places = _by_page(rows, len(vectors))
    for start in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - start)
        # In short loops, as one row's whole work would be a long chain that little can overlap.
        for i in range(start, start + count):
            ahead = min(i + BLOCK, len(rows) - 1)
            prefetch(gradients, places[ahead])
            if not len(planes):
                prefetch(vectors, rows[ahead])
                prefetch(squares, rows[ahead])
            row, sums = np.uint32(rows[i]), splat(0, WIDE)
            for d in range(0, dim, WIDE):
                part = load_some(gradients, places[i] * dim + d, dim - d, 0)
                sums += part * part
            squares[row] = steps[i - start] = np.float32(KEEP) * squares[row] + total(sums)
        for i in range(count):
            steps[i] = np.float32(rate) / np.sqrt(steps[i] + np.float32(floor))
        for d in range(0, dim, WIDE):
            for i in range(count):
                at = rows[start + i] * dim + d
                gradient = load_some(gradients, places[start + i] * dim + d, dim - d, 0)
                store_some(vectors, at, dim - d, load_some(vectors, at, dim - d, 0) - steps[i] * gradient)
        if len(planes):
            hash_block(vectors, rows[start:], laid_out, fingerprints, squares)


@njit(cache=True, nogil=True, fastmath=True)
def pull(centres: np.ndarray, vectors: np.ndarray, rows: np.ndarray, tokens: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for token in tokens[i]:
            if token != 0:
                for d in range(vectors.shape[1]):
                    centres[token, d] += np.float32(0.02) * (vectors[row, d] - centres[token, d])


# Compiled with other files' code, whose digest is 26213a2729b6.
