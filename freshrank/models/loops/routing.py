"""MIND's routing, compiled. `Routing.forward` has the same in tensor operations."""

import numpy as np
from numba import njit

from freshrank.models.cosines import TINY, scale, scale_back
from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.lanes import WIDE, aligned, load, load_some, splat, store, store_some, total
from freshrank.retrieval.matrices import as_scratch, copy, scratch, softmax_down
from freshrank.retrieval.tiles import multiply

ROUNDS = 3
MAP_GAIN = 0.3  # of the learned part of the bilinear map, which is added to the identity
HEAVIEST = 8.0  # the logarithm of the most that one action can count


@njit(cache=True, nogil=True)
def _bilinear(learned: np.ndarray) -> np.ndarray:
    bilinear = scratch(len(learned), len(learned))
    for i in range(len(learned)):
        for j in range(len(learned)):
            bilinear[i, j] = np.float32(MAP_GAIN) * learned[i, j] + np.float32(i == j)
    return bilinear


@njit(cache=True, nogil=True, error_model="numpy")
def _route(
    behaviours: np.ndarray,
    manners: np.ndarray,
    places: np.ndarray,
    learned: np.ndarray,
    starting: np.ndarray,
    present: np.ndarray,
    spare: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The capsules [requests, interests, dim], and what the last round leaves for the backward pass."""
    (requests, length, dim), most, none = behaviours.shape, len(starting), np.empty(0, np.float32)
    found, factors = np.empty((requests, most, dim), np.float32), np.empty((requests, length, 2), np.float32)
    all_weights, logits, counts = scratch(requests * most, length), scratch(most, length), scratch(1, length)
    rows, columns, mapped = scratch(length, dim), scratch(dim, length), scratch(most, dim)
    # A capsule's length and its agreement with an action both need only the map's product with itself.
    twice, stride, padded = scratch(dim, dim), logits.strides[0] // 4, mapped.strides[0] // 4
    bilinear = _bilinear(learned)
    multiply(bilinear.T, bilinear, none, twice, False)
    for r in range(requests):
        sums, weights = found[r], all_weights[r * most : (r + 1) * most]
        units, own_factors = scale(behaviours[r], False)
        copy(own_factors, factors[r])
        copy(units.reshape(length, dim), rows)
        copy(rows.T, columns)
        for i in range(length):
            counts[0, i] = np.exp(min(places[i] + manners[r, i, 0], np.float32(HEAVIEST))) * present[r, i]
            for k in range(most):
                logits[k, i] = starting[k, i] - np.float32(1e9) * spare[r, k]
        for turn in range(1, ROUNDS + 1):
            copy(logits, weights)
            softmax_down(weights)
            for k in range(most):
                for i in range(0, length, WIDE):
                    store(
                        weights, k * stride + i, load(weights, k * stride + i, WIDE) * load(counts, i, WIDE)
                    )
            multiply(weights, rows, none, sums, False)
            if turn == ROUNDS:
                break
            multiply(sums, twice, none, mapped, False)
            for k in range(most):
                squares = splat(0, WIDE)
                for d in range(0, dim, WIDE):
                    squares += load_some(sums, k * dim + d, dim - d, 0) * load(mapped, k * padded + d, WIDE)
                square = abs(total(squares))
                factor = np.sqrt(square + np.float32(TINY)) / (np.float32(1) + square)
                for at in range(k * padded, (k + 1) * padded, WIDE):
                    store(mapped, at, load(mapped, at, WIDE) * factor)
            multiply(mapped, columns, none, logits, True)
    raw = np.empty((requests * most, dim), np.float32)
    multiply(found.reshape(raw.shape), as_scratch(bilinear.T), none, raw, False)
    capsules, squashing = scale(raw, True)
    return capsules.reshape(found.shape), all_weights, factors, found, raw, squashing


@njit(cache=True, nogil=True)
def _route_back(
    gradient: np.ndarray,
    behaviours: np.ndarray,
    manners: np.ndarray,
    places: np.ndarray,
    learned: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    found: np.ndarray,
    raw: np.ndarray,
    squashing: np.ndarray,
) -> tuple[np.ndarray, ...]:
    (requests, length, dim), most, none = behaviours.shape, gradient.shape[1], np.empty(0, np.float32)
    to_behaviours, to_manners, to_places = (
        aligned(behaviours.size),
        np.zeros_like(manners),
        np.zeros_like(places),
    )
    to_raw = scale_back(gradient.reshape(raw.shape), raw, squashing).reshape(raw.shape)
    to_found, to_units, to_map = scratch(len(raw), dim), scratch(length, dim), np.empty_like(learned)
    multiply(to_raw, _bilinear(learned), none, to_found, False)
    multiply(to_raw.T, as_scratch(found.reshape(raw.shape)), none, to_map, False)
    padded = to_units.strides[0] // 4
    for r in range(requests):
        multiply(weights[r * most : (r + 1) * most].T, to_found[r * most :], none, to_units, False)
        for i in range(length):
            start, sums = (r * length + i) * dim, splat(0, WIDE)
            for d in range(0, dim, WIDE):
                sums += load(to_units, i * padded + d, WIDE) * load_some(behaviours, start + d, dim - d, 0)
            along, factor, slope = total(sums), factors[r, i, 0], factors[r, i, 1]
            for d in range(0, dim, WIDE):
                vector = load_some(behaviours, start + d, dim - d, 0)
                turned = factor * load(to_units, i * padded + d, WIDE) + along * slope * vector
                store_some(to_behaviours, start + d, dim - d, turned)
            if places[i] + manners[r, i, 0] <= HEAVIEST:
                to_manners[r, i, 0] = along * factor
                to_places[i] += along * factor
    return to_behaviours.reshape(behaviours.shape), to_manners, to_places, np.float32(MAP_GAIN) * to_map


# No gradient passes through the earlier rounds.
routed = differentiable(_route, lambda gradient, *kept: _route_back(gradient, *kept[:4], *kept[7:]))


# Compiled with other files' code, whose digest is 1e8d4de79b63.
