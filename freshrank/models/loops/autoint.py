"""AutoInt for serving on the CPU, compiled. Each lane of a register holds another candidate.

Fields are too few to fill a register themselves, and a block of candidates never leaves the cache.
"""

import numpy as np
from numba import njit

from freshrank.retrieval.lanes import WIDE, larger, load, splat, store
from freshrank.retrieval.matrices import copy, scratch, softmax_down
from freshrank.retrieval.tiles import multiply

_BLOCK = 2 * WIDE
_OWN_IDS, _IDS = 2, 4  # the fields that come first: two of the candidate's, and then two of the request's


@njit(cache=True, nogil=True)
def _interact(projected: np.ndarray, fields: int, heads: int, weights: np.ndarray, x: np.ndarray) -> None:
    """From [fields × (query, key, value, residual) × dim, _BLOCK] to `x` [fields × dim, _BLOCK]."""
    dim = len(x) // fields
    part, width, zero = dim * _BLOCK, dim // heads * _BLOCK, splat(0, _BLOCK)
    logits_of_pair = weights[:fields]
    for head in range(0, part, width):
        # Two fields ask at a time, so that each key and value that is loaded serves both.
        for i in range(0, fields, 2):
            pair = i, min(i + 1, fields - 1)
            for j in range(0, fields, 2):
                keys = (4 * j + 1) * part + head, (4 * min(j + 1, fields - 1) + 1) * part + head
                a = b = c = d = zero
                for at in range(0, width, _BLOCK):
                    one = load(projected, 4 * pair[0] * part + head + at, _BLOCK)
                    two = load(projected, 4 * pair[1] * part + head + at, _BLOCK)
                    key = load(projected, keys[0] + at, _BLOCK)
                    following = load(projected, keys[1] + at, _BLOCK)
                    a, b, c, d = a + one * key, b + two * key, c + one * following, d + two * following
                for place, logits in enumerate((a, b, c, d)):
                    store(weights, (2 * j + place) * _BLOCK, logits)
            softmax_down(logits_of_pair)
            for at in range(head, head + width, _BLOCK):
                one = load(projected, (4 * pair[0] + 3) * part + at, _BLOCK)
                two = load(projected, (4 * pair[1] + 3) * part + at, _BLOCK)
                for j in range(fields):
                    value = load(projected, (4 * j + 2) * part + at, _BLOCK)
                    one += load(weights, 2 * j * _BLOCK, _BLOCK) * value
                    two += load(weights, (2 * j + 1) * _BLOCK, _BLOCK) * value
                store(x, pair[0] * part + at, larger(zero, one))
                store(x, pair[1] * part + at, larger(zero, two))


@njit(cache=True, nogil=True)
def served(
    own: tuple[np.ndarray, ...],
    shared: tuple[np.ndarray, ...],
    embed: np.ndarray,
    layers: np.ndarray,
    heads: int,
    last: tuple[np.ndarray, ...],
) -> np.ndarray:
    """[candidates, outputs] for one request. `own` and `shared` are two id fields and numbers, in rows.

    `embed` is [groups, dim, numbers each], `layers` is [layers, 4 × dim, dim], and `last` is a dense layer.
    """
    (groups, dim, each), (count, numbered), none = embed.shape, own[2].shape, np.empty(0, np.float32)
    fields, out = _IDS + groups, np.empty((count, len(last[0])), np.float32)
    inputs, x = scratch(_IDS * dim + groups * each, _BLOCK), scratch(fields * dim, _BLOCK)
    first, later = scratch(fields * 4 * dim, _BLOCK), scratch(fields * 4 * dim * (len(layers) > 1), _BLOCK)
    weights, results = scratch(fields + 1, 2 * _BLOCK), scratch(len(last[0]), _BLOCK)
    numbers, starts = inputs[_IDS * dim :], (_OWN_IDS * dim, (_IDS - 1) * dim, _IDS * dim + numbered)
    for part, start in enumerate(starts):
        values = shared[part]
        for d in range(values.shape[1]):
            store(inputs, (start + d) * _BLOCK, splat(values[0, d], _BLOCK))
    # A group's vectors and the first layer's maps fold into one product.
    folded, vectors = scratch(groups * 4 * dim, each), scratch(dim, each)
    for group in range(groups):
        copy(embed[group], vectors)
        multiply(layers[0], vectors, none, folded[group * 4 * dim :][: 4 * dim], False)
    for start in range(0, count, _BLOCK):
        for values, place in (own[0], 0), (own[1], dim), (own[2], _IDS * dim):
            copy(values[start : start + _BLOCK].T, inputs[place:])
        for field in range(fields):
            group, target = field - _IDS, first[field * 4 * dim :][: 4 * dim]
            if start and (_OWN_IDS <= field < _IDS or group * each >= numbered):
                continue  # the request's, and still there from the first block
            if group < 0:
                multiply(layers[0], inputs[field * dim :], none, target, False)
            else:
                multiply(folded[group * 4 * dim :][: 4 * dim], numbers[group * each :], none, target, False)
        _interact(first, fields, heads, weights, x)
        for layer in layers[1:]:
            for field in range(fields):
                multiply(layer, x[field * dim :], none, later[field * 4 * dim :][: 4 * dim], False)
            _interact(later, fields, heads, weights, x)
        for output, bias in enumerate(last[1]):
            store(results, output * _BLOCK, splat(bias, _BLOCK))
        multiply(last[0], x, none, results, True)
        copy(results.T[: count - start], out[start:])
    return out


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
