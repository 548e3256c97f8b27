"""What a search of the long history keeps, and the Hamming search as a device runs it."""

from typing import NamedTuple

import torch

from freshrank.models.inputs import Actions
from freshrank.models.runs import in_runs
from freshrank.models.transfer import Array

_EXACT_IN_BF16 = 256  # it holds every whole number up to this


class Kept(NamedTuple):
    """Each action that some candidate chose is listed once."""

    chosen: Array  # [requests, candidates, k] in the list; −1 pads
    places: Array  # [listed] in the long history
    actions: Actions  # [listed]


class Unsearched(NamedTuple):
    """The fingerprints are the host's, sent with the batch, so a device never holds a stale one."""

    history: Array  # [requests, actions, bytes]
    lengths: Array  # [requests]
    candidates: Array  # [requests, candidates, bytes]
    actions: Actions  # [requests, actions]

    def search(self, k: int) -> Kept:
        history, lengths, candidates = map(torch.as_tensor, self[:3])
        places, width = nearest_places(history, lengths, candidates, k), history.shape[1]
        present, first = places >= 0, width * torch.arange(len(places), device=places.device)[:, None, None]
        listed, numbers = (first + places)[present].unique(return_inverse=True)
        actions = Actions(*(torch.as_tensor(part).flatten()[listed] for part in self.actions))
        return Kept(places.masked_scatter(present, numbers), listed % width, actions)


def nearest_places(
    history: torch.Tensor, lengths: torch.Tensor, candidates: torch.Tensor, k: int
) -> torch.Tensor:
    """`hamming_top_k` in tensor operations, with no more than `actions` places for each candidate.

    With bits as ±1, the product of two fingerprints is their number of bits less twice their distance.
    """
    width, device, lengths = history.shape[1], history.device, lengths[:, None, None]
    keys, queries = _signs(history).mT, _signs(candidates)
    places = torch.arange(width, dtype=torch.int32, device=device)
    # No two places rank alike, so a tie goes to the earlier one whichever way `topk` breaks ties.
    handicaps = places + (places >= lengths).int() * 2**30

    def search(run: slice) -> torch.Tensor:
        ranks = (queries[:, run] @ keys).int() * width - handicaps
        return ranks.topk(min(k, width), sorted=False).indices.sort().values

    found = in_runs(search, candidates.shape[1], len(history) * width, device)
    return found.masked_fill(found >= lengths, -1)


def _signs(fingerprints: torch.Tensor) -> torch.Tensor:
    shifts = torch.arange(8, dtype=torch.uint8, device=fingerprints.device)
    bits = ((fingerprints[..., None] >> shifts) & 1).flatten(-2)
    return bits.to(torch.bfloat16 if bits.shape[-1] <= _EXACT_IN_BF16 else torch.float32) * 2 - 1
