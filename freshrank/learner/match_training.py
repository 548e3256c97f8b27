"""Trains matching on what users chose: MIND by sampled softmax, and the blender on a drawn slate."""

import numpy as np
import torch
from numba import njit

from freshrank.learner.model import Model
from freshrank.models.blender import combined
from freshrank.models.inputs import Candidates, Requests
from freshrank.state.table import Values

SLATE = 32
_NEGATIVES = 768
_LEFT_OUT = -1e4


class RecentItems(Values):
    """The item rows of the latest examples: the popular half of MIND's negatives is drawn from them."""

    def __init__(self) -> None:
        super().__init__(rows=np.zeros(8192, np.int32))

    def add(self, rows: np.ndarray) -> None:
        self["rows"][:] = np.concatenate([self["rows"], rows])[-len(self["rows"]) :]

    def draw(
        self, targets: np.ndarray, catalog_size: int, random: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """Negatives, then the log of the chance of drawing each target and each negative."""
        recent = np.sort(self["rows"])
        recent = recent[slice(*recent.searchsorted(np.array([1, catalog_size], np.int32)))]
        popular = recent[random.integers(len(recent), size=_NEGATIVES // 2)] if len(recent) else recent
        negatives = np.concatenate(
            [popular, random.integers(1, catalog_size, _NEGATIVES // 2)], dtype=np.int32
        )
        negatives.sort()
        return (
            negatives,
            _log_chances(recent, targets, catalog_size),
            _log_chances(recent, negatives, catalog_size),
        )


@njit(cache=True, nogil=True)
def _log_chances(recent: np.ndarray, rows: np.ndarray, catalog_size: int) -> np.ndarray:
    """`recent` is sorted. The searches go side by side, without branches, so that their reads overlap."""
    starts, ends, span = np.zeros(len(rows), np.uint32), np.zeros(len(rows), np.uint32), len(recent)
    while span:
        half, span = (span + 1) // 2, span // 2
        for i in range(len(rows)):
            starts[i] += half * (recent[starts[i] + half - 1] < rows[i])
            ends[i] += half * (recent[ends[i] + half - 1] <= rows[i])
    chances = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        chances[i] = np.log((ends[i] - starts[i]) / max(1, len(recent)) + 1 / catalog_size)
    return chances


def slate_draws(picks: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[requests, SLATE]: one number from each equal part of [0, 1) for a pick, and −1 for the rest."""
    draws = (np.arange(SLATE) + random.random((len(picks), SLATE))) / SLATE
    return np.where(picks[:, None], draws, -1.0)


def train_mind(
    model: Model,
    recent: RecentItems,
    requests: Requests,
    targets: np.ndarray,
    weights: np.ndarray,
    random: np.random.Generator,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The interests, as scored before any step, and the loss."""
    negatives, of_targets, of_negatives = recent.draw(targets, model.items.size, random)
    latest = np.ascontiguousarray(requests.items[:, : model.matcher.length])
    offsets = _offsets(targets, of_targets, negatives, of_negatives, latest)
    interests, losses = model.matcher.loss(requests, targets, negatives, offsets)
    return interests.detach(), losses @ torch.from_numpy(weights)


@njit(cache=True, nogil=True)
def _offsets(
    targets: np.ndarray,
    of_targets: np.ndarray,
    negatives: np.ndarray,
    of_negatives: np.ndarray,
    latest: np.ndarray,
) -> np.ndarray:
    """An item that the user just acted on shares its vector with the query, so it cannot be pushed away."""
    offsets = np.empty((len(targets), 1 + len(negatives)), np.float32)
    drawn = np.zeros(1 << 15, np.bool_)  # by a row's low bits: it spares most rows the search
    for item in negatives:
        drawn[item & (len(drawn) - 1)] = True
    for r in range(len(targets)):
        offsets[r, 0], others = -of_targets[r], offsets[r, 1:]
        for n in range(len(negatives)):
            others[n] = -of_negatives[n]
        for i in range(-1, latest.shape[1]):
            item = targets[r] if i < 0 else latest[r, i]
            if not drawn[item & (len(drawn) - 1)]:
                continue
            place = np.searchsorted(negatives, item)
            while place < len(negatives) and negatives[place] == item:
                others[place] = _LEFT_OUT
                place += 1
    return offsets


def train_blender(
    model: Model, requests: Requests, interests: torch.Tensor, slate: Candidates, weights: np.ndarray
) -> tuple[np.ndarray, torch.Tensor]:
    """The slate's logits and the loss. The chosen item is in column 0, and the rest were drawn by the prior.

    The blender's output is added to the log prior, and the logQ correction subtracts that again.
    """
    with torch.no_grad():
        likeness = model.matcher.likeness(requests, interests, slate.items)
    logits = model.blender(slate, likeness) + torch.from_numpy(rivals_only(slate.items))
    loss = -logits.log_softmax(-1)[..., 0].sum(0) @ torch.from_numpy(weights)
    return combined(*logits.detach()).numpy(), loss


def rivals_only(items: np.ndarray) -> np.ndarray:
    """Added to logits [requests, candidates], it leaves out padding and copies of the item in column 0."""
    left_out = (items == items[:, :1]) | (items == 0)
    left_out[:, 0] = False
    return left_out * np.float32(_LEFT_OUT)
