"""Interaction networks: each turns a candidate's fields into a hidden vector and two logits."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import nn

from freshrank.models.inputs import Candidates, Requests
from freshrank.models.network import Linear
from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.sizes import Sizes

NUMBERS = CANDIDATE_NUMBERS + REQUEST_NUMBERS
_CROSS_RANK = 16


@dataclass(frozen=True)
class Fields:
    """What an interaction network may read."""

    requests: Requests
    candidates: Candidates
    item: torch.Tensor  # [requests, candidates, dim]
    attributes: torch.Tensor  # [requests, candidates, dim]: the item's tokens
    user: torch.Tensor  # [requests, 1, dim]
    context: torch.Tensor  # [requests, 1, dim]: the context's and the profile's tokens
    encoded: list[torch.Tensor]  # [requests, candidates, width] from each history encoder

    def flat(self) -> torch.Tensor:
        """[requests, candidates, flat_width]"""
        request_numbers = torch.from_numpy(self.candidates.request_numbers)[:, None]
        about_request = torch.cat([self.context, self.user, request_numbers], -1)
        parts = [
            self.item,
            self.item * self.user,
            self.attributes,
            torch.from_numpy(self.candidates.numbers),
            about_request.expand(-1, self.item.shape[1], -1),
        ]
        return torch.cat(parts + self.encoded, -1)


def flat_width(sizes: Sizes, encoded: int) -> int:
    return 5 * sizes.dim + NUMBERS + encoded


class Mixed(NamedTuple):
    hidden: torch.Tensor  # [requests, candidates, hidden / 2], which the actions' heads read
    logits: torch.Tensor  # [requests, candidates, 2]: of engagement, and of being picked


class Interaction(nn.Module):
    """Made from the sizes and the encoders' total width. It takes `Fields` and gives `Mixed`."""


class Tower(nn.Module):
    """Two dense layers and the heads, with a linear path around them."""

    def __init__(self, sizes: Sizes, width: int) -> None:
        super().__init__()
        self.first, self.second = Linear(width, sizes.hidden), Linear(sizes.hidden, sizes.hidden // 2)
        self.heads, self.shortcut = Linear(sizes.hidden // 2, 2, 0.1), Linear(width, 2, 0.0, bias=False)

    def forward(self, x: torch.Tensor) -> Mixed:
        hidden = self.second(self.first(x).relu()).relu()
        return Mixed(hidden, self.heads(hidden) + 0.3 * self.shortcut(x))


class Mlp(Interaction):
    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.tower = Tower(sizes, flat_width(sizes, encoded))

    def forward(self, fields: Fields) -> Mixed:
        return self.tower(fields.flat())


class Dcn(Interaction):
    """A low-rank DCN-v2 layer, x ⊙ (U·V·x + b) + x, before the dense layers."""

    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        width = flat_width(sizes, encoded)
        self.down, self.up = Linear(width, _CROSS_RANK, bias=False), Linear(_CROSS_RANK, width, 0.1)
        self.tower = Tower(sizes, width)

    def forward(self, fields: Fields) -> Mixed:
        x = fields.flat()
        return self.tower(torch.addcmul(x, x, self.up(self.down(x))))
