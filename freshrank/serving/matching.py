"""Finds a user's candidates: MIND's interests search the index, counts add theirs, and a blend orders all."""

from typing import NamedTuple

import numpy as np
import torch

from freshrank.learner.blending import best_first, blended
from freshrank.learner.encoding import Encoded, Encoder
from freshrank.learner.model import Model
from freshrank.learner.placing import matching_index
from freshrank.models.mind import SHARPNESS
from freshrank.retrieval.simhash import simhash
from freshrank.serving.nearest import nearest_among
from freshrank.serving.sources import COUNTED, Sources
from freshrank.state.table import Arrays, distinct

# A fingerprint gives only a rough angle, so the index is asked for many more items than are kept.
_OVER_FETCH, _LEAST_FETCHED = 10, 1000
LEAST_BY_MIND, _LEAST_BY_COUNTS = 150, 300
_FEW_ALLOWED = 1 / 8  # of the catalog
_BLEND_TRENDS_AFTER = 10_000  # events
_TRENDING_ONLY = np.array([0, 1, 0], np.float32)
NO_ROWS = np.zeros(0, np.int32)


class Found(NamedTuple):
    rows: np.ndarray  # of items, best first
    logits: np.ndarray
    near: np.ndarray = NO_ROWS  # those that the search by vector found


class Matcher:
    """Each method finds at least k of the `allowed` items, if there are that many.

    `narrowed` says that rules may have barred the whole neighbourhood of an interest.
    """

    def __init__(self, model: Model, encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder
        settings = model.settings
        self._counted = np.array([source in settings.sources for source in COUNTED], np.float32)
        self.sources = Sources(model, encoder)
        self.index = matching_index(settings)
        size = model.items.size
        self.index.update(np.arange(size), model.matcher.items["fingerprint"][:size])

    def follow(self, delta: Arrays) -> None:
        if "matcher.items/rows" in delta:
            self.index.update(delta["matcher.items/rows"], delta["matcher.items/fingerprint"])

    def personal(
        self, encoded: Encoded, interests: torch.Tensor, allowed: np.ndarray, k: int, narrowed: bool = False
    ) -> Found:
        near = self.nearest(interests, allowed, max(k, LEAST_BY_MIND), narrowed)
        given = _at_least(k, near, allowed)
        if not self._counted.any():
            return ordered(given, SHARPNESS * self._cosines(interests, given), near)
        best = max(2 * k, _LEAST_BY_COUNTS)
        candidates, log_priors = self._encoder.candidates(
            encoded, given[None], None, best, allowed, self._counted
        )
        logits = blended(self._model, encoded.requests, interests, candidates, log_priors)
        return ordered(candidates.items[0], logits, near)

    def trending(self, encoded: Encoded, interests: torch.Tensor, allowed: np.ndarray, k: int) -> Found:
        """For a stranger: what is engaged with lately, overall and in this context.

        Once the blend has learned how fast this catalog's items fade, it puts them in order.
        """
        given, best = _at_least(k, NO_ROWS, allowed)[None], max(2 * k, _LEAST_BY_COUNTS)
        candidates, log_priors = self._encoder.candidates(encoded, given, None, best, allowed, _TRENDING_ONLY)
        if self._model.counters.step < _BLEND_TRENDS_AFTER or not self._counted.any():
            return ordered(candidates.items[0], log_priors[0])
        logits = blended(self._model, encoded.requests, interests, candidates, log_priors)
        return ordered(candidates.items[0], logits)

    def similar(
        self, encoded: Encoded, vector: torch.Tensor, allowed: np.ndarray, k: int, narrowed: bool = False
    ) -> Found:
        """For a history of one item: those near its vector, and those that co-visitation puts after it.

        The learned blend is left out: it predicts the next engagement, and so favours what is popular.
        """
        near = self.nearest(vector, allowed, max(k, LEAST_BY_MIND), narrowed)
        mentioned, weights = self.sources.weights(encoded)
        follows = weights[:, 0] * self._counted[0] * allowed[mentioned]
        followers, follows = mentioned[follows > 0], follows[follows > 0]
        rows = distinct(_at_least(k, near, allowed), followers)
        logits = SHARPNESS * self._cosines(vector, rows)
        logits[np.searchsorted(rows, followers)] += np.log1p(follows * len(allowed))
        return ordered(rows, logits, near)

    def nearest(self, vectors: torch.Tensor, allowed: np.ndarray, k: int, narrowed: bool) -> np.ndarray:
        """Up to k allowed rows with the highest cosines to any of `vectors` [1, vectors, dim]."""
        items, count = self._model.matcher.items, int(np.count_nonzero(allowed))
        queries, fetched = simhash(vectors[0].numpy(), items.planes), max(_LEAST_FETCHED, _OVER_FETCH * k)
        rows, few = NO_ROWS, count < _FEW_ALLOWED * len(allowed)
        if not few:
            # Barred items take places in the index's answer, so it is asked for as many more as their share.
            rows = self.index.search(queries, fetched * len(allowed) // count)
            rows = rows[allowed[rows]]
        if few or (narrowed and len(rows) < min(k, count)):
            among = np.flatnonzero(allowed).astype(np.int32)
            rows = nearest_among(items["fingerprint"], among, queries, fetched * len(queries))
        if len(rows) <= k:
            return rows
        return np.sort(rows[np.argpartition(-self._cosines(vectors, rows), k)[:k]])

    def _cosines(self, vectors: torch.Tensor, rows: np.ndarray) -> np.ndarray:
        return self._model.matcher.affinity(vectors, rows[None]).numpy()[0]


def ordered(rows: np.ndarray, logits: np.ndarray, near: np.ndarray = NO_ROWS) -> Found:
    order = best_first(rows, logits)
    return Found(rows[order], logits[order], near)


def _at_least(k: int, rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """`rows`, filled up to k with the latest allowed items."""
    if len(rows) >= k:
        return rows
    start = max(0, len(allowed) - 4 * k)
    if np.count_nonzero(allowed[start:]) < k:  # seldom, so the whole mask is seldom listed
        start = 0
    return distinct(rows, start + np.flatnonzero(allowed[start:])[-k:])
