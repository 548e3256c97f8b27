"""History encoders: each turns a request's actions into `width` numbers for every candidate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from torch import nn

from freshrank.models.attention import TargetAttention
from freshrank.models.embedding import ItemEmbedding
from freshrank.models.inputs import Requests
from freshrank.models.sizes import Sizes
from freshrank.retrieval.hamming import hamming_top_k


@dataclass(frozen=True)
class Scene:
    """What an encoder may read."""

    requests: Requests
    candidate_rows: np.ndarray  # [requests, candidates]
    candidates: torch.Tensor  # [requests, candidates, dim]
    recent_items: torch.Tensor  # [requests, short, dim]
    recent_manners: torch.Tensor  # [requests, short, dim]: the action's type and age
    present: np.ndarray  # [requests, short]
    unmasked: np.ndarray  # [requests, short]: present, and outside TransAct's training mask
    items: ItemEmbedding
    manners: Callable[[np.ndarray, np.ndarray], torch.Tensor]  # action rows and ages → [..., dim]


class Encoder(nn.Module):
    width: int


class ShortAttention(Encoder):
    """Target attention over the short history."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = sizes.dim
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)

    def forward(self, scene: Scene) -> torch.Tensor:
        actions = scene.recent_items + scene.recent_manners
        return self.attention.over_all(scene.candidates, actions, torch.from_numpy(scene.present))


class HammingAttention(Encoder):
    """ETA: target attention over the k older actions whose fingerprints are nearest to the candidate's."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.k = sizes.dim, sizes.top_k
        self.span = slice(sizes.short_history, sizes.short_history + sizes.long_history)
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)

    def forward(self, scene: Scene) -> torch.Tensor:
        requests = scene.requests
        history = np.ascontiguousarray(requests.items[:, self.span])
        lengths = np.clip(requests.lengths - self.span.start, 0, history.shape[1])
        chosen = hamming_top_k(scene.items.fingerprints(), history, lengths, scene.candidate_rows, self.k)
        request, place = _renumber(chosen, history.shape[1])
        at = request, place + self.span.start
        actions = scene.items(requests.items[at]) + scene.manners(requests.actions[at], requests.ages[at])
        return self.attention.over_chosen(scene.candidates, actions, chosen)


@njit(cache=True, nogil=True)
def _renumber(chosen: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """List each chosen action once, by request and place, and rewrite `chosen` to point into that list."""
    room = min(chosen.size, len(chosen) * length)
    requests, places, count = np.empty(room, np.int32), np.empty(room, np.int32), 0
    numbers = np.empty(length, np.int32)
    for r in range(len(chosen)):
        numbers[:] = -1
        for c in range(chosen.shape[1]):
            for j in range(chosen.shape[2]):
                place = chosen[r, c, j]
                if place >= 0:
                    if numbers[place] < 0:
                        numbers[place], requests[count], places[count] = count, r, place
                        count += 1
                    chosen[r, c, j] = numbers[place]
    return requests[:count], places[:count]
