"""MIND: a history's actions are routed to a few interests, and each interest is a query for items."""

from typing import Any

import numpy as np
import torch
from torch import nn

from freshrank.models.affine import affine
from freshrank.models.cosines import cosines_with, squash, unit
from freshrank.models.embedding import Embedding, ItemEmbedding, summed
from freshrank.models.inputs import TIME_BUCKETS, Requests
from freshrank.models.loops.compiled import arrays, compiles
from freshrank.models.loops.losses import hard_losses
from freshrank.models.loops.profile import profiled
from freshrank.models.loops.routing import HEAVIEST, MAP_GAIN, ROUNDS, routed
from freshrank.models.network import Linear, Network
from freshrank.models.sizes import Sizes
from freshrank.models.transfer import Array

LIKENESSES = 5
# Scores are cosines, because a fingerprint keeps only a vector's direction. This makes them logits.
SHARPNESS = 10.0
Capsules = tuple[torch.Tensor, torch.Tensor]  # [requests, interests, dim]; spare [requests, interests, 1]


class Routing(nn.Module):
    """Behaviour-to-interest dynamic routing, with one shared bilinear map."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.length, self.most = sizes.matcher_history, sizes.interests
        # How much an action counts, as a logarithm: by its type, its age and its place.
        self.actions = Embedding("actions", 1, 0.1, calm=1.0)
        self.ages = Embedding("fixed", 1, 0.1, calm=1.0)
        self.ages.grow(TIME_BUCKETS)
        self.places = nn.Parameter(-torch.arange(1.0, self.length + 1).log())
        self.bilinear = Linear(sizes.matcher_dim, sizes.matcher_dim, 0.0, bias=False)  # added to the identity
        # Drawn once and stored with the weights, so that an answer repeats.
        starting = 0.5 * np.random.default_rng(0).standard_normal((self.most, self.length), np.float32)
        self.starting_logits = nn.Parameter(torch.from_numpy(starting), requires_grad=False)

    def prepare(self, requests: Requests) -> tuple[np.ndarray, ...]:
        """Also which interests are spare: a history needs at most max(1, ⌊log₂ length⌋)."""
        spare = requests.lengths[:, None] < 2 << np.arange(self.most)
        spare[:, 0] = False
        return *requests.latest(self.length), spare

    def forward(self, prepared: tuple[Array, ...], table: Embedding) -> Capsules:
        items, actions, buckets, present, unwanted = prepared
        manners = summed((self.actions, actions), (self.ages, buckets))
        spare = torch.as_tensor(unwanted)[..., None]
        if compiles(manners):
            weights = self.places, self.bilinear.weight, self.starting_logits
            return routed(table(items), manners, *weights, present, unwanted), spare
        bilinear = torch.eye(table.dim, device=manners.device) + MAP_GAIN * self.bilinear.weight
        behaviours = unit(table(items))  # [requests, actions, dim]
        counts = (self.places + manners[..., 0]).clamp(max=HEAVIEST).exp() * torch.as_tensor(present)

        def capsules(logits: torch.Tensor) -> torch.Tensor:
            """The map is applied to the capsules, which are far fewer than the actions."""
            return squash(affine((logits.softmax(1) * counts[:, None]) @ behaviours, bilinear))

        with torch.no_grad():
            logits = self.starting_logits + spare * -1e9  # [requests, interests, actions]
            for _ in range(ROUNDS - 1):
                logits = logits + capsules(logits) @ bilinear @ behaviours.mT
        return capsules(logits), spare


class Averaging(nn.Module):
    """The YouTube DNN's one interest: the mean of the items that were engaged with."""

    most = 1

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.span = slice(sizes.matcher_history)

    def prepare(self, requests: Requests) -> np.ndarray:
        return requests.engaged_items(self.span)

    def forward(self, items: Array, table: Embedding) -> Capsules:
        counts = torch.as_tensor(items).count_nonzero(1).clamp(min=1)[:, None, None]
        return unit(table(items)).sum(1, keepdim=True) / counts, torch.zeros_like(counts, dtype=torch.bool)


