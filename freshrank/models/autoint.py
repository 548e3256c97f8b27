"""AutoInt: stacked self-attention between an example's fields."""

import torch
from torch import nn

from freshrank.models.affine import affine
from freshrank.models.interaction import Fields, Interaction, Mixed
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


class AutoInt(Interaction):
    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.stack = Stack(sizes)
        self.layers = nn.Sequential(*(Interacting(sizes) for _ in range(sizes.blocks)))
        width = self.stack.count * sizes.dim
        self.heads, self.for_actions = Linear(width, 2, 0.3), Linear(width, sizes.hidden // 2)

    def forward(self, fields: Fields) -> Mixed:
        x = self.layers(self.stack(fields.ids(), fields.numbers())).flatten(2)
        layers = self.for_actions, self.heads  # in one product, as a second would read all the input again
        both = affine(x, torch.cat([one.weight for one in layers]), torch.cat([one.bias for one in layers]))
        return Mixed(both[..., :-2], both[..., -2:])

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
