"""TransAct: a Transformer over the recent actions, each joined with the candidate."""

import torch
from torch import nn
from torch.nn.functional import pad

from freshrank.models.affine import affine
from freshrank.models.encoders import Encoder, Scene
from freshrank.models.gaze import Gaze
from freshrank.models.loops.compiled import compiles
from freshrank.models.loops.transact import attended, columns_and_max
from freshrank.models.network import Linear
from freshrank.models.runs import in_runs
from freshrank.models.sizes import Sizes
from freshrank.models.transformer import AppendedTransformer, PostNorm

_SCALE = 0.25  # brings the output's unit variance near the embeddings'


class Block(nn.Module):
    """A post-norm encoder layer. With one head, W_Q·W_Kᵀ is one matrix, and so is W_V·W_O."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = width**-0.5
        self.query_key, self.value_out = (
            Linear(width, width, bias=False),
            Linear(width, width, 0.5, bias=False),
        )
        self.finish = PostNorm(width)

    def forward(self, tokens: torch.Tensor, barred: torch.Tensor, gaze: Gaze | None = None) -> torch.Tensor:
        """`tokens` [requests, candidates, actions, width]; `barred` [requests, actions] adds to logits."""
        logits = (self.query_key(tokens) * self.scale) @ tokens.transpose(2, 3) + barred[:, None, None]
        weights = logits.softmax(-1)
        if gaze:
            gaze.add(_received(weights, barred))
        return self.finish(tokens + weights @ self.value_out(tokens))

    def factored(
        self, actions: torch.Tensor, candidates: torch.Tensor, barred: torch.Tensor, gaze: Gaze | None = None
    ) -> torch.Tensor:
        """`forward` of actions [requests, actions, part] ‖ candidates [requests, candidates, the rest].

        The logit of action i on action j is i·j + candidate·j + terms that the softmax over j cancels,
        so no projection is made per pair.
        """
        part, width = actions.shape[2], len(self.value_out.weight)
        asks, values = self.scale * self.query_key.weight[:part], self.value_out.weight
        asked = affine(candidates, asks[:, part:])
        own = pad(candidates, (part, 0)) + affine(candidates, values[:, part:])
        if compiles(actions) and not gaze:
            return self.finish(attended(actions, asked, own, asks[:, :part], values[:, :part], barred))
        among_actions = affine(actions, asks[:, :part]) @ actions.mT  # [requests, actions, actions]
        from_candidates = asked @ actions.mT + barred[:, None]
        weights = (among_actions[:, None] + from_candidates[:, :, None]).softmax(-1)
        if gaze:
            gaze.add(_received(weights, barred))
        mixed = (weights.flatten(1, 2) @ affine(actions, values[:, :part])).unflatten(1, weights.shape[1:3])
        return self.finish(pad(actions, (0, width - part))[:, None] + own[:, :, None] + mixed)


def _received(weights: torch.Tensor, barred: torch.Tensor) -> torch.Tensor:
    """[requests, candidates, actions]: the attention that each action gets from those that are present."""
    return (weights * (barred == 0)[:, None, :, None]).sum(2)


class ConcatenatedTransformer(nn.Module):
    """Layers over a list for each candidate, in which every action is followed by that candidate."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.first, self.others = Block(width), nn.ModuleList(Block(width) for _ in range(layers - 1))

    def forward(
        self, actions: torch.Tensor, candidates: torch.Tensor, present: torch.Tensor, gaze: Gaze | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Tokens [requests, candidates, actions, width], and which are present."""
        barred = ~present * -1e9
        tokens = self.first.factored(actions, candidates, barred, gaze)
        for block in self.others:
            tokens = block(tokens, barred, gaze)
        return tokens, present


class TransAct(Encoder):
    """Tokens are item ‖ action ‖ candidate, or the candidate is one more token, the first, with no action.

    The output is the first columns ‖ a pool over all.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.appends, self.pooling = sizes.transact_fusion == "append", sizes.transact_pooling
        self.columns = min(sizes.transact_columns, sizes.short_history)
        width, layers = (2 if self.appends else 3) * sizes.dim, sizes.transact_layers
        self.width = width * (self.columns + (self.pooling != "none"))
        self.transformer = (
            AppendedTransformer(width, 1, layers) if self.appends else ConcatenatedTransformer(width, layers)
        )

    def forward(self, scene: Scene) -> torch.Tensor:
        dim, present = scene.candidates.shape[-1], scene.unmasked
        actions = torch.cat([scene.recent_items, scene.recent_manners], -1)
        candidates = pad(scene.candidates, (0, dim)) if self.appends else scene.candidates

        def encode(run: slice) -> torch.Tensor:
            gaze = scene.gaze and scene.gaze[:, run]
            return self._compress(*self.transformer(actions, candidates[:, run], present, gaze))

        return in_runs(encode, candidates.shape[1], actions.numel() * 3 // 2, actions.device)

    def _compress(self, tokens: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        if self.pooling == "max" and tokens.is_cpu:
            return columns_and_max(tokens, present, self.columns, _SCALE)
        present = present[:, None, :, None]
        parts = [(tokens[:, :, : self.columns] * present[:, :, : self.columns]).flatten(2)]
        if self.pooling == "max":
            parts.append((tokens + ~present * -1e9).amax(2) * present.any(2))
        elif self.pooling == "mean":
            parts.append((tokens * present).sum(2) / present.sum(2).clamp(min=1))
        return torch.cat(parts, -1) * _SCALE
