"""Measures latency and the searches' overlap on a sample of a batch, without changing any model."""

from collections.abc import Sequence

import numpy as np

from freshrank.compare.contenders import Contender
from freshrank.learner.encoding import Encoder
from freshrank.learner.model import Model
from freshrank.learner.rank_training import Batch

PROBED_BATCHES = 300
_SEARCHES_IN_A_BATCH, _TIMED_ONE_IN = 8, 5


class Probes:
    def __init__(self, model: Model, contenders: Sequence[Contender]) -> None:
        self._model, self._contenders, self._encoder = model, contenders, Encoder(model)
        self._random, self._calls = np.random.default_rng(model.settings.seed), 0

    def measure(self, batch: Batch) -> None:
        settings, requests = self._model.settings, batch.encoded.requests
        searched = np.flatnonzero(requests.lengths > settings.short_history + settings.top_k)
        if len(searched) and settings.long_history > settings.top_k:
            some = self._random.permutation(searched)[:_SEARCHES_IN_A_BATCH]
            times = np.array([batch.queries[i].time for i in some])
            sample = requests.take(some), batch.candidates.items[some, :1], times
            for contender in self._contenders:
                contender.measure_overlap(*sample)
        if self._calls % _TIMED_ONE_IN == 0:
            encoded = self._encoder.requests([batch.queries[int(self._random.integers(len(batch.queries)))]])
            rows = self._random.integers(1, self._model.items.size, (1, settings.candidates))
            candidates, _ = self._encoder.candidates(encoded, rows)
            for contender in self._contenders:
                contender.measure_latency(encoded.requests, candidates)
        self._calls += 1
