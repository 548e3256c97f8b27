"""A norm, feed-forward with its residual, and a second norm, compiled to pass over the tokens once.

The backward pass computes each block again, which is quicker than fetching it from memory.
"""

from typing import Any

import numpy as np
from numba import njit

from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.lanes import WIDE, aligned, load, load_some, splat, store, store_some, total
from freshrank.retrieval.matrices import as_scratch, copy, scratch, zero_below
from freshrank.retrieval.tiles import multiply

_BLOCK = 48  # tokens
Pair = tuple[np.ndarray, np.ndarray]
Parts = tuple[np.ndarray, ...]


@njit(cache=True, nogil=True)
def _norm(
    x: np.ndarray, weights: Pair, eps: float, standard: np.ndarray, scales: np.ndarray, out: np.ndarray
) -> None:
    """Layer norm. It leaves the standardised rows and their scales for `_norm_back`."""
    (count, width), (gains, bias) = x.shape, weights
    source, kept, target = x.strides[0] // 4, standard.strides[0] // 4, out.strides[0] // 4
    share = np.float32(1 / width)
    for i in range(count):
        sums = splat(0, WIDE)
        for d in range(0, width, WIDE):
            sums += load_some(x, i * source + d, width - d, 0)
        scales[i] = total(sums) * share
    for i in range(count):
        mean, sums = scales[i], splat(0, WIDE)
        for d in range(0, width, WIDE):
            centred = load_some(x, i * source + d, width - d, mean) - mean
            store(standard, i * kept + d, centred)
            sums += centred * centred
        scales[i] = np.float32(1) / np.sqrt(total(sums) * share + np.float32(eps))
    for d in range(0, width, WIDE):
        gain, shift = load_some(gains, d, width - d, 0), load_some(bias, d, width - d, 0)
        for i in range(count):
            row = load(standard, i * kept + d, WIDE) * scales[i]
            store(standard, i * kept + d, row)
            store_some(out, i * target + d, width - d, row * gain + shift)


@njit(cache=True, nogil=True)
def _norm_back(
    gradient: np.ndarray,
    gains: np.ndarray,
    standard: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds the gains' and the bias's gradients to the rows of `sums`. That and `gradient` are scratch."""
    (count, width), kept, target = gradient.shape, standard.strides[0] // 4, out.strides[0] // 4
    share = np.float32(1 / width)
    for d in range(0, width, WIDE):
        to_gain, to_bias = load(sums, d, WIDE), load(sums, kept + d, WIDE)
        gain = load_some(gains, d, width - d, 0)
        for i in range(count):
            row = load(gradient, i * kept + d, WIDE)
            to_gain, to_bias = to_gain + row * load(standard, i * kept + d, WIDE), to_bias + row
            store(gradient, i * kept + d, row * gain)
        store(sums, d, to_gain)
        store(sums, kept + d, to_bias)
    for i in range(count):
        means = alongs = splat(0, WIDE)
        for at in range(i * kept, i * kept + width, WIDE):
            row = load(gradient, at, WIDE)
            means, alongs = means + row, alongs + row * load(standard, at, WIDE)
        mean, along = total(means) * share, total(alongs) * share
        for d in range(0, width, WIDE):
            row = load(gradient, i * kept + d, WIDE) - mean - along * load(standard, i * kept + d, WIDE)
            store_some(out, i * target + d, width - d, row * scales[i])


@njit(cache=True, nogil=True)
def _passes(
    tokens: np.ndarray, gradient: np.ndarray, first: Pair, widen: Pair, narrow: Pair, second: Pair, eps: float
) -> Parts:
    """The result or, given a gradient, that of the tokens. Then the gradients of the weights."""
    (count, width), units, none = tokens.shape, len(widen[0]), widen[1][:0]
    out, scales = aligned(tokens.size).reshape(tokens.shape), np.empty((2, _BLOCK), np.float32)
    up, down = as_scratch(widen[0].T), as_scratch(narrow[0].T)
    up_back, down_back = as_scratch(widen[0]), as_scratch(narrow[0])
    wide, hidden, to_hidden = scratch(5 * _BLOCK, width), scratch(_BLOCK, units), scratch(_BLOCK, units)
    to_norms, to_up, to_down = scratch(4, width), scratch(units, width), scratch(units, width)
    to_up_bias, to_down_bias, ones = scratch(1, units), scratch(1, width), np.ones((1, _BLOCK), np.float32)
    for start in range(0, count, _BLOCK):
        n = min(_BLOCK, count - start)
        normed, summed, by = wide[:n], wide[_BLOCK:][:n], wide[2 * _BLOCK :][:n]
        standards = wide[3 * _BLOCK :], wide[4 * _BLOCK :]
        active, result = hidden[:n], out[start : start + n]
        _norm(tokens[start : start + n], first, eps, standards[0], scales[0], normed)
        multiply(normed, up, widen[1], active, False)
        zero_below(active, active)
        copy(normed, summed)
        multiply(active, down, narrow[1], summed, True)
        _norm(summed, second, eps, standards[1], scales[1], result)
        if not len(gradient):
            continue
        copy(gradient[start : start + n], by)
        _norm_back(by, second[0], standards[1], scales[1], to_norms[2:], by)
        multiply(active.T, by, none, to_down, True)
        multiply(ones[:, :n], by, none, to_down_bias, True)
        multiply(by, down_back, none, to_hidden[:n], False)
        zero_below(active, to_hidden)
        multiply(to_hidden[:n].T, normed, none, to_up, True)
        multiply(ones[:, :n], to_hidden, none, to_up_bias, True)
        multiply(to_hidden[:n], up_back, none, by, True)
        _norm_back(by, first[0], standards[0], scales[0], to_norms, result)
    return out, to_norms, to_up, to_up_bias, to_down, to_down_bias


def _run(gradient: np.ndarray, tokens: np.ndarray, *rest: Any) -> Parts:
    rows, by_row = (part.reshape(-1, tokens.shape[-1]) for part in (tokens, gradient))
    layers = rest[:2], rest[2:4], rest[4:6], rest[6:8]
    out, norms, up, up_bias, down, down_bias = _passes(rows, by_row, *layers, rest[8])
    return out.reshape(tokens.shape), *norms[:2], up, up_bias[0], down.T, down_bias[0], *norms[2:]


# Takes tokens [..., width], a weight and a bias for each of the four layers in turn, and the norms' ε.
post_norm = differentiable(lambda tokens, *rest: _run(tokens[:0], tokens, *rest)[0], _run)


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
