"""MIND's two costly operations. On the CPU they are compiled loops, which skip what torch would keep."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch.nn.functional import normalize

from freshrank.models.affine import affine
from freshrank.models.transfer import as_rows
from freshrank.retrieval.lanes import WIDE, aligned_zeros, fused, load, splat, store

_SHORTEST = 1e-3  # a vector below this length is scaled as one of this length is
_REQUESTS = 8  # whose interests stay in the nearest cache
_BLOCK = 4 * WIDE


def unit(vectors: torch.Tensor) -> torch.Tensor:
    """[..., dim], each of length one."""
    return _Unit.apply(vectors) if vectors.is_cpu else normalize(vectors, dim=-1, eps=_SHORTEST)


def nearest_cosines(interests: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
    """[requests, interests, dim] and [items, dim] → [requests, items]: the largest over the interests."""
    return _Nearest.apply(interests, items) if items.is_cpu else (interests @ items.T).max(1).values


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vectors: torch.Tensor) -> torch.Tensor:
        context.saved = _normalise(as_rows(vectors))
        return torch.from_numpy(context.saved[0].reshape(vectors.shape))

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(_across(as_rows(gradients[0]), *context.saved).reshape(gradients[0].shape))


class _Nearest(torch.autograd.Function):
    """Only the nearest interest has a gradient, so the backward pass visits no other."""

    @staticmethod
    def forward(context: Any, interests: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        cosines, nearest = _largest(affine(interests, items).numpy())
        context.saved = as_rows(interests).reshape(interests.shape), as_rows(items), nearest
        return torch.from_numpy(cosines)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(torch.from_numpy, _to_nearest(as_rows(gradients[0]), *context.saved)))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _normalise(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    units, lengths = np.empty_like(vectors), np.empty(len(vectors), np.float32)
    for i in range(len(vectors)):
        square = np.float32(0)
        for d in range(vectors.shape[1]):
            square += vectors[i, d] * vectors[i, d]
        lengths[i] = np.sqrt(square)
        scale = np.float32(1) / max(lengths[i], np.float32(_SHORTEST))
        for d in range(vectors.shape[1]):
            units[i, d] = scale * vectors[i, d]
    return units, lengths


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _across(gradient: np.ndarray, units: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Only the part of a gradient that lies across a vector turns it."""
    found = np.empty_like(gradient)
    for i in range(len(units)):
        along = np.float32(0)
        for d in range(units.shape[1] if lengths[i] >= _SHORTEST else 0):
            along += gradient[i, d] * units[i, d]
        scale = np.float32(1) / max(lengths[i], np.float32(_SHORTEST))
        for d in range(units.shape[1]):
            found[i, d] = scale * (gradient[i, d] - along * units[i, d])
    return found


@njit(cache=True, nogil=True)
def _largest(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the middle axis, and where it is: the first, of several."""
    requests, interests, items = cosines.shape
    largest, places = np.empty((requests, items), np.float32), np.zeros((requests, items), np.int32)
    for r in range(requests):
        for item in range(items):
            largest[r, item] = cosines[r, 0, item]
        for interest in range(1, interests):
            for item in range(items):
                cosine, best = cosines[r, interest, item], largest[r, item]
                places[r, item] += np.int32(cosine > best) * (np.int32(interest) - places[r, item])
                largest[r, item] = cosine if cosine > best else best
    return largest, places


@njit(cache=True, nogil=True)
def _to_nearest(
    gradient: np.ndarray, interests: np.ndarray, items: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    requests, count, dim = interests.shape
    to_interests, to_items = aligned_zeros(interests.size).reshape(interests.shape), np.zeros_like(items)
    whole = dim - dim % _BLOCK
    for first in range(0, requests, _REQUESTS):
        some = range(first, min(first + _REQUESTS, requests))
        for item in range(len(items)):
            for d in range(0, whole, _BLOCK):
                vector, sums = load(items, item * dim + d, _BLOCK), load(to_items, item * dim + d, _BLOCK)
                for r in some:
                    at, weight = (r * count + nearest[r, item]) * dim + d, splat(gradient[r, item], _BLOCK)
                    sums = fused(sums, weight, load(interests, at, _BLOCK))
                    store(to_interests, at, fused(load(to_interests, at, _BLOCK), weight, vector))
                store(to_items, item * dim + d, sums)
            for r in some:
                for d in range(whole, dim):
                    to_items[item, d] += gradient[r, item] * interests[r, nearest[r, item], d]
                    to_interests[r, nearest[r, item], d] += gradient[r, item] * items[item, d]
    return to_interests, to_items


# Compiled with other files' code, whose digest is 58d18ec182e2.
