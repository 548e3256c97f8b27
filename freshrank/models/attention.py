"""Multi-head target attention: the candidate is the query, and actions are the keys and values."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from freshrank.models.gaze import Gaze
from freshrank.models.network import Linear
from freshrank.models.runs import in_runs
from freshrank.models.transfer import Array


class TargetAttention(nn.Module):
    """Keys and values are projected once per action, however many candidates there are."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (dim // heads) ** -0.5
        self.query, self.key, self.value = (Linear(dim, dim, bias=False) for _ in range(3))

    def over_all(
        self, candidates: torch.Tensor, actions: torch.Tensor, present: torch.Tensor, gaze: Gaze | None = None
    ) -> torch.Tensor:
        """[requests, candidates, dim] over [requests, actions, dim] → [requests, candidates, dim]"""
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
        keys, values = (layer.weight.unflatten(0, (self.heads, -1)) for layer in (self.key, self.value))
        queries = (self.query(candidates) * self.scale).unflatten(-1, (self.heads, -1))
        queries = torch.einsum("rchw,hwd->rchd", queries, keys).flatten(1, 2)
        mask, actions = None if present.all() else present[:, None, None], actions[:, None]
        mixed = scaled_dot_product_attention(queries[:, None], actions, actions, mask, scale=1.0)
        return torch.einsum("rchd,hwd->rchw", mixed[:, 0].unflatten(1, (-1, self.heads)), values).flatten(2)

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
        queries = (self.query(candidates) * self.scale).flatten(0, 1)
        chosen = chosen.reshape(len(queries), -1)
        attended = _Attend.apply(queries, self.key(actions), self.value(actions), chosen, self.heads)
        return attended.view_as(candidates)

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

        def attend(run: slice) -> torch.Tensor:
            part = chosen[:, run]
            keys, values = (t.index_select(0, part.flatten()).unflatten(0, part.shape) for t in tables)
            weights = ((queries[:, run] * keys).sum(-1) + added[:, run, :, None]).softmax(2)
            if gaze:
                gaze[:, run].add(weights.mean(-1) * present[:, run])
            return (weights[..., None] * values).sum(2).flatten(2)  # from [requests, run, k, heads, width]

        return (
            in_runs(attend, chosen.shape[1], chosen.shape[2] * candidates[:, 0].numel(), chosen.device)
            * present[..., :1]
        )


class _Attend(torch.autograd.Function):
    """Gathers, attends and sums in one pass, so that no [candidates, k, dim] tensor is ever made."""

    @staticmethod
    def forward(
        context: Any,
        queries: torch.Tensor,
        keys: torch.Tensor,
        values: torch.Tensor,
        chosen: np.ndarray,
        heads: int,
    ) -> torch.Tensor:
        q, k, v = (
            x.detach().numpy().reshape(len(x), heads, x.shape[1] // heads) for x in (queries, keys, values)
        )
        weights = torch.from_numpy(_scores(q, k, chosen, -1e9)).softmax(-1).numpy()
        context.saved = q, k, v, chosen, weights
        return torch.from_numpy(_mix(weights, v, chosen)).flatten(1)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        q, k, v, chosen, weights = context.saved
        gradient = gradients[0].contiguous().numpy().reshape(q.shape)
        by_weight = _scores(gradient, v, chosen, 0.0)
        by_logit = weights * (by_weight - (weights * by_weight).sum(-1, keepdims=True))
        found = (
            _mix(by_logit, k, chosen),
            _spread(by_logit, q, chosen, len(k)),
            _spread(weights, gradient, chosen, len(v)),
        )
        return *(torch.from_numpy(x).flatten(1) for x in found), None, None


@njit(cache=True, nogil=True, fastmath=True)
def _scores(queries: np.ndarray, table: np.ndarray, chosen: np.ndarray, padding: float) -> np.ndarray:
    """[n, heads, k]: each query's products with its chosen rows."""
    count, heads, width = queries.shape
    scores = np.full((count, heads, chosen.shape[1]), padding, np.float32)
    for i in range(count):
        for j in range(chosen.shape[1]):
            if chosen[i, j] < 0:
                break
            row = np.uint64(chosen[i, j])
            for head in range(heads):
                total = np.float32(0)
                for d in range(width):
                    total += queries[i, head, d] * table[row, head, d]
                scores[i, head, j] = total
    return scores


@njit(cache=True, nogil=True, fastmath=True)
def _mix(weights: np.ndarray, table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[n, heads, width]: the weighted sum of each list's rows."""
    _, heads, width = table.shape
    mixed = np.zeros((len(chosen), heads, width), np.float32)
    for i in range(len(chosen)):
        for j in range(chosen.shape[1]):
            if chosen[i, j] < 0:
                break
            row = np.uint64(chosen[i, j])
            for head in range(heads):
                weight = weights[i, head, j]
                for d in range(width):
                    mixed[i, head, d] += weight * table[row, head, d]
    return mixed


@njit(cache=True, nogil=True, fastmath=True)
def _spread(weights: np.ndarray, vectors: np.ndarray, chosen: np.ndarray, rows: int) -> np.ndarray:
    """[rows, heads, width]: the transpose of `_mix`."""
    _, heads, width = vectors.shape
    table = np.zeros((rows, heads, width), np.float32)
    for i in range(len(chosen)):
        for j in range(chosen.shape[1]):
            if chosen[i, j] < 0:
                break
            row = np.uint64(chosen[i, j])
            for head in range(heads):
                weight = weights[i, head, j]
                for d in range(width):
                    table[row, head, d] += weight * vectors[i, head, d]
    return table
