"""The last step of matching: one score from MIND's cosine and the live counts."""

import numpy as np
import torch

from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.inputs import Candidates
from freshrank.models.network import Linear, Network
from freshrank.tune import T

_HIDDEN = T("b_hidden", 48)


class Blender(Network):
    """Learns how far each candidate's chance of being the next engagement is from its counted prior.

    It starts at zero, so an untrained system answers by counts alone.
    """

    def __init__(self, random: np.random.Generator) -> None:
        super().__init__()
        self.candidate = Linear(CANDIDATE_NUMBERS + 1, _HIDDEN)
        self.request = Linear(REQUEST_NUMBERS, _HIDDEN, bias=False)
        self.second, self.out = Linear(_HIDDEN, _HIDDEN // 2), Linear(_HIDDEN // 2, 1, 0.0, bias=False)
        self.seal(random)

    def forward(self, candidates: Candidates, affinity: torch.Tensor) -> torch.Tensor:
        """[requests, candidates], to add to the log of the prior."""
        numbers = torch.cat([torch.from_numpy(candidates.numbers), 4 * affinity[..., None]], -1)
        hidden = self.candidate(numbers) + self.request(torch.from_numpy(candidates.request_numbers))[:, None]
        return 2 * self.out(self.second(hidden.relu()).relu())[..., 0]
