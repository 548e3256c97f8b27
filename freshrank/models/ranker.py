"""A ranker is embeddings, history encoders, an interaction network and heads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from freshrank.models.embedding import Embedding, ItemEmbedding
from freshrank.models.encoders import Encoder, HammingAttention, Scene, ShortAttention
from freshrank.models.inputs import TIME_BUCKETS, Candidates, Requests, time_buckets
from freshrank.models.network import Linear, Network
from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.sizes import Sizes
from freshrank.models.transact import TransAct

_CROSS_RANK = 16


class Recipe(NamedTuple):
    encoders: tuple[Callable[[Sizes], Encoder], ...]
    cross_layers: int


RANKERS = {
    "eta": Recipe((ShortAttention, HammingAttention), cross_layers=0),
    "transact": Recipe((TransAct,), cross_layers=1),
    "eta-transact": Recipe((TransAct, HammingAttention), cross_layers=1),
}


class Logits(NamedTuple):
    engaged: torch.Tensor  # [requests, candidates]: of any engagement, if shown
    pick: torch.Tensor  # [requests, candidates]: added to the matcher's logit of being the next engagement
    actions: torch.Tensor  # [requests, candidates, action rows]: log probabilities, if shown


class Cross(nn.Module):
    """A low-rank DCN-v2 layer: x₀ ⊙ (U·V·x + b) + x."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down, self.up = Linear(width, _CROSS_RANK, bias=False), Linear(_CROSS_RANK, width, 0.1)

    def forward(self, first: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(x, first, self.up(self.down(x)))


class Ranker(Network):
    def __init__(self, sizes: Sizes, random: np.random.Generator) -> None:
        super().__init__()
        recipe, dim, self.short = RANKERS[sizes.ranker], sizes.dim, sizes.short_history
        spread = 0.3 / dim**0.5
        rate, calm = 0.2, 0.3
        self.items = ItemEmbedding(dim, sizes.bits, rate, spread, calm)
        self.tokens = Embedding("tokens", dim, rate, spread, calm)
        self.users = Embedding("users", dim, 0.05, calm=calm)  # slow: the history carries what is recent
        self.actions = Embedding("actions", dim, rate, 1 / dim**0.5, calm)
        self.ages = Embedding("fixed", dim, rate, calm=calm)
        self.ages.grow(TIME_BUCKETS)
        self.item_biases = Embedding("items", 1, 0.2, calm=1.0)
        self.token_biases = Embedding("tokens", 1, 0.1, calm=1.0)
        self.action_heads = Embedding("actions", sizes.hidden // 2 + dim + 2, 0.5, calm=1.0)

        self.encoders = nn.ModuleList(encoders := [make(sizes) for make in recipe.encoders])
        width = 5 * dim + CANDIDATE_NUMBERS + REQUEST_NUMBERS + sum(encoder.width for encoder in encoders)
        self.crosses = nn.ModuleList(Cross(width) for _ in range(recipe.cross_layers))
        self.first, self.second = Linear(width, sizes.hidden), Linear(sizes.hidden, sizes.hidden // 2)
        self.heads, self.shortcut = Linear(sizes.hidden // 2, 2, 0.1), Linear(width, 2, 0.0, bias=False)
        self.seal(random)

    def forward(self, requests: Requests, candidates: Candidates, blind: np.ndarray | None = None) -> Logits:
        """`blind` [requests] is how many recent seconds TransAct may not see; only training gives it."""
        items, actions, buckets, present = requests.latest(self.short)
        unmasked = present if blind is None else present & (buckets >= time_buckets(blind)[:, None])
        own, user = self.items(candidates.items), self.users(requests.users)[:, None]
        recent = self.items(items), self.actions(actions) + self.ages(buckets)
        scene = Scene(requests, candidates.items, own, *recent, present, unmasked, self.items, self._manners)

        about_request = [
            self.tokens.bag(requests.tokens),
            user[:, 0],
            torch.from_numpy(candidates.request_numbers),
        ]
        fields = [
            own,
            own * user,
            self.tokens.bag(candidates.tokens),
            torch.from_numpy(candidates.numbers),
            torch.cat(about_request, -1)[:, None].expand(-1, own.shape[1], -1),
            *(encoder(scene) for encoder in self.encoders),
        ]
        x = first = torch.cat(fields, -1)  # [requests, candidates, width]
        for cross in self.crosses:
            x = cross(first, x)
        hidden = self.second(self.first(x).relu()).relu()

        engaged, pick = (self.heads(hidden) + 0.3 * self.shortcut(x)).unbind(-1)
        biases = self.item_biases(candidates.items) + self.token_biases.bag(candidates.tokens)
        engaged = engaged + (biases + self.token_biases.bag(requests.tokens)[:, None])[..., 0]
        # Rare actions lean on the engagement logit, and start rare.
        basis = torch.cat(
            [hidden, 2 * own, engaged[..., None].detach(), torch.full_like(hidden[..., :1], 2.0)], -1
        )
        heads = self.action_heads(np.arange(self.action_heads.size))
        return Logits(engaged, pick, basis @ heads.T - 3.0)

    def _manners(self, actions: np.ndarray, ages: np.ndarray) -> torch.Tensor:
        return self.actions(actions) + self.ages(time_buckets(ages))
