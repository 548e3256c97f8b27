"""A residual and the layer norm that follows it. On the CPU they are one compiled pass."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import nn

from freshrank.models.transfer import as_rows

_FAST = {"reassoc", "contract"}


def normed_sum(norm: nn.LayerNorm, x: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
    """`norm(x + residual)`, for two of one shape."""
    if x.is_cpu and torch.get_num_threads() == 1:
        return _NormedSum.apply(x, residual, norm.weight, norm.bias, norm.eps, torch.is_grad_enabled())
    return norm(x + residual)


class _NormedSum(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: torch.Tensor,
        residual: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor,
        eps: float,
        keep: bool,
    ) -> torch.Tensor:
        gains = weight.detach().numpy()
        out, standard, scales = _forward(
            as_rows(x), as_rows(residual), gains, bias.detach().numpy(), eps, keep
        )
        context.saved = standard, scales, gains
        return torch.from_numpy(out.reshape(x.shape))

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        to_x, to_weight, to_bias = map(torch.from_numpy, _backward(as_rows(gradients[0]), *context.saved))
        to_x = to_x.view(gradients[0].shape)
        return to_x, to_x, to_weight, to_bias, None, None


@njit(cache=True, nogil=True, fastmath=_FAST)
def _forward(
    x: np.ndarray, residual: np.ndarray, gains: np.ndarray, bias: np.ndarray, eps: float, keep: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With `keep`, the standardised rows and their scales are there for `_backward`."""
    count, width = x.shape
    out, scales, share = np.empty_like(x), np.empty(count, np.float32), np.float32(1 / width)
    standard = np.empty((count if keep else 0, width), np.float32)
    for i in range(count):
        mean = variance = np.float32(0)
        for d in range(width):
            mean += x[i, d] + residual[i, d]
        mean *= share
        for d in range(width):
            variance += (x[i, d] + residual[i, d] - mean) ** 2
        scales[i] = scale = np.float32(1) / np.sqrt(variance * share + np.float32(eps))
        for d in range(width):
            out[i, d] = (x[i, d] + residual[i, d] - mean) * scale * gains[d] + bias[d]
        for d in range(width if keep else 0):
            standard[i, d] = (x[i, d] + residual[i, d] - mean) * scale
    return out, standard, scales


@njit(cache=True, nogil=True, fastmath=_FAST)
def _backward(
    gradient: np.ndarray, standard: np.ndarray, scales: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, width = gradient.shape
    to_x, to_gains, to_bias = np.empty_like(gradient), np.zeros_like(gains), np.zeros_like(gains)
    for i in range(count):
        mean = along = np.float32(0)
        for d in range(width):
            mean += gradient[i, d] * gains[d]
            along += gradient[i, d] * gains[d] * standard[i, d]
        mean, along, scale = mean / np.float32(width), along / np.float32(width), scales[i]
        for d in range(width):
            to_gains[d] += gradient[i, d] * standard[i, d]
            to_bias[d] += gradient[i, d]
        for d in range(width):
            to_x[i, d] = scale * (gradient[i, d] * gains[d] - mean - along * standard[i, d])
    return to_x, to_gains, to_bias
