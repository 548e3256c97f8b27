"""Fingerprints: the side of each fixed random plane on which a vector lies, packed into 64-bit words."""

import numpy as np
from numba import njit


def random_planes(dim: int, bits: int, seed: int) -> np.ndarray:
    """[dim, bits]. Each run of `dim` planes is orthogonal, so its bits repeat each other less."""
    random = np.random.default_rng(seed)
    blocks = [np.linalg.qr(random.standard_normal((dim, dim)))[0] for _ in range(0, bits, dim)]
    return np.ascontiguousarray(np.hstack(blocks)[:, :bits], np.float32)


@njit(cache=True, nogil=True)
def simhash(vectors: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """[n, dim] → [n, bits / 64].

    BLAS would sum in an order that depends on n, and a vector near a plane would then have two fingerprints.
    """
    dim, bits = planes.shape
    fingerprints = np.zeros((len(vectors), bits // 64), np.uint64)
    sums = np.empty(bits, np.float32)
    for i in range(len(vectors)):
        sums[:] = 0
        for d in range(dim):
            value, plane = vectors[i, d], planes[d]
            for bit in range(bits):
                sums[bit] += value * plane[bit]
        for word in range(bits // 64):
            packed, part = np.uint64(0), sums[word * 64 :]
            for bit in range(64):
                packed |= np.uint64(part[bit] > 0) << np.uint64(bit)
            fingerprints[i, word] = packed
    return fingerprints
