"""A dense layer's product. For one thread's inference on the CPU, a compiled loop beats torch's BLAS.

It starts sooner on small layers, and uses AVX-512 on AMD processors too.
"""

import numpy as np
import torch
from numba import njit
from torch.nn.functional import linear

from freshrank.retrieval.lanes import WIDE, aligned_zeros, fused, load_wide, loader, store

_ROWS = 8
_LEAST_ROWS = 16  # with fewer, laying the weights out costs more than it saves
_NO_BIAS = np.zeros(0, np.float32)
_at = loader([0] * WIDE)


def is_serving_on_cpu(x: torch.Tensor) -> bool:
    return x.is_cpu and not torch.is_grad_enabled() and torch.get_num_threads() == 1


def affine(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `torch.nn.functional.linear`."""
    if x.numel() < _LEAST_ROWS * weight.shape[1] or not is_serving_on_cpu(x):
        return linear(x, weight, bias)
    rows = np.ascontiguousarray(x.detach().numpy()).reshape(-1, weight.shape[1])
    offsets = _NO_BIAS if bias is None else np.ascontiguousarray(bias.detach().numpy())
    product = _product(rows, np.ascontiguousarray(weight.detach().numpy()), offsets)
    return torch.from_numpy(product.reshape(*x.shape[:-1], -1))


@njit(cache=True, nogil=True)
def _product(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    count, (outputs, inputs) = len(x), weight.shape
    blocks = -(-outputs // WIDE)
    panels = aligned_zeros(blocks * (inputs + 1) * WIDE).reshape(blocks, inputs + 1, WIDE)
    for n in range(outputs):
        panel = panels[n // WIDE]
        for k in range(inputs):
            panel[k, n % WIDE] = weight[n, k]
        panel[inputs, n % WIDE] = bias[n] if len(bias) else 0
    out = np.empty(count * outputs + WIDE, np.float32)
    for next_row in range(0, count, _ROWS):
        i = min(next_row, count - _ROWS)
        # Last first: what that block writes past a row's end is then overwritten.
        for block in range(blocks - 1, -1, -1):
            start = block * (inputs + 1) * WIDE
            a = b = c = d = e = f = g = h = load_wide(panels, start + inputs * WIDE)
            for k in range(inputs):
                w = load_wide(panels, start + k * WIDE)
                a, b = fused(a, _at(x, i * inputs + k), w), fused(b, _at(x, (i + 1) * inputs + k), w)
                c, d = fused(c, _at(x, (i + 2) * inputs + k), w), fused(d, _at(x, (i + 3) * inputs + k), w)
                e, f = fused(e, _at(x, (i + 4) * inputs + k), w), fused(f, _at(x, (i + 5) * inputs + k), w)
                g, h = fused(g, _at(x, (i + 6) * inputs + k), w), fused(h, _at(x, (i + 7) * inputs + k), w)
            at = i * outputs + block * WIDE
            store(out, at, a)
            store(out, at + outputs, b)
            store(out, at + 2 * outputs, c)
            store(out, at + 3 * outputs, d)
            store(out, at + 4 * outputs, e)
            store(out, at + 5 * outputs, f)
            store(out, at + 6 * outputs, g)
            store(out, at + 7 * outputs, h)
    return out[: count * outputs]
