"""Interaction networks: each turns a candidate's fields into a hidden vector and two logits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad

from freshrank.models.affine import affine
from freshrank.models.embedding import Embedding
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.link import Link
from freshrank.models.loops.compiled import compiles
from freshrank.models.loops.tower import SHORTCUT_GAIN, two_layers
from freshrank.models.network import Linear
from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.sizes import Sizes
from freshrank.models.transfer import Array

NUMBERS = CANDIDATE_NUMBERS + REQUEST_NUMBERS
ID_FIELDS = ("item", "attributes", "user", "context")
_CROSS_RANK = 16
_FEW_CANDIDATES = 8  # for so few, multiplying the shared part once saves nothing
_WIDE_PART = 512  # numbers, beyond which a product of its own costs less than a copy beside the rest
Activation = Callable[[int], nn.Module]  # made from a layer's width


class Sent(NamedTuple):
    """The parts of `Candidates` and `Requests` that the device reads, and every action's row."""

    items: Array
    tokens: Array
    numbers: Array
    request_numbers: Array
    users: Array
    request_tokens: Array
    action_rows: Array


@dataclass(frozen=True)
class Fields:
    """What an interaction network may read."""

    requests: Requests  # these two stay on the host
    candidates: Candidates
    sent: Sent
    item: torch.Tensor  # [requests, candidates, dim]
    attributes: torch.Tensor  # [requests, candidates, dim]: the item's tokens
    user: torch.Tensor  # [requests, 1, dim]
    context: torch.Tensor  # [requests, 1, dim]: the context's and the profile's tokens
    encoded: list[torch.Tensor]  # [requests, candidates, width] from each history encoder
    times: np.ndarray  # [requests]: no label may be read that was not known before this
    tables: tuple[Embedding, Embedding, Embedding]  # of items, users and tokens
    link: Link
    with_actions: bool = True  # if not, `Mixed.hidden` may have no width

    def columns(self, run: slice) -> "Fields":
        """The same for a run of the candidates."""
        if run == slice(None):
            return self
        sent, encoded = self.sent, [part[:, run] for part in self.encoded]
        return replace(
            self,
            candidates=replace(self.candidates, **_columns(self.candidates, run)),
            sent=sent._replace(**_columns(sent, run)),
            item=self.item[:, run],
            attributes=self.attributes[:, run],
            encoded=encoded,
        )

    def ids(self) -> torch.Tensor:
        """[requests, candidates, ID_FIELDS, dim]"""
        return torch.stack([getattr(self, name).expand_as(self.item) for name in ID_FIELDS], 2)

    def numbers(self) -> torch.Tensor:
        """[requests, candidates, NUMBERS]"""
        own, shared = map(torch.as_tensor, (self.sent.numbers, self.sent.request_numbers))
        return torch.cat([own, shared[:, None].expand(-1, own.shape[1], -1)], -1)

    def own(self) -> list[torch.Tensor]:
        """[requests, candidates, width] each: the parts of `flat` that differ between candidates."""
        return [
            self.item,
            self.item * self.user,
            self.attributes,
            torch.as_tensor(self.sent.numbers),
            *self.encoded,
        ]

    def shared(self) -> torch.Tensor:
        """[requests, 1, width]: the rest of `flat`."""
        return torch.cat([self.context, self.user, torch.as_tensor(self.sent.request_numbers)[:, None]], -1)

    def flat(self) -> torch.Tensor:
        """[requests, candidates, flat_width]"""
        return torch.cat([*self.own(), self.shared().expand(-1, self.item.shape[1], -1)], -1)


def _columns(arrays: Candidates | Sent, run: slice) -> dict[str, Any]:
    return {"items": arrays.items[:, run], "tokens": arrays.tokens[:, run], "numbers": arrays.numbers[:, run]}


def flat_width(sizes: Sizes, encoded: int) -> int:
    return 5 * sizes.dim + NUMBERS + encoded


class Mixed(NamedTuple):
    hidden: torch.Tensor  # [requests, candidates, hidden / 2], which the actions' heads read
    logits: torch.Tensor  # [requests, candidates, 2]: of engagement, and of being picked


class Interaction(nn.Module):
    """Made from the sizes and the encoders' total width. It takes `Fields` and gives `Mixed`."""


def _relu(width: int) -> nn.Module:
    return nn.ReLU()


class Tower(nn.Module):
    """Dense layers and the heads. The `shortcut` is a linear path around them."""

    def __init__(
        self, sizes: Sizes, width: int, layers: int = 2, activation: Activation = _relu, shortcut: bool = True
    ) -> None:
        super().__init__()
        widths = [*[sizes.hidden] * (layers - 1), sizes.hidden // 2]
        self.first, self.rest = Linear(width, widths[0]), nn.Sequential(activation(widths[0]))
        for inputs, outputs in pairwise(widths):
            self.rest.extend([Linear(inputs, outputs), activation(outputs)])
        self.heads = Linear(sizes.hidden // 2, 2, 0.1)
        self.shortcut = Linear(width, 2, 0.0, bias=False) if shortcut else None
        self._is_plain = layers == 2 and activation is _relu

    def forward(
        self, x: torch.Tensor, shared: torch.Tensor | None = None, wide: torch.Tensor | None = None
    ) -> Mixed:
        """The input is x ‖ `wide` ‖ `shared`. That is [requests, 1, width], and is multiplied once."""
        if self._is_plain and self.shortcut and shared is None and wide is None and compiles(x):
            layers = self.first, self.rest[1], self.heads
            weights = (part for layer in layers for part in (layer.weight, layer.bias))
            return Mixed(*two_layers(x, *weights, self.shortcut.weight))
        weight: torch.Tensor = self.first.weight
        bias: torch.Tensor = self.first.bias
        width = self.first.out_features
        if self.shortcut:  # in the same product, as a second would read all the input again
            weight, bias = torch.cat([weight, SHORTCUT_GAIN * self.shortcut.weight]), pad(bias, (0, 2))
        if shared is None:
            first = affine(x, weight, bias)
        else:
            first = affine(x, weight[:, : x.shape[-1]]) + affine(shared, weight[:, -shared.shape[-1] :], bias)
        if wide is not None:
            first = first + affine(wide, weight[:, x.shape[-1] :][:, : wide.shape[-1]])
        first, around = first.split_with_sizes([width, 2 if self.shortcut else 0], -1)
        hidden = self.rest(first)
        logits = self.heads(hidden)
        return Mixed(hidden, logits + around if self.shortcut else logits)


class Mlp(Interaction):
    def __init__(self, sizes: Sizes, encoded: int, layers: int = 2, activation: Activation = _relu) -> None:
        super().__init__()
        self.tower = Tower(sizes, flat_width(sizes, encoded), layers, activation)

    def forward(self, fields: Fields) -> Mixed:
        if fields.item.shape[1] <= _FEW_CANDIDATES:
            return self.tower(fields.flat())
        parts = fields.own()
        wide = parts.pop() if parts[-1].shape[-1] > _WIDE_PART else None
        return self.tower(torch.cat(parts, -1), fields.shared(), wide)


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
