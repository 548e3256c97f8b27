"""Fingerprints and their search, one bit at a time."""

import numpy as np


def bits_of(fingerprints):
    """[n, words] → [n, bits]"""
    return np.unpackbits(np.ascontiguousarray(fingerprints).view(np.uint8), axis=1, bitorder="little") == 1


def wrong_bits(fingerprints, vectors, planes):
    """How many bits differ from sign(vector · plane), other than those within rounding of zero."""
    products = vectors.astype(float) @ planes.astype(float)
    clear = np.abs(products) >= 1e-5 * np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return int(((bits_of(fingerprints) != (products > 0)) & clear).sum())


def distance(one, other):
    return sum((int(a) ^ int(b)).bit_count() for a, b in zip(one, other, strict=True))


def top_k(fingerprints, history, candidate, k):
    """The places of the k nearest actions, in order, padded with −1."""
    distances = [distance(fingerprints[row], fingerprints[candidate]) for row in history]
    places = sorted(sorted(range(len(history)), key=distances.__getitem__)[:k])
    return places + [-1] * (k - len(places))
