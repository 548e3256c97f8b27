"""TransAct: a Transformer over the recent actions, each joined with the candidate."""

import torch
from torch import nn

from freshrank.models.encoders import Encoder, Scene
from freshrank.models.network import Linear
from freshrank.models.sizes import Sizes

_FEED_FORWARD = 32
_CHUNK_NUMBERS = 1 << 18  # candidates are encoded in runs whose tokens fit the processor's cache


class Block(nn.Module):
    """A post-norm encoder layer. With one head, W_Q·W_Kᵀ is one matrix, and so is W_V·W_O."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = width**-0.5
        self.query_key, self.value_out = (
            Linear(width, width, bias=False),
            Linear(width, width, 0.5, bias=False),
        )
        self.widen, self.narrow = Linear(width, _FEED_FORWARD), Linear(_FEED_FORWARD, width, 0.5)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: torch.Tensor, barred: torch.Tensor) -> torch.Tensor:
        """`tokens` [requests, candidates, actions, width]; `barred` [requests, actions] adds to logits."""
        logits = (self.query_key(tokens) * self.scale) @ tokens.transpose(2, 3) + barred[:, None, None]
        return self._finish(tokens + logits.softmax(-1) @ self.value_out(tokens))

    def factored(self, actions: torch.Tensor, candidates: torch.Tensor, barred: torch.Tensor) -> torch.Tensor:
        """`forward` of actions [requests, actions, width] + candidates [requests, candidates, width].

        The logit of action i on action j is i·j + candidate·j + terms that the softmax over j cancels,
        so no projection is made per pair.
        """
        keys = actions.transpose(1, 2) * self.scale
        among_actions = self.query_key(actions) @ keys + barred[:, None]  # [requests, actions, actions]
        from_candidates = self.query_key(candidates) @ keys  # [requests, candidates, actions]
        weights = (among_actions[:, None] + from_candidates[:, :, None]).softmax(-1)
        mixed = (weights.flatten(1, 2) @ self.value_out(actions)).unflatten(1, weights.shape[1:3])
        return self._finish(mixed + actions[:, None] + (candidates + self.value_out(candidates))[:, :, None])

    def _finish(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = self.first_norm(tokens)
        return self.second_norm(tokens + self.narrow(self.widen(tokens).relu()))


class TransAct(Encoder):
    """Tokens are item ‖ action ‖ candidate. The output is the latest columns ‖ the maximum over all."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.columns = min(sizes.transact_columns, sizes.short_history)
        self.width = 3 * sizes.dim * (self.columns + 1)
        self.first = Block(3 * sizes.dim)
        self.others = nn.ModuleList(Block(3 * sizes.dim) for _ in range(sizes.transact_layers - 1))

    def forward(self, scene: Scene) -> torch.Tensor:
        dim = scene.candidates.shape[-1]
        actions = nn.functional.pad(torch.cat([scene.recent_items, scene.recent_manners], -1), (0, dim))
        candidates = nn.functional.pad(scene.candidates, (2 * dim, 0))
        present = torch.from_numpy(scene.unmasked)
        run = candidates.shape[1] if torch.is_grad_enabled() else max(1, _CHUNK_NUMBERS // actions.numel())
        return torch.cat([self._encode(actions, part, present) for part in candidates.split(run, 1)], 1)

    def _encode(self, actions: torch.Tensor, candidates: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        barred = ~present * -1e9
        tokens = self.first.factored(actions, candidates, barred)
        for block in self.others:
            tokens = block(tokens, barred)
        latest = tokens[:, :, : self.columns] * present[:, None, : self.columns, None]
        pooled = (tokens + barred[:, None, :, None]).amax(2) * present.any(1)[:, None, None]
        return torch.cat([latest.flatten(2), pooled], -1) * 0.25  # brings unit variance near the embeddings'
