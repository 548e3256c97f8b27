"""Long lists of candidates are scored in runs, so that memory stays bounded."""

from collections.abc import Callable

import torch

_CPU = torch.device("cpu")
_RUN_NUMBERS = 1 << 18  # what fits the processor's cache
_DEVICE_RUN_NUMBERS = 1 << 24  # a GPU pays for each operation that it starts, so only its memory is a limit


def in_runs(
    compute: Callable[[slice], torch.Tensor], candidates: int, numbers_each: int, device: torch.device
) -> torch.Tensor:
    """Joins [requests, run, ...] for runs of the candidates, each of which needs `numbers_each`.

    Training keeps every run for the backward pass anyway, so it takes one.
    """
    run = max(1, (_RUN_NUMBERS if device == _CPU else _DEVICE_RUN_NUMBERS) // numbers_each)
    if torch.is_grad_enabled() or candidates <= run:
        return compute(slice(None))
    first = compute(slice(run))
    joined = first.new_empty(len(first), candidates, *first.shape[2:])
    joined[:, :run] = first
    for start in range(run, candidates, run):  # each is copied while it is in the cache
        joined[:, start : start + run] = compute(slice(start, start + run))
    return joined
