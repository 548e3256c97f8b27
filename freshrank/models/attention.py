"""Multi-head target attention: the candidate is the query, and actions are the keys and values."""

import numpy as np
import torch
from numba import njit
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from freshrank.models.affine import affine
from freshrank.models.gaze import Gaze
from freshrank.models.loops.attend import attend
from freshrank.models.loops.unprojected import attend_unprojected
from freshrank.models.network import Linear
from freshrank.models.runs import in_runs
from freshrank.models.transfer import Array

_SELDOM_CHOSEN = 8  # times for each action, below which projecting it does not pay


class TargetAttention(nn.Module):
    """Keys and values are projected once per action, however many candidates there are."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (dim // heads) ** -0.5
        self.query, self.key, self.value = (Linear(dim, dim, bias=False) for _ in range(3))

    def over_all(
        self, candidates: torch.Tensor, actions: torch.Tensor, present: torch.Tensor, gaze: Gaze | None = None
    ) -> torch.Tensor:
        """[requests, candidates, dim] over [requests, actions, dim] → [requests, candidates, dim]

        The actions that are `present` come first.
        """
        if actions.is_cpu and not gaze:
            listed = _places(np.ascontiguousarray(present.numpy()), candidates.shape[1])
            return self.over_chosen(candidates, actions.flatten(0, 1), listed)
        queries, keys, values = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # [requests, heads, …, dim / heads]
            for x in (self.query(candidates) * self.scale, self.key(actions), self.value(actions))
        )
        mask = present[:, None, :, None]
        logits = (keys @ queries.transpose(2, 3)).add_(~mask * -1e9)  # [requests, heads, actions, candidates]
        weights = logits.softmax(2)
        if gaze:
            gaze.add((weights * mask).mean(1).mT)
        return ((values * mask).transpose(2, 3) @ weights).flatten(1, 2).transpose(1, 2)

    def over_many(
        self, candidates: torch.Tensor, actions: torch.Tensor, present: torch.Tensor, gaze: Gaze | None = None
    ) -> torch.Tensor:
        """As `over_all`, for long histories of at least one action, in blocks that fit the cache.

        The key and value maps are applied to the candidates, so no action is projected at all.
        """
        if gaze:  # the fused operation keeps its weights to itself
            return self.over_all(candidates, actions, present, gaze)
        mask, actions = None if present.all() else present[:, None, None], actions[:, None]
        query, key, value = (
            x.weight.unflatten(0, (self.heads, -1)) for x in (self.query, self.key, self.value)
        )
        queries = affine(candidates, (key.mT @ query).flatten(0, 1) * self.scale)
        by_head = queries.view(len(candidates), 1, -1, candidates.shape[2])
        mixed = scaled_dot_product_attention(by_head, actions, actions, mask, scale=1.0)
        return affine(mixed.reshape(queries.shape), torch.block_diag(*value))

    def over_chosen(
        self,
        candidates: torch.Tensor,
        actions: torch.Tensor,
        chosen: Array,
        gaze: Gaze | None = None,
    ) -> torch.Tensor:
        """Each candidate over its `chosen` [requests, candidates, k] of `actions` [n, dim]; −1 pads."""
        if gaze or isinstance(chosen, torch.Tensor):
            return self.over_scored(candidates, actions, torch.as_tensor(chosen), None, gaze)
        chosen = chosen.reshape(-1, chosen.shape[2])
        if chosen.size < _SELDOM_CHOSEN * len(actions):
            maps = self.query.weight, self.key.weight, self.value.weight
            return attend_unprojected(candidates, actions, *maps, chosen, self.heads, self.scale)
        queries = self.query(candidates) * self.scale
        return attend(queries, self.key(actions), self.value(actions), chosen, self.heads)

    def over_scored(
        self,
        candidates: torch.Tensor,
        actions: torch.Tensor,
        chosen: torch.Tensor,
        scores: torch.Tensor | None,
        gaze: Gaze | None = None,
    ) -> torch.Tensor:
        """`over_chosen` in tensor operations, where `scores` [requests, candidates, k] add to the logits."""
        if not len(actions):
            return torch.zeros_like(candidates)
        present, chosen, by_head = chosen >= 0, chosen.clamp(min=0), (self.heads, -1)
        added = ~present * -1e9 if scores is None else scores.masked_fill(~present, -1e9)
        queries = (self.query(candidates) * self.scale).unflatten(-1, by_head)[:, :, None]
        tables = [project(actions).unflatten(-1, by_head) for project in (self.key, self.value)]

        def attend_to(run: slice) -> torch.Tensor:
            part = chosen[:, run]
            keys, values = (t.index_select(0, part.flatten()).unflatten(0, part.shape) for t in tables)
            weights = ((queries[:, run] * keys).sum(-1) + added[:, run, :, None]).softmax(2)
            if gaze:
                gaze[:, run].add(weights.mean(-1) * present[:, run])
            return (weights[..., None] * values).sum(2).flatten(2)  # from [requests, run, k, heads, width]

        return (
            in_runs(attend_to, chosen.shape[1], chosen.shape[2] * candidates[:, 0].numel(), chosen.device)
            * present[..., :1]
        )


@njit(cache=True, nogil=True)
def _places(present: np.ndarray, candidates: int) -> np.ndarray:
    """[requests, candidates, actions]: each action's place among all the requests', or −1."""
    requests, length = present.shape
    found = np.empty((requests, candidates, length), np.int32)
    for r in range(requests):
        for c in range(candidates):
            for i in range(length):
                found[r, c, i] = r * length + i if present[r, i] else -1
    return found
