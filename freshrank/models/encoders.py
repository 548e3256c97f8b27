"""History encoders: each turns a request's actions into `width` numbers for every candidate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from torch import nn

from freshrank.models.attention import TargetAttention
from freshrank.models.embedding import ItemEmbedding
from freshrank.models.gaze import Gaze
from freshrank.models.inputs import Requests
from freshrank.models.searches import (
    HammingSearch,
    Search,
    StaleHammingSearch,
    long_history,
    long_span,
)
from freshrank.models.sim import HardSearch, SoftSearch
from freshrank.models.sizes import Sizes

_SHORTEST_CLASS = 32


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
    candidate_tokens: np.ndarray  # [requests, candidates, tokens]
    gaze: Gaze | None = None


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
        return self.attention.over_all(scene.candidates, actions, torch.from_numpy(scene.present), scene.gaze)


class SearchedAttention(Encoder):
    """Target attention over the k older actions that a search picks. Subclasses only name the search."""

    searches_by: type[Search]

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.search = sizes.dim, self.searches_by(sizes)
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)

    def forward(self, scene: Scene) -> torch.Tensor:
        requests, span = scene.requests, self.search.span
        chosen = self.search.places(scene.items, requests, scene.candidate_rows)
        request, place = _renumber(chosen, requests.items[:, span].shape[1])
        at = request, place + span.start
        actions = scene.items(requests.items[at]) + scene.manners(requests.actions[at], requests.ages[at])
        gaze = scene.gaze.at(at[1][chosen]) if scene.gaze and len(place) else None
        return self.attention.over_chosen(scene.candidates, actions, chosen, gaze)


class HammingAttention(SearchedAttention):
    searches_by = HammingSearch


class StaleHammingAttention(SearchedAttention):
    searches_by = StaleHammingSearch


class ProductAttention(SearchedAttention):
    searches_by = Search


class SoftSimAttention(SearchedAttention):
    searches_by = SoftSearch


class HardSimAttention(SearchedAttention):
    searches_by = HardSearch


class FullAttention(Encoder):
    """Target attention over the whole long history."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.span = sizes.dim, long_span(sizes)
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)

    def forward(self, scene: Scene) -> torch.Tensor:
        requests, attended = scene.requests, torch.zeros_like(scene.candidates)
        history, lengths = long_history(requests, self.span)
        # Requests of like length go together, so that one long history does not pad the whole batch.
        classes = np.frexp(np.maximum(lengths, _SHORTEST_CLASS))[1] * (lengths > 0)
        for size_class in np.unique(classes[classes > 0]):
            which = np.flatnonzero(classes == size_class)
            present = np.arange(lengths[which].max()) < lengths[which, None]
            at = which, slice(self.span.start, self.span.start + present.shape[1])
            actions = scene.items(history[which, : present.shape[1]])
            actions = actions + scene.manners(requests.actions[at], requests.ages[at])
            group = torch.from_numpy(which)
            attended[group] = self.attention.over_many(
                scene.candidates[group],
                actions,
                torch.from_numpy(present),
                scene.gaze and scene.gaze[which, :, self.span],
            )
        return attended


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
