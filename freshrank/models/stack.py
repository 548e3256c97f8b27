"""An example as a stack of fields of one width, for the networks that cross fields with each other."""

import torch
from torch import nn

from freshrank.models.affine import product
from freshrank.models.interaction import ID_FIELDS, NUMBERS
from freshrank.models.network import Linear
from freshrank.models.sizes import Sizes


class Stack(nn.Module):
    """Each number scales a vector of its own, and `numbers_per_field` of those are summed into a field."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.each, self.groups = sizes.numbers_per_field, -(-NUMBERS // sizes.numbers_per_field)
        self.count = len(ID_FIELDS) + self.groups
        self.vectors = Linear(self.each, self.groups * sizes.dim, 0.2, bias=False)

    def forward(self, ids: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        """[..., ID_FIELDS, dim] and [..., NUMBERS] → [..., count, dim]"""
        padded = nn.functional.pad(numbers, (0, self.groups * self.each - NUMBERS))
        vectors = self.vectors.weight.unflatten(0, (self.groups, -1))
        by_group = product(padded.view(-1, self.groups, self.each).transpose(0, 1), vectors.mT)
        embedded = by_group.transpose(0, 1).unflatten(0, numbers.shape[:-1])
        return torch.cat([ids, embedded], -2)
