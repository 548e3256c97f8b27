"""Small networks that turn MIND's cosines and the live counts into the logit of the next engagement."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from freshrank.models.inputs import Candidates
from freshrank.models.link import Link
from freshrank.models.mind import LIKENESSES
from freshrank.models.network import Linear, Network
from freshrank.models.numbers import CANDIDATE_NUMBERS, QUICK_NUMBERS, REQUEST_NUMBERS
from freshrank.models.transfer import Array


class Blend(nn.Module):
    """Reads each candidate's first `numbers`. It starts at zero, so an untrained system answers by counts."""

    def __init__(self, numbers: int, hidden: int, link: Callable[[], Link]) -> None:
        super().__init__()
        self.numbers, self._link = numbers, link
        self.candidate = Linear(LIKENESSES + numbers, hidden)
        self.request = Linear(REQUEST_NUMBERS, hidden, bias=False)
        self.second, self.out = Linear(hidden, 24), Linear(24, 1, 0.0, bias=False)

    def forward(self, candidates: Candidates, likeness: torch.Tensor) -> torch.Tensor:
        """[requests, candidates]"""
        link = self._link()
        return link.fetch(self.logits(*link.send(likeness, candidates.numbers, candidates.request_numbers)))[
            0
        ]

    def logits(self, likeness: torch.Tensor, own: Array, shared: Array) -> torch.Tensor:
        """`forward` of what is on the device already."""
        numbers = torch.cat([4 * likeness, torch.as_tensor(own[..., : self.numbers])], -1)
        request = self.request(torch.as_tensor(shared))[:, None]
        return 2 * self.out(self.second((self.candidate(numbers) + request).relu()).relu())[..., 0]


class Blender(Network):
    """Each blend learns how far a candidate's chance is from its counted prior, as a logarithm.

    `quick` orders the hundreds of candidates that matching finds. `thorough` also reads the numbers
    that cost a pass over a candidate's own followers, so it sees only those that are kept for ranking.
    """

    def __init__(self, random: np.random.Generator) -> None:
        super().__init__()
        self.quick = Blend(QUICK_NUMBERS, 32, lambda: self.link)
        self.thorough = Blend(CANDIDATE_NUMBERS, 80, lambda: self.link)
        self.seal(random)

    def forward(self, candidates: Candidates, likeness: torch.Tensor) -> torch.Tensor:
        """[2, requests, candidates]: the quick logits and the thorough ones."""
        sent = self.link.send(likeness, candidates.numbers, candidates.request_numbers)
        return self.link.fetch(torch.stack([self.quick.logits(*sent), self.thorough.logits(*sent)]))[0]


def combined(quick: torch.Tensor, thorough: torch.Tensor) -> torch.Tensor:
    """The two learn apart, so their errors partly cancel."""
    return torch.lerp(quick, thorough, 0.75)
