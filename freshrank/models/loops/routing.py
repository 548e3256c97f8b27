"""MIND's routing, compiled. `Routing.forward` has the same in tensor operations."""

import numpy as np
from numba import njit

from freshrank.models.cosines import TINY, scale
from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.lanes import WIDE, aligned, load, load_some, splat, store, store_some, total
from freshrank.retrieval.matrices import as_scratch, copy, scratch, softmax_down
from freshrank.retrieval.tiles import multiply

ROUNDS = 3
HEAVIEST = 8.0  # the logarithm of the most that one action can count


@njit(cache=True, nogil=True, error_model="numpy")
def _route(
    behaviours: np.ndarray,
    manners: np.ndarray,
    places: np.ndarray,
    present: np.ndarray,
    spare: np.ndarray,
    starting: np.ndarray,
    bilinear: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The interests' sums of unit behaviours in the last round. Also their weights, and `scale`'s factors."""
    (requests, length, dim), most, none = behaviours.shape, len(starting), np.empty(0, np.float32)
    found, factors = np.empty((requests, most, dim), np.float32), np.empty((requests, length, 2), np.float32)
    all_weights, logits, counts = scratch(requests * most, length), scratch(most, length), scratch(1, length)
    rows, columns, mapped = scratch(length, dim), scratch(dim, length), scratch(most, dim)
    # A capsule's length and its agreement with an action both need only the map's product with itself.
    twice, stride, padded = scratch(dim, dim), logits.strides[0] // 4, mapped.strides[0] // 4
    multiply(bilinear.T, as_scratch(bilinear), none, twice, False)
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
    return found, all_weights, factors


@njit(cache=True, nogil=True)
def _route_back(
    gradient: np.ndarray,
    behaviours: np.ndarray,
    manners: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
) -> tuple[np.ndarray, ...]:
    (requests, length, dim), most, none = behaviours.shape, gradient.shape[1], np.empty(0, np.float32)
    to_behaviours, to_manners, to_places = (
        aligned(behaviours.size),
        np.zeros_like(manners),
        np.zeros_like(places),
    )
    by_interest, to_units = scratch(most, dim), scratch(length, dim)
    padded = to_units.strides[0] // 4
    for r in range(requests):
        copy(gradient[r], by_interest)
        multiply(weights[r * most : (r + 1) * most].T, by_interest, none, to_units, False)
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
    return to_behaviours.reshape(behaviours.shape), to_manners, to_places


# No gradient passes through the rounds, so the last two inputs must want none.
routed_sums = differentiable(_route, lambda gradient, *kept: _route_back(gradient, *kept[:3], *kept[-2:]))


# Compiled with other files' code, whose digest is 3f684b933b72.
