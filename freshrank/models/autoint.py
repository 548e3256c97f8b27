"""AutoInt: stacked self-attention between an example's fields."""

import numpy as np
import torch
from torch import nn

from freshrank.models.affine import affine
from freshrank.models.interaction import Fields, Interaction, Mixed
from freshrank.models.loops.autoint import served
from freshrank.models.loops.compiled import arrays, compiles
from freshrank.models.network import Linear
from freshrank.models.sizes import Sizes
from freshrank.models.stack import Stack
from freshrank.models.transformer import SelfAttention


class Interacting(nn.Module):
    """ReLU(attention + W·x), on [..., fields, dim]."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.attention = SelfAttention(sizes.dim, sizes.attention_heads)
        self.residual = Linear(sizes.dim, sizes.dim, 2**0.5, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.attention(x, x) + self.residual(x)).relu_()

    def joined(self) -> np.ndarray:
        """[4 × dim, dim]: the maps to queries, keys, values and residuals."""
        maps = *self.attention.children(), self.residual
        query, *others = arrays(*(one.weight for one in maps))
        return np.concatenate([query * np.float32(self.attention.scale), *others])


class AutoInt(Interaction):
    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.stack, self.attention_heads = Stack(sizes), sizes.attention_heads
        self.layers = nn.Sequential(*(Interacting(sizes) for _ in range(sizes.blocks)))
        width = self.stack.count * sizes.dim
        self.heads, self.for_actions = Linear(width, 2, 0.3), Linear(width, sizes.hidden // 2)

    def forward(self, fields: Fields) -> Mixed:
        last: list[torch.Tensor] = [self.heads.weight, self.heads.bias]
        if fields.with_actions:  # in one product, as a second would read all the input again
            last = [torch.cat(pair) for pair in zip(self.for_actions.parameters(), last, strict=True)]
        if len(fields.item) == 1 and compiles(fields.item) and not torch.is_grad_enabled():
            both = torch.from_numpy(self._served(fields, *arrays(*last))[None])
        else:
            both = affine(self.layers(self.stack(fields.ids(), fields.numbers())).flatten(2), *last)
        return Mixed(both[..., :-2], both[..., -2:])

    def _served(self, fields: Fields, *last: np.ndarray) -> np.ndarray:
        own = [x[0] for x in arrays(fields.item, fields.attributes, fields.sent.numbers)]
        shared = [x.reshape(1, -1) for x in arrays(fields.user, fields.context, fields.sent.request_numbers)]
        embed = arrays(self.stack.vectors.weight)[0].reshape(self.stack.groups, -1, self.stack.each)
        maps = np.stack([layer.joined() for layer in self.layers if isinstance(layer, Interacting)])
        return served(tuple(own), tuple(shared), embed, maps, self.attention_heads, last)

    @torch.no_grad()
    def attention_maps(self, fields: Fields) -> torch.Tensor:
        """[requests, candidates, layers, heads, fields, fields]: how much each field drew on each other.

        The fields are ID_FIELDS, and then the groups of numbers.
        """
        x, maps = self.stack(fields.ids(), fields.numbers()), []
        for layer in self.layers:
            assert isinstance(layer, Interacting)
            maps.append(layer.attention.maps(x, x, None))
            x = layer(x)
        return torch.stack(maps, 2)
