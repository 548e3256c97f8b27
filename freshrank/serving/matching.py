"""Finds a user's candidates: MIND's interests search the index, counts add theirs, and one blend orders all."""

import numpy as np
import torch

from freshrank.learner.encoding import Encoded, Encoder
from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates
from freshrank.models.mind import SHARPNESS
from freshrank.retrieval.index import FaissIndex, Index
from freshrank.retrieval.simhash import simhash
from freshrank.state.table import Arrays
from freshrank.tune import T

# A fingerprint gives only a rough angle, so the index is asked for many more items than are kept.
_OVER_FETCH, _LEAST_FETCHED = 10, 1000
_LEAST_BY_MIND, _LEAST_BY_COUNTS = T("by_mind", 100), T("by_counts", 300)
_TRENDING_ONLY = np.array([0, 1, 0], np.float32)


class Matcher:
    def __init__(self, model: Model, encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder
        settings = model.settings
        self._sources = np.array(
            [s in settings.sources for s in ("covisits", "trending", "repeats")], np.float32
        )
        self.index: Index = FaissIndex(settings.matcher_bits, settings.threads)
        size = model.items.size
        self.index.update(np.arange(size), model.matcher.items["fingerprint"][:size])

    def follow(self, delta: Arrays) -> None:
        if "matcher.items/rows" in delta:
            self.index.update(delta["matcher.items/rows"], delta["matcher.items/fingerprint"])

    def personal(
        self, encoded: Encoded, allowed: np.ndarray, k: int, also: np.ndarray
    ) -> tuple[Candidates, np.ndarray]:
        """At least k candidates if the catalog has them, with `also` among them, and their logits.

        An unfilled place has row 0.
        """
        model = self._model
        interests = model.matcher(encoded.requests)
        counted = bool(self._sources.any())
        by_mind = max(k, _LEAST_BY_MIND) if "mind" in model.settings.sources or not counted else 0
        given = _at_least(k, np.union1d(self._nearest(interests, allowed, by_mind), also), allowed)
        best = max(2 * k, _LEAST_BY_COUNTS) * counted
        candidates, log_priors = self._encoder.candidates(
            encoded, given[None], None, best, allowed, self._sources
        )
        affinity = model.matcher.affinity(interests, candidates.items)
        if not counted:
            return candidates, SHARPNESS * affinity.numpy()[0]
        return candidates, (model.blender(candidates, affinity).numpy() + log_priors)[0]

    def trending(self, encoded: Encoded, allowed: np.ndarray, k: int) -> tuple[Candidates, np.ndarray]:
        """As `personal`, for a stranger: what is engaged with lately, overall and in this context."""
        given = _at_least(k, np.zeros(0, np.int32), allowed)
        candidates, log_priors = self._encoder.candidates(
            encoded, given[None], None, k, allowed, _TRENDING_ONLY
        )
        return candidates, log_priors[0]

    def _nearest(self, interests: torch.Tensor, allowed: np.ndarray, k: int) -> np.ndarray:
        if not k:
            return np.zeros(0, np.int32)
        mind = self._model.matcher
        queries = simhash(np.unique(interests[0].numpy(), axis=0), mind.items.planes)
        # Barred items take places in the index's answer, so it is asked for as many more as their share.
        fetched = max(_LEAST_FETCHED, _OVER_FETCH * k) * len(allowed) // max(1, np.count_nonzero(allowed))
        rows = self.index.search(queries, int(fetched))
        rows = rows[allowed[rows]]
        if len(rows) <= k:
            return rows
        return rows[np.argpartition(-mind.affinity(interests, rows[None]).numpy()[0], k)[:k]]


def _at_least(k: int, rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """`rows`, filled up to k with the latest allowed items."""
    return rows if len(rows) >= k else np.union1d(rows, np.flatnonzero(allowed)[-k:])
