"""The baselines without attention. They know a history only through the numeric features."""

import torch
from torch import nn

from freshrank.models.embedding import Embedding
from freshrank.models.interaction import ID_FIELDS, NUMBERS, Fields, Interaction, Mixed, Tower
from freshrank.models.network import Linear
from freshrank.models.sizes import Sizes
from freshrank.models.stack import Stack


class Wide(nn.Module):
    """A weight for each number and id. The ranker holds engagement's for items and tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers = Linear(NUMBERS, 2, 0.0)
        self.users = Embedding("users", 1, 0.1, calm=1.0)
        self.picked_items = Embedding("items", 1, 0.2, calm=1.0)
        self.picked_tokens = Embedding("tokens", 1, 0.1, calm=1.0)

    def forward(self, fields: Fields) -> torch.Tensor:
        """[requests, candidates, 2]"""
        pick = self.picked_items(fields.sent.items) + self.picked_tokens.bag(fields.sent.tokens)
        engaged = self.users(fields.sent.users)[:, None].expand_as(pick)
        return self.numbers(fields.numbers()) + torch.cat([engaged, pick], -1)


class Lr(Interaction):
    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.wide, self.hidden = Wide(), sizes.hidden // 2

    def forward(self, fields: Fields) -> Mixed:
        logits = self.wide(fields)
        return Mixed(logits.new_zeros(*logits.shape[:2], self.hidden), logits)


class WideDeep(Interaction):
    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.wide, self.deep = Wide(), Tower(sizes, len(ID_FIELDS) * sizes.dim + NUMBERS, shortcut=False)

    def forward(self, fields: Fields) -> Mixed:
        hidden, logits = self.deep(torch.cat([fields.ids().flatten(2), fields.numbers()], -1))
        return Mixed(hidden, logits + self.wide(fields))


class DeepFm(Interaction):
    """A factorization machine and dense layers over the same fields."""

    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.wide, self.stack = Wide(), Stack(sizes)
        self.deep = Tower(sizes, self.stack.count * sizes.dim, shortcut=False)
        self.trust = nn.Parameter(torch.ones(2))  # of each head in the pairs, which both share

    def forward(self, fields: Fields) -> Mixed:
        stack = self.stack(fields.ids(), fields.numbers())  # [requests, candidates, fields, dim]
        hidden, logits = self.deep(stack.flatten(2))
        return Mixed(hidden, logits + self.wide(fields) + self.trust * sum_of_pairs(stack)[..., None])


class Pnn(Interaction):
    """The fields ‖ the inner product of each pair, into dense layers."""

    pairs: torch.Tensor

    def __init__(self, sizes: Sizes, encoded: int) -> None:
        super().__init__()
        self.stack = Stack(sizes)
        rows, columns = torch.triu_indices(self.stack.count, self.stack.count, 1)
        self.register_buffer("pairs", rows * self.stack.count + columns)
        self.deep = Tower(sizes, self.stack.count * sizes.dim + len(self.pairs))

    def forward(self, fields: Fields) -> Mixed:
        stack = self.stack(fields.ids(), fields.numbers())
        products = (stack @ stack.mT).flatten(2).index_select(2, self.pairs)
        return self.deep(torch.cat([stack.flatten(2), products], -1))


def sum_of_pairs(stack: torch.Tensor) -> torch.Tensor:
    """Σ over i < j of vᵢ·vⱼ, in linear time: [..., fields, dim] → [...]"""
    return 0.5 * (stack.sum(-2).square() - stack.square().sum(-2)).sum(-1)
