"""Where an encoder looked. An encoder that is handed a `Gaze` adds its attention weights as it goes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from freshrank.models.transfer import Array, on_host


@dataclass(frozen=True)
class Gaze:
    """A window on `totals` [requests, candidates, actions]. Indexing narrows it, as it would an array."""

    totals: np.ndarray
    cells: np.ndarray  # [requests, candidates, places] in the flattened totals

    @classmethod
    def blank(cls, *shape: int) -> "Gaze":
        return cls(np.zeros(shape, np.float32), np.arange(np.prod(shape)).reshape(shape))

    def __getitem__(self, index: Any) -> "Gaze":
        return Gaze(self.totals, self.cells[index])

    def at(self, places: Array, chosen: Array) -> "Gaze":
        """Each candidate's `chosen` [requests, candidates, k] of the `places` [listed]."""
        return Gaze(self.totals, np.take_along_axis(self.cells, on_host(places)[on_host(chosen)], -1))

    def add(self, weights: torch.Tensor) -> None:
        """[requests, candidates or 1, the window's first places], with 0 for padding."""
        np.add.at(self.totals.reshape(-1), self.cells[..., : weights.shape[-1]], on_host(weights))


def normalised(weights: np.ndarray) -> np.ndarray:
    """Each line sums to 1, or is all zero."""
    sums = weights.sum(-1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)
