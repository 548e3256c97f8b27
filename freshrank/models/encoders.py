"""History encoders: each turns a request's actions into `width` numbers for every candidate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import nn

from freshrank.models.attention import TargetAttention
from freshrank.models.embedding import Embedding, ItemEmbedding, summed
from freshrank.models.gaze import Gaze
from freshrank.models.inputs import Actions, Candidates, Requests
from freshrank.models.kept import Kept, Unsearched
from freshrank.models.link import Link
from freshrank.models.searches import (
    HammingSearch,
    Search,
    StaleHammingSearch,
    long_history,
    long_span,
)
from freshrank.models.sim import HardSearch, SoftSearch
from freshrank.models.sizes import Sizes
from freshrank.models.transfer import Array, on_host

_SHORTEST_CLASS = 32


@dataclass(frozen=True)
class Scene:
    """What an encoder may read."""

    requests: Requests  # these two stay on the host
    slate: Candidates
    candidates: torch.Tensor  # [requests, candidates, dim]
    recent: Actions  # [requests, short]
    present: torch.Tensor  # [requests, short]
    unmasked: torch.Tensor  # [requests, short]: present, and outside TransAct's training mask
    items: ItemEmbedding
    manners: Callable[[Actions], list[tuple[Embedding, Array]]]  # the tables and rows of type and age
    prepared: Mapping["Encoder", Any]
    link: Link
    gaze: Gaze | None = None

    def embed(self, actions: Actions) -> torch.Tensor:
        """[...] → [..., dim]: item + type + age"""
        return summed((self.items, actions.items), *self.manners(actions))

    @cached_property
    def recent_items(self) -> torch.Tensor:
        """[requests, short, dim]"""
        return self.items(self.recent.items)

    @cached_property
    def recent_manners(self) -> torch.Tensor:
        """[requests, short, dim]: the action's type and age"""
        return summed(*self.manners(self.recent))


class Encoder(nn.Module):
    width: int

    def prepare(self, items: ItemEmbedding, requests: Requests, candidates: Candidates) -> Any:
        """The host's share of the work. Its arrays travel with the batch, into `scene.prepared[self]`."""


class ShortAttention(Encoder):
    """Target attention over the short history."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = sizes.dim
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)

    def forward(self, scene: Scene) -> torch.Tensor:
        return self.attention.over_all(scene.candidates, scene.embed(scene.recent), scene.present, scene.gaze)


class SearchedAttention(Encoder):
    """Target attention over the k older actions that a search picks. Subclasses only name the search."""

    searches_by: type[Search]

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.search = sizes.dim, self.searches_by(sizes)
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)

    def prepare(self, items: ItemEmbedding, requests: Requests, candidates: Candidates) -> Kept | Unsearched:
        span = self.search.span
        history = requests.items[:, span]
        if items.mirror and isinstance(self.search, HammingSearch) and history.size:
            table = self.search.fingerprints(items).view(np.uint8)
            keys, queries = table.take(history, axis=0), table.take(candidates.items, axis=0)
            return Unsearched(keys, long_history(requests, span)[1], queries, requests.at(slice(None), span))
        chosen = self.search.places(items, requests, candidates.items)
        request, place = _renumber(chosen, history.shape[1])
        return Kept(chosen, place, requests.picked(request, place + span.start))

    def forward(self, scene: Scene) -> torch.Tensor:
        kept = scene.prepared[self]
        chosen, places, actions = kept.search(self.search.k) if isinstance(kept, Unsearched) else kept
        gaze = scene.gaze[..., self.search.span].at(places, chosen) if scene.gaze and len(places) else None
        return self.attention.over_chosen(scene.candidates, scene.embed(actions), chosen, gaze)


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

    def prepare(
        self, items: ItemEmbedding, requests: Requests, candidates: Candidates
    ) -> list[tuple[Array, Array, Actions]]:
        """Requests of like length go together, so that one long history does not pad the whole batch."""
        lengths, groups = long_history(requests, self.span)[1], list[tuple[Array, Array, Actions]]()
        classes = np.frexp(np.maximum(lengths, _SHORTEST_CLASS))[1] * (lengths > 0)
        for size_class in np.unique(classes[classes > 0]):
            which = np.flatnonzero(classes == size_class)
            present = np.arange(lengths[which].max()) < lengths[which, None]
            places = slice(self.span.start, self.span.start + present.shape[1])
            groups.append((which, present, requests.at(which, places)))
        return groups

    def forward(self, scene: Scene) -> torch.Tensor:
        attended = torch.zeros_like(scene.candidates)
        for which, present, actions in scene.prepared[self]:
            group, gaze = torch.as_tensor(which), scene.gaze and scene.gaze[on_host(which), :, self.span]
            attended[group] = self.attention.over_many(
                scene.candidates[group], scene.embed(actions), torch.as_tensor(present), gaze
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
