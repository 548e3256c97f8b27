"""How a network reaches the device that it computes on.

The host's arrays are the model on any device. The optimizers, fingerprints, deltas and snapshots work on
them alone, so none of those depends on where forward and backward ran.
"""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import nn

from freshrank.models import mirror
from freshrank.models.embedding import Embedding, Uses
from freshrank.models.transfer import download, upload


class Link:
    """To the CPU, where there is nothing to carry."""

    device = torch.device("cpu")

    def send(self, *inputs: Any) -> tuple[Any, ...]:
        """The inputs, with each array within their tuples and lists on the device."""
        return inputs

    def fetch(self, *outputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return outputs

    def fetch_gradients(self) -> Mapping[str, Uses]:
        """Bring the dense gradient to the host. Returns the embeddings' gradients on the device, by name."""
        return {}


class DeviceLink(Link):
    @torch.inference_mode(False)
    def __init__(
        self,
        network: nn.Module,
        weights: np.ndarray,
        gradient: np.ndarray,
        embeddings: Mapping[str, Embedding],
        device: torch.device,
    ) -> None:
        """The network's parameters become views of the device's copy of `weights`."""
        self.device, self._host_gradient = device, gradient
        self._gradient, dense = torch.zeros(len(gradient), device=device), mirror.Whole(weights, device)
        self._tables = {name: mirror.Rows(embedding, device) for name, embedding in embeddings.items()}
        self._mirrors: list[mirror.Whole | mirror.Rows] = [dense, *self._tables.values()]
        for name, embedding in embeddings.items():
            embedding.mirror = self._tables[name]
        start = 0
        for module in network.modules():
            for name, old in list(module.named_parameters(recurse=False)):
                place, start = slice(start, start + old.numel()), start + old.numel()
                parameter = nn.Parameter(dense.tensor[place].view(old.shape), old.requires_grad)
                parameter.grad = self._gradient[place].view(old.shape)
                setattr(module, name, parameter)
            for name, buffer in list(module.named_buffers(recurse=False)):
                self._mirrors.append(copy := mirror.Whole(buffer.numpy(), device))
                setattr(module, name, copy.tensor)

    def send(self, *inputs: Any) -> tuple[Any, ...]:
        """The weights and rows that changed since the last batch travel in the same copy."""
        behind = [(copy, due) for copy in self._mirrors if (due := copy.due())]
        arrays = [array for _, due in behind for array in due]
        _mapped(inputs, arrays.append)
        sent = iter(upload(arrays, self.device))
        with torch.inference_mode(False):  # a table that grew inside it could never be trained on again
            for copy, due in behind:
                copy.catch_up(*islice(sent, len(due)))
        return _mapped(inputs, lambda _: next(sent))

    def fetch(self, *outputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(download(outputs))

    def fetch_gradients(self) -> Mapping[str, Uses]:
        names, tensors = [], [self._gradient]
        for name, table in self._tables.items():
            used, table.used = table.used, []
            for rows, vectors in used:
                if vectors.grad is not None:
                    names.append(name)
                    tensors += [rows.view(torch.float32), vectors.grad]  # the same bits, to share the copy
        dense, *sparse = (tensor.numpy() for tensor in download(tensors))
        self._host_gradient[:] = dense
        self._gradient.zero_()
        uses: dict[str, Uses] = {name: [] for name in names}
        for name, bags, gradient in zip(names, sparse[::2], sparse[1::2], strict=True):
            uses[name].append((bags.view(np.int32), gradient))
        return uses


def _mapped(inputs: Any, change: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(inputs, np.ndarray | torch.Tensor):
        return change(inputs if isinstance(inputs, np.ndarray) else inputs.numpy())
    if isinstance(inputs, tuple | list):
        return getattr(inputs, "_make", type(inputs))([_mapped(part, change) for part in inputs])
    return inputs
