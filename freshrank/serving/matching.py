"""Finds a user's candidates: MIND's interests search the index, counts add theirs, and a blend orders all."""

import numpy as np
import torch

from freshrank.learner.encoding import Encoded, Encoder
from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates
from freshrank.models.mind import SHARPNESS
from freshrank.retrieval.index import FaissIndex, Index
from freshrank.retrieval.simhash import simhash
from freshrank.state.table import Arrays, distinct

# A fingerprint gives only a rough angle, so the index is asked for many more items than are kept.
_OVER_FETCH, _LEAST_FETCHED = 10, 1000
_LEAST_BY_MIND, _LEAST_BY_COUNTS = 150, 300
_BLEND_TRENDS_AFTER = 10_000  # events
_TRENDING_ONLY = np.array([0, 1, 0], np.float32)
Found = tuple[np.ndarray, np.ndarray]  # item rows, best first, and their logits


class Matcher:
    """Each method finds at least k of the `allowed` items, if there are that many."""

    def __init__(self, model: Model, encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder
        settings = model.settings
        counted = [source in settings.sources for source in ("covisits", "trending", "repeats")]
        self._sources = np.array(counted, np.float32)
        self.index: Index = FaissIndex(settings.matcher_bits, settings.threads)
        size = model.items.size
        self.index.update(np.arange(size), model.matcher.items["fingerprint"][:size])

    def follow(self, delta: Arrays) -> None:
        if "matcher.items/rows" in delta:
            self.index.update(delta["matcher.items/rows"], delta["matcher.items/fingerprint"])

    def personal(self, encoded: Encoded, interests: torch.Tensor, allowed: np.ndarray, k: int) -> Found:
        model = self._model
        nearest = _at_least(k, self._nearest(interests, allowed, max(k, _LEAST_BY_MIND)), allowed)
        if not self._sources.any():
            return ordered(nearest, SHARPNESS * model.matcher.affinity(interests, nearest[None]).numpy()[0])
        best = max(2 * k, _LEAST_BY_COUNTS)
        candidates, log_priors = self._encoder.candidates(
            encoded, nearest[None], None, best, allowed, self._sources
        )
        return self._blended(encoded, interests, candidates, log_priors)

    def trending(self, encoded: Encoded, interests: torch.Tensor, allowed: np.ndarray, k: int) -> Found:
        """For a stranger: what is engaged with lately, overall and in this context.

        Once the blend has learned how fast this catalog's items fade, it puts them in order.
        """
        given, best = _at_least(k, np.zeros(0, np.int32), allowed)[None], max(2 * k, _LEAST_BY_COUNTS)
        candidates, log_priors = self._encoder.candidates(encoded, given, None, best, allowed, _TRENDING_ONLY)
        if self._model.counters.step < _BLEND_TRENDS_AFTER or not self._sources.any():
            return ordered(candidates.items[0], log_priors[0])
        return self._blended(encoded, interests, candidates, log_priors)

    def _blended(
        self, encoded: Encoded, interests: torch.Tensor, candidates: Candidates, log_priors: np.ndarray
    ) -> Found:
        likeness = self._model.matcher.likeness(encoded.requests, interests, candidates.items)
        logits = self._model.blender.quick(candidates, likeness).numpy() + log_priors
        return ordered(candidates.items[0], logits[0])

    def _nearest(self, interests: torch.Tensor, allowed: np.ndarray, k: int) -> np.ndarray:
        mind = self._model.matcher
        # Barred items take places in the index's answer, so it is asked for as many more as their share.
        fetched = (
            max(_LEAST_FETCHED, _OVER_FETCH * k) * len(allowed) // max(1, int(np.count_nonzero(allowed)))
        )
        rows = self.index.search(simhash(interests[0].numpy(), mind.items.planes), fetched)
        rows = rows[allowed[rows]]
        if len(rows) <= k:
            return rows
        return np.sort(rows[np.argpartition(-mind.affinity(interests, rows[None]).numpy()[0], k)[:k]])


def ordered(rows: np.ndarray, logits: np.ndarray) -> Found:
    """Best first, without the padding."""
    filled = np.flatnonzero(rows)
    order = filled[np.argsort(-logits[filled], kind="stable")]
    return rows[order], logits[order]


def _at_least(k: int, rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """`rows`, filled up to k with the latest allowed items."""
    return rows if len(rows) >= k else distinct(rows, np.flatnonzero(allowed)[-k:])
