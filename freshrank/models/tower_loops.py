"""A `Tower` of two ReLU layers as one compiled operation. For a batch, its nodes cost more than its sums."""

import numpy as np
from numba import njit

from freshrank.models.compiled import differentiable
from freshrank.retrieval.tiles import as_scratch, copy, multiply, scratch, zero_below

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
    """[n, inputs] → the second layer ‖ the logits. The first layer is made together with the shortcut."""
    count, width, units = len(x), len(first), len(second)
    joined, bias = scratch(x.shape[1], width + 2), np.zeros(width + 2, np.float32)
    copy(first.T, joined)
    copy((np.float32(SHORTCUT_GAIN) * shortcut).T, joined[:, width:])
    for unit in range(width):
        bias[unit] = first_bias[unit]
    wide, out = scratch(count, width + 2), np.empty((count, units + 2), np.float32)
    multiply(x, joined, bias, wide, False)
    copy(wide[:, width:], out[:, units:])
    hidden, last = wide[:, :width], out[:, :units]
    zero_below(hidden, hidden)
    multiply(hidden, as_scratch(second.T), second_bias, last, False)
    zero_below(last, last)
    multiply(last, as_scratch(heads.T), heads_bias, out[:, units:], True)
    return out, joined, hidden, as_scratch(last)


@njit(cache=True, nogil=True)
def _backward(
    gradient: np.ndarray,
    x: np.ndarray,
    second: np.ndarray,
    heads: np.ndarray,
    joined: np.ndarray,
    hidden: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, ...]:
    (count, inputs), (units, width), none = x.shape, second.shape, np.empty(0, np.float32)
    to_out, to_wide = as_scratch(gradient), scratch(count, width + 2)
    to_last, to_logits, to_hidden = to_out[:, :units], to_out[:, units:], to_wide[:, :width]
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
    ones, sums = np.ones((1, count), np.float32), scratch(2, max(width, units + 2))
    multiply(ones, to_wide, none, sums[:1, :width], False)
    multiply(ones, to_out, none, sums[1:, : units + 2], False)
    to_shortcut = np.float32(SHORTCUT_GAIN) * to_joined[width:]
    return (
        to_x,
        to_joined[:width],
        sums[0, :width],
        to_second,
        sums[1, :units],
        to_heads,
        sums[1, units : units + 2],
        to_shortcut,
    )


def _gradients(gradient: np.ndarray, *kept: np.ndarray) -> tuple[np.ndarray, ...]:
    x, _, _, second, _, heads, _, _, joined, hidden, last = kept
    return _backward(gradient, x, second, heads, joined, hidden, last)


two_layers = differentiable(_forward, _gradients)


# Compiled with other files' code, whose digest is 02651f11b9ed.