class Mind(Network):
    """Either matcher: `sizes.matcher` chooses how a history becomes capsules."""

    def __init__(self, sizes: Sizes, random: np.random.Generator) -> None:
        super().__init__()
        dim, self.length, self.power = sizes.matcher_dim, sizes.matcher_history, sizes.interest_power
        self.items = ItemEmbedding(dim, sizes.matcher_bits, rate=0.15, spread=0.3 / dim**0.5, calm=4.0)
        self.tokens = Embedding("tokens", dim, 0.1, calm=1.0)
        self.history = Routing(sizes) if sizes.matcher == "mind" else Averaging(sizes)
        self.most = self.history.most
        self.widen, self.narrow = Linear(2 * dim, dim), Linear(dim, dim, 0.1)
        self.seal(random)

    def forward(self, requests: Requests) -> torch.Tensor:
        """Unit interests [requests, interests, dim]. Spare places repeat the first."""
        sent = self.link.send(self.history.prepare(requests), requests.tokens)
        return self.link.fetch(self._interests(*sent))[0]

    def _interests(self, prepared: Any, tokens: Array) -> torch.Tensor:
        capsules, spare = self.history(prepared, self.items)
        profile, widen, narrow = self.tokens.bag(tokens), self.widen, self.narrow
        if compiles(capsules):
            interests = profiled(capsules, profile, widen.weight, widen.bias, narrow.weight, narrow.bias)
        else:
            profile = profile[:, None].expand_as(capsules)
            interests = capsules + profile + narrow(widen(torch.cat([capsules, profile], -1)).relu())
        if not spare.is_cpu or spare.numpy().any():
            interests = torch.where(spare, interests[:, :1], interests)
        return unit(interests)

    def vectors(self, items: Array) -> torch.Tensor:
        return unit(self.items(items))

    def affinity(self, interests: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """[requests, candidates]: each candidate's cosine with its nearest interest."""
        return self.link.fetch(self._cosines(*self.link.send(interests, items)).amax(1))[0]

    def likeness(self, requests: Requests, interests: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """[requests, candidates, LIKENESSES]: cosines with the interests and with the latest actions."""
        interests, items, latest = self.link.send(interests, items, requests.latest(self.length)[0])
        cosines = self._cosines(torch.cat([interests, self.vectors(latest)], 1), items)
        to_interests, to_history = cosines[:, : self.most], cosines[:, self.most :]
        found = (
            to_interests.amax(1),
            to_history[:, 0],
            to_history[:, :4].mean(1),
            to_history.mean(1),
            to_history.amax(1),
        )
        return self.link.fetch(torch.stack(found, -1))[0]

    def _cosines(self, queries: torch.Tensor, items: Array) -> torch.Tensor:
        """[requests, queries, candidates], for use without gradients."""
        if isinstance(items, np.ndarray):
            rows = items.astype(np.int32, copy=False)
            return torch.from_numpy(cosines_with(*arrays(queries.detach(), self.items["vector"], rows)))
        return queries @ self.vectors(items).mT

    def loss(
        self, requests: Requests, targets: np.ndarray, negatives: np.ndarray, offsets: np.ndarray
    ) -> tuple[torch.Tensor, ...]:
        """The interests, and each request's sampled-softmax loss against shared `negatives`.

        `offsets` [requests, 1 + negatives] is added to the logits: −log Q, or −∞ to leave one out.
        """
        *sent, items, offsets = self.link.send(
            self.history.prepare(requests), requests.tokens, np.concatenate([targets, negatives]), offsets
        )
        interests, vectors = self._interests(*sent), self.vectors(items)
        if self.power is None and compiles(interests):
            losses = hard_losses(interests, vectors, offsets, SHARPNESS)
        else:
            own, others = vectors[: len(targets)], vectors[len(targets) :]
            to_interests = torch.cat([interests @ own[..., None], interests @ others.T], 2)
            cosines = self._attended(interests, to_interests)
            losses = -(SHARPNESS * cosines + torch.as_tensor(offsets)).log_softmax(1)[:, 0]
        return self.link.fetch(interests.detach(), losses)

    def _attended(self, interests: torch.Tensor, cosines: torch.Tensor) -> torch.Tensor:
        """Label-aware attention: [requests, interests, items] → [requests, items].

        At infinite power each item meets the interest nearest to it, as in serving.
        """
        if self.power is None:
            return cosines.max(1).values
        spare = (interests == interests[:, :1]).all(-1, keepdim=True)
        spare[:, 0] = False
        return ((self.power * SHARPNESS * cosines + spare * -1e9).softmax(1) * cosines).sum(1)
