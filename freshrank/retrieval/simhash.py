"""Fingerprints: the side of each fixed random plane on which a vector lies, packed into 64-bit words."""

import numpy as np
from numba import njit

from freshrank.retrieval import lanes

_BLOCK = 32  # vectors that meet one word's planes while those are in the cache


def random_planes(dim: int, bits: int, seed: int) -> np.ndarray:
    """[dim, bits]. Each run of `dim` planes is orthogonal, so its bits repeat each other less."""
    random = np.random.default_rng(seed)
    blocks = [np.linalg.qr(random.standard_normal((dim, dim)))[0] for _ in range(0, bits, dim)]
    return np.ascontiguousarray(np.hstack(blocks)[:, :bits], np.float32)


def simhash(vectors: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """[n, dim] → [n, bits / 64]"""
    fingerprints = np.zeros((len(vectors), planes.shape[1] // 64), np.uint64)
    rehash(np.ascontiguousarray(vectors), np.arange(len(vectors), dtype=np.int32), planes, fingerprints)
    return fingerprints


@njit(cache=True, nogil=True)
def rehash(vectors: np.ndarray, rows: np.ndarray, planes: np.ndarray, fingerprints: np.ndarray) -> None:
    """Set these rows of `fingerprints`.

    BLAS would sum in an order that depends on n, and a vector near a plane would then have two fingerprints.
    """
    dim, bits = planes.shape
    by_word = lanes.aligned_zeros(planes.size)
    for d in range(dim):
        for bit in range(bits):
            by_word[(bit // 64 * dim + d) * 64 + bit % 64] = planes[d, bit]
    for start in range(0, len(rows), _BLOCK):
        stop = min(start + _BLOCK, len(rows))
        for word in range(bits // 64):
            for i in range(start, stop, 2):  # two at a time, so that neither's additions wait on their own
                one, other = rows[i], rows[min(i + 1, stop - 1)]
                if word == 0:
                    for ahead in range(i + _BLOCK, min(i + _BLOCK + 2, len(rows))):
                        lanes.prefetch(vectors, rows[ahead])
                        lanes.prefetch(fingerprints, rows[ahead])
                first = second = lanes.splat(0, 64)
                for d in range(dim):
                    plane = lanes.load(by_word, (word * dim + d) * 64, 64)
                    first = lanes.add_product(first, lanes.splat(vectors[np.uint64(one), d], 64), plane)
                    second = lanes.add_product(second, lanes.splat(vectors[np.uint64(other), d], 64), plane)
                fingerprints[one, word] = lanes.mask_positive(first)
                fingerprints[other, word] = lanes.mask_positive(second)


# Compiled with other files' code, whose digest is 58d18ec182e2.
