"""Multi-head self-attention, and a Transformer over a request's actions with a candidate appended."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad

from freshrank.models.affine import affine
from freshrank.models.gaze import Gaze
from freshrank.models.loops.attend import attend
from freshrank.models.loops.compiled import compiles
from freshrank.models.loops.post_norm import post_norm
from freshrank.models.network import Linear

_FEED_FORWARD = 32


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.query, self.key, self.value = (Linear(width, width, bias=False) for _ in range(3))

    def maps(self, asking: torch.Tensor, tokens: torch.Tensor, barred: torch.Tensor | None) -> torch.Tensor:
        """[..., heads, asking, tokens]. `barred` [..., tokens] adds to the logits."""
        logits = self._split(self.query(asking) * self.scale) @ self._split(self.key(tokens)).mT
        return (logits if barred is None else logits + barred[..., None, None, :]).softmax(-1)

    def forward(
        self, asking: torch.Tensor, tokens: torch.Tensor, barred: torch.Tensor | None = None
    ) -> torch.Tensor:
        """[..., asking, width] over [..., tokens, width] → [..., asking, width]"""
        if barred is None and tokens.is_cpu:
            each, length = asking.shape[-2], tokens.shape[-2]
            lists = np.arange(tokens[..., 0].numel(), dtype=np.int32).reshape(-1, length).repeat(each, 0)
            queries = affine(asking, self.scale * self.query.weight)
            return attend(queries, self.key(tokens), self.value(tokens), lists, self.heads)
        mixed = self.maps(asking, tokens, barred) @ self._split(self.value(tokens))
        return mixed.transpose(-2, -3).flatten(-2)

    def appended(self, actions: torch.Tensor, candidates: torch.Tensor, barred: torch.Tensor) -> torch.Tensor:
        """`forward` of each candidate's list, itself and the actions: [requests, candidates, list, width].

        Actions attend to each other once. A candidate then only takes a share of each action's attention.
        """
        (q, k, v), (own_q, own_k, own_v) = (
            [self._split(part) for part in (self.query(x) * self.scale, self.key(x), self.value(x))]
            for x in (actions, candidates)
        )  # [requests, heads, actions or candidates, width / heads]
        logits = q @ k.mT + barred[:, None, None]
        share = (own_k @ q.mT - logits.logsumexp(-1)[:, :, None]).sigmoid()
        own_logits = [(own_q * own_k).sum(-1, keepdim=True), own_q @ k.mT + barred[:, None, None]]
        weights = torch.cat(own_logits, -1).softmax(-1)
        of_own = weights[..., :1] * own_v + weights[..., 1:] @ v
        # Laid out as the result is, with a blank first place for the candidate's own token.
        shares = pad(share, (1, 0)).permute(0, 2, 3, 1)[..., None]  # [requests, candidates, list, heads, 1]
        among = pad(logits.softmax(-1) @ v, (0, 0, 1, 0)).transpose(1, 2)[:, None].contiguous()
        attended = torch.lerp(among, own_v.transpose(1, 2)[:, :, None].contiguous(), shares.contiguous())
        attended[:, :, 0] = of_own.transpose(1, 2)
        return attended.flatten(3)

    def _split(self, x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(-2, -3)


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.widen, self.narrow = Linear(width, _FEED_FORWARD), Linear(_FEED_FORWARD, width, 0.5)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.narrow(self.widen(tokens).relu())


class PostNorm(nn.Module):
    """What follows attention and its residual: a norm, then feed-forward with a residual and a norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.feed_forward = FeedForward(width)
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        if compiles(tokens):
            layers = self.first, self.feed_forward.widen, self.feed_forward.narrow, self.second
            return post_norm(
                tokens, *(part for one in layers for part in (one.weight, one.bias)), self.first.eps
            )
        tokens = self.first(tokens)
        return self.second(tokens + self.feed_forward(tokens))


class AppendedTransformer(nn.Module):
    """Post-norm layers over a list for each candidate: itself, then the actions."""

    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(SelfAttention(width, heads) for _ in range(layers))
        self.outs = nn.ModuleList(Linear(width, width, 0.5, bias=False) for _ in range(layers))
        self.finishes = nn.ModuleList(PostNorm(width) for _ in range(layers))

    def forward(
        self, actions: torch.Tensor, candidates: torch.Tensor, present: torch.Tensor, gaze: Gaze | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Tokens [requests, candidates, 1 + actions, width], and which of them are present."""
        listed = pad(present, (1, 0), value=True)
        barred = ~listed * -1e9
        copies = actions[:, None].expand(-1, candidates.shape[1], -1, -1)
        tokens = torch.cat([candidates[:, :, None], copies], 2)
        for layer, attention in enumerate(self.attentions):
            assert isinstance(attention, SelfAttention)
            if gaze:  # of the candidate's own token
                gaze.add(attention.maps(tokens[:, :, :1], tokens, barred[:, None]).mean(2)[:, :, 0, 1:])
            if layer == 0:
                attended = attention.appended(actions, candidates, barred[:, 1:])
            else:
                attended = attention(tokens, tokens, barred[:, None])
            tokens = self.finishes[layer](self.outs[layer](attended).add_(tokens))
        return tokens, listed
