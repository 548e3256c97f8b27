"""Products of tensors: compiled on one thread of the CPU, and torch's own elsewhere."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import linear

from freshrank.models.loops.compiled import compiles, differentiable
from freshrank.retrieval.matrices import column_sums
from freshrank.retrieval.tiles import NO_BIAS, products


def affine(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `torch.nn.functional.linear`."""
    if not compiles(x):
        return linear(x, weight, bias)
    return _affine(weight, NO_BIAS if bias is None else bias, x)


def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """As `torch.bmm`."""
    return _product(left, right) if compiles(left) else torch.bmm(left, right)


def _affine_forward(weight: np.ndarray, bias: np.ndarray, x: np.ndarray) -> np.ndarray:
    return products(x.reshape(1, -1, x.shape[-1]), weight.T[None], bias).reshape(*x.shape[:-1], len(weight))


def _affine_backward(
    gradient: np.ndarray, weight: np.ndarray, bias: np.ndarray, x: np.ndarray
) -> Iterator[np.ndarray]:
    rows = gradient.reshape(1, -1, len(weight))
    yield products(rows.mT, x.reshape(1, -1, x.shape[-1]), NO_BIAS)[0]
    yield column_sums(np.ascontiguousarray(rows[0])) if len(bias) else bias
    yield products(rows, weight[None], NO_BIAS).reshape(x.shape)


def _product_backward(gradient: np.ndarray, left: np.ndarray, right: np.ndarray) -> Iterator[np.ndarray]:
    yield products(gradient, right.mT, NO_BIAS)
    yield products(left.mT, gradient, NO_BIAS)


_affine = differentiable(_affine_forward, _affine_backward, strided=True)
_product = differentiable(lambda left, right: products(left, right, NO_BIAS), _product_backward, strided=True)
