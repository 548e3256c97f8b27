"""DIN's two activations. Each takes [..., width], and perhaps a mask [...] of what is not padding."""

import numpy as np
import torch
from numba import njit
from torch import nn

from freshrank.models.network import Observer
from freshrank.retrieval.lanes import WIDE, load, splat, store
from freshrank.retrieval.powers import exp
from freshrank.state.table import Values

_PACE = 0.05  # of the running statistics, per step


class PRelu(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.slopes = nn.Parameter(torch.full((width,), 0.25))

    def forward(self, x: torch.Tensor, present: torch.Tensor | None = None) -> torch.Tensor:
        return nn.functional.prelu(x.flatten(0, -2), self.slopes).view_as(x)


class Dice(Observer):
    """PReLU whose corner is smooth, and sits at the mean of its input.

    Training reads running statistics too: a batch's own would make a score depend on the other candidates.
    """

    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.slopes = nn.Parameter(torch.full((width,), 0.25))
        self.statistics = Values(mean=np.zeros(width, np.float32), variance=np.ones(width, np.float32))
        for name, array in self.statistics.dump().items():
            self.register_buffer(name, torch.from_numpy(array))  # so that a device keeps a copy
        self._seen: torch.Tensor | None = None

    def forward(self, x: torch.Tensor, present: torch.Tensor | None = None) -> torch.Tensor:
        if torch.is_grad_enabled():
            self._seen = x.detach().flatten(0, -2) if present is None else x.detach()[present]
        gate = ((x - self.mean) * (self.variance + 1e-8).rsqrt()).sigmoid()
        return x * torch.addcmul(self.slopes, gate, 1 - self.slopes)

    def weighed_sums(self, x: torch.Tensor, biases: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """For serving on the CPU: `self(x.mT + biases[:, None]) @ weights`, in one pass over x.

        [groups, width, n] and [groups, width] → [groups, n], where n is at least WIDE.
        """
        parts = x, biases, self.mean, (self.variance + 1e-8).rsqrt(), self.slopes, weights
        return torch.from_numpy(_dice_sums(*(np.ascontiguousarray(part.detach().numpy()) for part in parts)))

    def after_step(self, taken: bool) -> None:
        seen, self._seen = self._seen, None
        if taken and seen is not None and len(seen):
            seen, mean, variance = seen.cpu(), self.statistics["mean"], self.statistics["variance"]
            mean += _PACE * (seen.mean(0).numpy() - mean)
            variance += _PACE * ((seen - torch.from_numpy(mean)).square().mean(0).numpy() - variance)
            self.statistics.touch()


@njit(cache=True, nogil=True)
def _dice_sums(
    x: np.ndarray,
    biases: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    groups, width, count = x.shape
    sums = np.empty((groups, count), np.float32)
    for group in range(groups):
        for start in range(0, count, WIDE):
            at, total = min(start, count - WIDE), splat(0, WIDE)
            for u in range(width):
                unit = load(x, (group * width + u) * count + at, WIDE) + biases[group, u]
                odds, least = exp(means[u] * scales[u] - unit * scales[u]), weights[u] * slopes[u]
                total += unit * (least + (weights[u] - least) / (1 + odds))
            store(sums, group * count + at, total)
    return sums


ACTIVATIONS: dict[str, type[PRelu | Dice]] = {"prelu": PRelu, "dice": Dice}


# Compiled with other files' code, whose digest is 39eae925b3db.
