"""Moves many arrays between the host and a device in one copy, since each copy has a fixed price."""

from collections.abc import Sequence

import numpy as np
import torch

Array = np.ndarray | torch.Tensor  # the first on the CPU, and the second once it is sent to a device
_ALIGNMENT = 64  # bytes


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> list[torch.Tensor]:
    starts = np.cumsum([0, *(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]).tolist()
    # torch caches pinned blocks, and hands one out again only when its copy has finished.
    packed = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    spans = [slice(start, start + array.nbytes) for start, array in zip(starts, arrays, strict=False)]
    host, dtypes = packed.numpy(), []
    for span, array in zip(spans, arrays, strict=True):
        slot = host[span].view(array.dtype).reshape(array.shape)
        slot[...] = array
        dtypes.append(torch.from_numpy(slot).dtype)
    sent = packed.to(device, non_blocking=True)
    return [
        sent[span].view(dtype).view(a.shape) for span, dtype, a in zip(spans, dtypes, arrays, strict=True)
    ]


def download(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """They have one dtype. Gradients go back the other way, in one copy too."""
    parts = torch.cat([tensor.flatten() for tensor in tensors]).cpu().split([t.numel() for t in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def on_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()
