"""RAT: a Transformer over the example to score and the earlier labelled examples that are most like it."""

import numpy as np
import torch
from torch import nn

from freshrank.models.interaction import Fields, Interaction, Mixed, Tower, flat_width
from freshrank.models.network import Linear
from freshrank.models.pool import UNKNOWN, Pool
from freshrank.models.runs import in_runs
from freshrank.models.sizes import Sizes
from freshrank.models.stack import Stack
from freshrank.models.transfer import Array
from freshrank.models.transformer import FeedForward, SelfAttention

_STORED = "item", "attributes", "user", "context", "numbers", "label"


class Block(nn.Module):
    """Pre-norm with residuals: attention within an example, attention across examples, an MLP."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(sizes.dim) for _ in range(3))
        self.within, self.across = (SelfAttention(sizes.dim, sizes.attention_heads) for _ in range(2))
        self.feed_forward = FeedForward(sizes.dim)

    def forward(self, x: torch.Tensor, barred: torch.Tensor, kept: slice) -> torch.Tensor:
        """`x` [..., examples, fields, dim] and `barred` [..., examples]; only the `kept` of each go on."""
        normed = self.norms[0](x)
        x = (x[..., kept, :] + self.within(normed[..., kept, :], normed)).transpose(-2, -3)
        normed = self.norms[1](x)  # [..., fields, examples, dim]
        x = x[..., kept, :] + self.across(normed[..., kept, :], normed, barred[..., None, :])
        return (x + self.feed_forward(self.norms[2](x))).transpose(-2, -3)


class Rat(Interaction):
    """The first example is the one to score, and each example's first field is its label."""

    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.pool, self.k, self.stack = Pool(sizes.pool_size), sizes.neighbours, Stack(sizes)
        self.labels = Linear(3, sizes.dim, 0.5, bias=False)
        self.blocks = nn.ModuleList(Block(sizes) for _ in range(sizes.blocks))
        self.tower = Tower(sizes, flat_width(sizes, encoded) + sizes.dim)

    def forward(self, fields: Fields) -> Mixed:
        found = self.pool.search(fields.requests, fields.candidates, fields.times, self.k)
        rows, places = np.unique(found, return_inverse=True)  # so that each is embedded once
        stored = [self.pool[name][rows] for name in _STORED]
        # A second copy to a device, for each run of candidates.
        stored, unknown, *found_here = fields.link.send(
            stored, np.full(found.shape[:2], UNKNOWN), places.reshape(found.shape), found == 0
        )
        neighbours, (chosen, missing) = self._pooled(fields, *stored), map(torch.as_tensor, found_here)
        own = self._examples(unknown, fields.ids(), fields.numbers())
        barred = nn.functional.pad(missing * -1e9, (1, 0))

        def encode(run: slice) -> torch.Tensor:
            others = neighbours.index_select(0, chosen[:, run].flatten()).unflatten(0, chosen[:, run].shape)
            x = torch.cat([own[:, run, None], others], 2)  # [requests, run, 1 + k, 1 + fields, dim]
            for block in self.blocks:
                # Only the first example's label is read, so the last block computes nothing else.
                x = block(x, barred[:, run], slice(1 if block is self.blocks[-1] else None))
            return x[:, :, 0, 0]

        label = in_runs(encode, found.shape[1], (1 + self.k) * own[:, 0].numel(), own.device)
        return self.tower(torch.cat([fields.flat(), 0.25 * label], -1))

    def _pooled(self, fields: Fields, *stored: Array) -> torch.Tensor:
        (item, attributes, user, context, numbers, label), (items, users, tokens) = stored, fields.tables
        ids = [items(item), tokens.bag(attributes), users(user), tokens.bag(context)]
        return self._examples(label, torch.stack(ids, 1), torch.as_tensor(numbers).float())

    def _examples(self, labels: Array, ids: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        """[..., 1 + fields, dim]"""
        label = self.labels(nn.functional.one_hot(torch.as_tensor(labels).long(), 3).float())
        return torch.cat([label[..., None, :], self.stack(ids, numbers)], -2)
