"""A `Tower` of two ReLU layers as one compiled operation. For a batch, its nodes cost more than its sums."""

from typing import Any

import numpy as np
from numba import njit

from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.matrices import as_scratch, column_sums, copy, scratch, zero_below
from freshrank.retrieval.tiles import multiply

SHORTCUT_GAIN = 0.3


@njit(cache=True, nogil=True)
def _forward(
    x: np.ndarray,
    first: np.ndarray,
    first_bias: np.ndarray,
    second: np.ndarray,
    second_bias: np.ndarray,
    heads: np.ndarray,
    heads_bias: np.ndarray,
    shortcut: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """[n, inputs] → the second layer, and the logits. The first layer is made together with the shortcut."""
    count, width, units = len(x), len(first), len(second)
    joined, bias = scratch(x.shape[1], width + 2), np.zeros(width + 2, np.float32)
    copy(first.T, joined)
    copy((np.float32(SHORTCUT_GAIN) * shortcut).T, joined[:, width:])
    for unit in range(width):
        bias[unit] = first_bias[unit]
    wide, last, logits = scratch(count, width + 2), scratch(count, units), np.empty((count, 2), np.float32)
    multiply(x, joined, bias, wide, False)
    copy(wide[:, width:], logits)
    hidden = wide[:, :width]
    zero_below(hidden, hidden)
    multiply(hidden, as_scratch(second.T), second_bias, last, False)
    zero_below(last, last)
    multiply(last, as_scratch(heads.T), heads_bias, logits, True)
    return last, logits, joined, hidden


@njit(cache=True, nogil=True)
def _backward(
    from_last: np.ndarray,
    to_logits: np.ndarray,
    x: np.ndarray,
    second: np.ndarray,
    heads: np.ndarray,
    joined: np.ndarray,
    hidden: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, ...]:
    (count, inputs), width, none = x.shape, second.shape[1], np.empty(0, np.float32)
    to_last, to_wide = as_scratch(from_last), scratch(count, width + 2)
    to_hidden = to_wide[:, :width]
    multiply(to_logits, as_scratch(heads), none, to_last, True)
    zero_below(last, to_last)
    multiply(to_last, as_scratch(second), none, to_hidden, False)
    zero_below(hidden, to_hidden)
    copy(to_logits, to_wide[:, width:])
    to_x, to_joined = np.empty_like(x), np.empty((width + 2, inputs), np.float32)
    to_second, to_heads = np.empty_like(second), np.empty_like(heads)
    multiply(to_wide, as_scratch(joined.T), none, to_x, False)
    multiply(to_wide.T, as_scratch(x), none, to_joined, False)
    multiply(to_last.T, hidden, none, to_second, False)
    multiply(to_logits.T, last, none, to_heads, False)
    to_biases, to_shortcut = column_sums(to_wide), np.float32(SHORTCUT_GAIN) * to_joined[width:]
    to_first, to_first_bias, to_second_bias = to_joined[:width], to_biases[:width], column_sums(to_last)
    return to_x, to_first, to_first_bias, to_second, to_second_bias, to_heads, to_biases[width:], to_shortcut


def _results(x: np.ndarray, *weights: Any) -> tuple[np.ndarray, ...]:
    last, logits, joined, hidden = _forward(x.reshape(-1, x.shape[-1]), *weights)
    return last.reshape(*x.shape[:-1], -1), logits.reshape(*x.shape[:-1], 2), joined, hidden, last


def _gradients(from_last: np.ndarray, from_logits: np.ndarray, *kept: np.ndarray) -> tuple[np.ndarray, ...]:
    x, _, _, second, _, heads, _, _, joined, hidden, last = kept
    of_last, of_logits, rows = (part.reshape(len(last), -1) for part in (from_last, from_logits, x))
    to_x, *others = _backward(of_last, of_logits, rows, second, heads, joined, hidden, last)
    return to_x.reshape(x.shape), *others


two_layers = differentiable(_results, _gradients, results=2)


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
