"""Small networks that turn MIND's cosines and the live counts into the logit of the next engagement."""

import numpy as np
import torch
from torch import nn

from freshrank.models.inputs import Candidates
from freshrank.models.mind import LIKENESSES
from freshrank.models.network import Linear, Network
from freshrank.models.numbers import CANDIDATE_NUMBERS, QUICK_NUMBERS, REQUEST_NUMBERS


class Blend(nn.Module):
    """Reads each candidate's first `numbers`. It starts at zero, so an untrained system answers by counts."""

    def __init__(self, numbers: int, hidden: int) -> None:
        super().__init__()
        self.numbers = numbers
        self.candidate = Linear(LIKENESSES + numbers, hidden)
        self.request = Linear(REQUEST_NUMBERS, hidden, bias=False)
        self.second, self.out = Linear(hidden, 24), Linear(24, 1, 0.0, bias=False)

    def forward(self, candidates: Candidates, likeness: torch.Tensor) -> torch.Tensor:
        """[requests, candidates]"""
        numbers = torch.cat([4 * likeness, torch.from_numpy(candidates.numbers[..., : self.numbers])], -1)
        request = self.request(torch.from_numpy(candidates.request_numbers))[:, None]
        return 2 * self.out(self.second((self.candidate(numbers) + request).relu()).relu())[..., 0]


class Blender(Network):
    """Each blend learns how far a candidate's chance is from its counted prior, as a logarithm.

    `quick` orders the hundreds of candidates that matching finds. `thorough` also reads the numbers
    that cost a pass over a candidate's own followers, so it sees only those that are kept for ranking.
    """

    def __init__(self, random: np.random.Generator) -> None:
        super().__init__()
        self.quick, self.thorough = Blend(QUICK_NUMBERS, 32), Blend(CANDIDATE_NUMBERS, 80)
        self.seal(random)


def combined(quick: torch.Tensor, thorough: torch.Tensor) -> torch.Tensor:
    """The two learn apart, so their errors partly cancel."""
    return torch.lerp(quick, thorough, 0.75)
