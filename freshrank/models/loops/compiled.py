"""Puts loops over numpy arrays into torch's graph. Each stands in for tensor operations, on the CPU."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np
import torch


def compiles(tensor: torch.Tensor) -> bool:
    """Whether the loops that do heavy sums should take it. They use one thread, where torch can use more."""
    return tensor.is_cpu and torch.get_num_threads() == 1


def arrays(*inputs: Any, strided: bool = False) -> list[Any]:
    """The inputs, with each tensor as an array: contiguous, unless it may be `strided`. Not in grad mode."""
    found = [one.numpy() if isinstance(one, torch.Tensor) else one for one in inputs]
    return found if strided else [np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x for x in found]


def differentiable(
    forward: Callable[..., Any],
    backward: Callable[..., Iterable[np.ndarray]],
    strided: bool = False,
    results: int = 1,
) -> Callable[..., Any]:
    """An operation on tensors. `forward` takes their `arrays`, and gives the results and any more to keep.

    `backward` takes the results' gradients, the inputs and what was kept, and gives the inputs' gradients
    in order. It is read only as far as they are needed, so a generator can save work.
    """

    def run(inputs: tuple[Any, ...]) -> tuple[Any, list[Any]]:
        given = arrays(*inputs, strided=strided)
        found = made if isinstance(made := forward(*given), tuple) else (made,)
        tensors = tuple(map(torch.from_numpy, found[:results]))
        return tensors if results > 1 else tensors[0], [*given, *found[results:]]

    class Compiled(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            result, context.kept = run(inputs)
            return result

        @staticmethod
        def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            needed = context.needs_input_grad
            found = backward(*arrays(*gradients, strided=strided), *context.kept)
            parts = list(islice(found, len(needed) - needed[::-1].index(True)))
            return tuple([torch.from_numpy(parts[i]) if wanted else None for i, wanted in enumerate(needed)])

    return lambda *inputs: Compiled.apply(*inputs) if torch.is_grad_enabled() else run(inputs)[0]
