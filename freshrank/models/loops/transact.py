"""TransAct's factored attention and its output, compiled. No attention matrix leaves the cache."""

import numpy as np
from numba import njit

from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.lanes import (
    WIDE,
    aligned,
    larger,
    load,
    load_some,
    splat,
    store,
    store_some,
    total,
    where_above,
)
from freshrank.retrieval.matrices import add, as_scratch, clear, copy, scratch, softmax_down
from freshrank.retrieval.tiles import multiply

_NO_GRADIENT = np.zeros((0, 0, 0, 0), np.float32)


@njit(cache=True, nogil=True)
def _weigh(among: np.ndarray, from_candidate: np.ndarray, barred: np.ndarray, weights: np.ndarray) -> None:
    """[keys, askers]"""
    stride = weights.strides[0] // 4
    for j in range(len(among)):
        for at in range(j * stride, (j + 1) * stride, WIDE):
            store(weights, at, load(among, at, WIDE) + (from_candidate[j] + barred[j]))
    softmax_down(weights)


@njit(cache=True, nogil=True)
def _weigh_back(
    weights: np.ndarray, gradient: np.ndarray, to_among: np.ndarray, to_candidate: np.ndarray
) -> None:
    length, stride = len(weights), weights.strides[0] // 4
    for i in range(0, length, WIDE):
        mean = splat(0, WIDE)
        for at in range(i, length * stride, stride):
            mean += load(weights, at, WIDE) * load(gradient, at, WIDE)
        for at in range(i, length * stride, stride):
            store(gradient, at, load(weights, at, WIDE) * (load(gradient, at, WIDE) - mean))
    for j in range(length):
        sums = splat(0, WIDE)
        for at in range(j * stride, (j + 1) * stride, WIDE):
            store(to_among, at, load(to_among, at, WIDE) + load(gradient, at, WIDE))
            sums += load(gradient, at, WIDE)
        to_candidate[j] = total(sums)


@njit(cache=True, nogil=True)
def _attend(
    gradient: np.ndarray,
    actions: np.ndarray,
    asked: np.ndarray,
    own: np.ndarray,
    asks: np.ndarray,
    values: np.ndarray,
    barred: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The tokens or, given their gradient, those of the inputs. For that, the weights are computed again."""
    (requests, count, width), (_, length, part), none = own.shape, actions.shape, np.empty(0, np.float32)
    backward, ones = len(gradient) > 0, np.ones((1, length), np.float32)
    made = 0 if backward else requests
    tokens = aligned(made * count * length * width).reshape(made, count, length, width)
    to_actions = aligned((requests - made) * length * part).reshape(requests - made, length, part)
    to_asked, to_own = np.empty_like(asked), np.empty_like(own)
    asks_in, asks_out, to_asks = as_scratch(asks), as_scratch(asks.T), scratch(part, part)
    values_in, values_out, to_values = as_scratch(values), as_scratch(values.T), scratch(width, part)
    rows, queries = scratch(length, part), scratch(length, part)
    keys, asking, by_column = scratch(part, length), scratch(part, length), scratch(width, length)
    among, weights, to_among, to_weights = [scratch(length, length) for _ in range(4)]
    table, to_table, by_row = [scratch(length, width) for _ in range(3)]
    from_candidates, of_candidates = scratch(count, length), scratch(count, part)
    for r in range(requests):
        copy(actions[r], rows)
        copy(rows.T, keys)
        multiply(rows, asks_out, none, queries, False)
        copy(queries.T, asking)
        multiply(rows, asking, none, among, False)
        multiply(asked[r], keys, none, from_candidates, False)
        multiply(rows, values_out, none, table, False)
        if not backward:
            for c in range(count):
                _weigh(among, from_candidates[c], barred[r], weights)
                out = tokens[r, c]
                for i in range(length):
                    for d in range(0, width, WIDE):
                        action = load_some(actions, (r * length + i) * part + d, part - d, 0)
                        store_some(out, i * width + d, width - d, action)
                multiply(weights.T, table, own[r, c], out, True)
            continue
        clear(to_among)
        clear(to_actions[r])
        for c in range(count):
            _weigh(among, from_candidates[c], barred[r], weights)
            copy(gradient[r, c], by_row)
            copy(by_row.T, by_column)
            multiply(ones, by_row, none, to_own[r, c : c + 1], False)
            multiply(weights, by_row, none, to_table, c > 0)
            multiply(table, by_column, none, to_weights, False)
            _weigh_back(weights, to_weights, to_among, from_candidates[c])
            add(by_row[:, :part], to_actions[r])
        copy(asked[r], of_candidates)
        multiply(from_candidates, rows, none, to_asked[r], False)
        multiply(from_candidates.T, of_candidates, none, to_actions[r], True)
        multiply(to_table.T, rows, none, to_values, True)
        multiply(to_table, values_in, none, to_actions[r], True)
        multiply(to_among, queries, none, to_actions[r], True)
        multiply(to_among.T, rows, none, queries, False)  # now their gradient
        multiply(queries.T, rows, none, to_asks, True)
        multiply(queries, asks_in, none, to_actions[r], True)
    return tokens, to_actions, to_asked, to_own, to_asks, to_values


@njit(cache=True, nogil=True)
def _compress(
    tokens: np.ndarray, present: np.ndarray, columns: int, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    requests, count, length, width = tokens.shape
    out = np.zeros((requests, count, (columns + 1) * width), np.float32)
    winners = np.empty((requests, count, width), np.float32)
    for r in range(requests):
        for pair in range(r * count, (r + 1) * count):
            for d in range(0, width, WIDE):
                peaks, places, none = splat(-np.inf, WIDE), splat(-1, WIDE), splat(0, WIDE)
                for i in range(length):
                    if present[r, i]:
                        token = load_some(tokens, (pair * length + i) * width + d, width - d, 0)
                        peaks, places = (
                            larger(peaks, token),
                            where_above(token, peaks, splat(i, WIDE), places),
                        )
                        if i < columns:
                            store_some(out, (pair * (columns + 1) + i) * width + d, width - d, token * scale)
                pooled = where_above(splat(-3e38, WIDE), peaks, none, peaks * scale)
                store_some(out, (pair * (columns + 1) + columns) * width + d, width - d, pooled)
                store_some(winners, pair * width + d, width - d, places)
    return out, winners


@njit(cache=True, nogil=True)
def _compress_back(
    gradient: np.ndarray,
    tokens: np.ndarray,
    present: np.ndarray,
    columns: int,
    scale: float,
    winners: np.ndarray,
) -> tuple[np.ndarray]:
    (requests, count, width), found = winners.shape, np.zeros_like(tokens)
    for r in range(requests):
        for c in range(count):
            for i in range(columns):
                for d in range(width if present[r, i] else 0):
                    found[r, c, i, d] = scale * gradient[r, c, i * width + d]
            for d in range(width):
                if winners[r, c, d] >= 0:
                    found[r, c, int(winners[r, c, d]), d] += scale * gradient[r, c, columns * width + d]
    return (found,)


# `Block.factored` and `TransAct._compress` give the shapes, and the same in tensor operations.
attended = differentiable(
    lambda *inputs: _attend(_NO_GRADIENT, *inputs)[0], lambda *inputs: _attend(*inputs)[1:]
)
columns_and_max = differentiable(_compress, _compress_back)


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
