"""Fingerprints: the side of each fixed random plane on which a vector lies, packed into 64-bit words."""

import numpy as np
from numba import njit

from freshrank.retrieval import lanes
from freshrank.retrieval.bits import mask_positive
from freshrank.retrieval.lanes import WIDE

BLOCK = 32  # vectors that meet one word's planes while those are in the cache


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
    """Set these rows of `fingerprints`."""
    laid_out = by_word(planes)
    for start in range(0, len(rows), BLOCK):
        hash_block(vectors, rows[start:], laid_out, fingerprints, laid_out[:0])


@njit(cache=True, nogil=True)
def by_word(planes: np.ndarray) -> np.ndarray:
    """[words, dim, 64], flat."""
    (dim, bits), laid_out = planes.shape, lanes.aligned(planes.size)
    for d in range(dim):
        for word in range(bits // 64):
            lanes.store(laid_out, (word * dim + d) * 64, lanes.load(planes, d * bits + word * 64, 64))
    return laid_out


@njit(cache=True, nogil=True)
def hash_block(
    vectors: np.ndarray, rows: np.ndarray, planes: np.ndarray, fingerprints: np.ndarray, beside: np.ndarray
) -> None:
    """Hash the first BLOCK of the rows, and fetch the next, also of `beside`. The planes are of length one.

    A vector near a plane must have one fingerprint on every processor, which BLAS would not give it. So a
    quick sum counts only where its rounding cannot have changed a sign.
    """
    dim, words, count = vectors.shape[1], fingerprints.shape[1], min(BLOCK, len(rows))
    doubts = np.zeros(BLOCK, np.float32)
    for i in range(count):
        squares = lanes.splat(0, WIDE)
        for d in range(0, dim, WIDE):
            part = lanes.load_some(vectors, rows[i] * dim + d, dim - d, 0)
            squares += part * part
        doubts[i] = lanes.total(squares)
    for i in range(BLOCK):
        doubts[i] = np.float32(dim * 2.0**-22) * np.sqrt(doubts[i]) + np.float32(1e-20)
    for word in range(words):
        for i in range(0, count, 2):  # two at a time, so that neither's additions wait on their own
            pair, turn = (i, min(i + 1, count - 1)), i * words // BLOCK
            for ahead in range(i + BLOCK, min(i + BLOCK + 2, len(rows)) if turn == word else 0):
                lanes.prefetch(vectors, rows[ahead])
                lanes.prefetch(fingerprints, rows[ahead])
                if len(beside):
                    lanes.prefetch(beside, rows[ahead])
            one, other = np.uint64(rows[pair[0]]), np.uint64(rows[pair[1]])
            first = second = lanes.splat(0, 64)
            for d in range(dim):
                plane = lanes.load(planes, (word * dim + d) * 64, 64)
                first, second = first + vectors[one, d] * plane, second + vectors[other, d] * plane
            doubt = doubts[pair[0]] + doubts[pair[1]]
            signs = mask_positive(first - doubt), mask_positive(second - doubt)
            if signs != (mask_positive(first + doubt), mask_positive(second + doubt)) or not doubt < np.inf:
                first = second = lanes.splat(0, 64)
                for d in range(dim):
                    plane = lanes.load(planes, (word * dim + d) * 64, 64)
                    first = lanes.add_product(first, lanes.splat(vectors[one, d], 64), plane)
                    second = lanes.add_product(second, lanes.splat(vectors[other, d], 64), plane)
                signs = mask_positive(first), mask_positive(second)
            fingerprints[one, word], fingerprints[other, word] = signs


# Compiled with other files' code, whose digest is b3f77d9fd1e6.
