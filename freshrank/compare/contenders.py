"""An arm at work: its ranker, and the part of it that goes stale."""

import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch

from freshrank.compare.arms import BASELINE, Arm
from freshrank.compare.intervals import Schedule
from freshrank.compare.measurements import Costs
from freshrank.compare.tape import Tape
from freshrank.learner.encoding import Encoder
from freshrank.learner.model import Model
from freshrank.learner.rank_training import Batch, record_scores, train_ranker
from freshrank.learner.trainer import keep_or_restore_features
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.searches import IndexedSearch, search_of


class Contender:
    """All is fresh. The model's own ranker is the baseline's; any other starts as an engine's would."""

    def __init__(self, arm: Arm, model: Model) -> None:
        self.arm, self.tape, self.costs = arm, Tape(), Costs()
        self._model, self._schedule, self.ranker = model, Schedule(arm.interval), model.ranker
        if arm.name != BASELINE:
            self.ranker = Model(model.settings.model_copy(update={"ranker": arm.ranker})).ranker
            model.attach(arm.name, self.ranker)
        self._search = search_of(self.ranker)

    def step(self, batch: Batch, random: np.random.Generator) -> None:
        """Score the batch, and then learn from it. `random` is left as it was, for the next arm."""
        with self.tape.borrow(batch.lessons):
            self._learn(batch, deepcopy(random))

    def follow(self, batch: Batch, now: float) -> None:
        """Called when every arm has learned the batch."""

    @torch.inference_mode()
    def score(self, requests: Requests, candidates: Candidates) -> np.ndarray:
        return self.ranker(requests, candidates).engaged.numpy()

    def measure_latency(self, requests: Requests, candidates: Candidates) -> None:
        # The best of a few, since the other arms have pushed this one out of the CPU's caches.
        times = timeit.repeat(
            lambda: self.score(requests, candidates), timer=time.process_time, repeat=3, number=1
        )
        self.costs.latencies.append(min(times))

    def measure_overlap(self, requests: Requests, items: np.ndarray, times: np.ndarray) -> None:
        """Each request has one item, and a long history that exceeds k."""
        if self._search is None or self.arm.stale in ("weights", "history"):
            return
        chosen, exact = (
            find(self.ranker.items, requests, items)[:, 0]
            for find in (self._search.places, self._search.exact)
        )
        overlaps = (exact[:, :, None] == chosen[:, None]).any(2).mean(1)
        ages = np.maximum(0, times - self._schedule.last) if self.arm.stale else np.zeros(len(times))
        self.costs.overlaps += zip(ages.tolist(), overlaps.tolist(), strict=True)

    def _learn(self, batch: Batch, random: np.random.Generator) -> None:
        with self._timed():
            train_ranker(self._model, self.ranker, self.tape, batch, random)
        self.costs.trained += len(batch.lessons)

    def _is_due(self, now: float) -> bool:
        due = self._schedule.due(now)
        self.costs.refreshes += due
        return due

    @contextmanager
    def _timed(self) -> Iterator[None]:
        start = time.process_time()
        yield
        self.costs.train_seconds += time.process_time() - start


class StaleIndex(Contender):
    """Trains on every batch, but searches an index that is built at intervals."""

    def __init__(self, arm: Arm, model: Model) -> None:
        super().__init__(arm, model)
        assert isinstance(self._search, IndexedSearch)
        self._rebuild = self._search.rebuild
        self._rebuild(self.ranker.items, -np.inf, {})
        self._changed: dict[int, np.ndarray] = {}

    def follow(self, batch: Batch, now: float) -> None:
        self._changed |= {query.user: query.history for query in batch.queries}
        if self._is_due(now):
            with self._timed():
                self._rebuild(self.ranker.items, now, self._changed)
            self._changed = {}


class StaleWeights(Contender):
    """Scores with the weights that the baseline had at the last interval."""

    def follow(self, batch: Batch, now: float) -> None:
        if self._is_due(now):
            trained = self._model.ranker.sections()
            for name, section in self.ranker.sections().items():
                section.load(trained[name].dump())

    def _learn(self, batch: Batch, random: np.random.Generator) -> None:
        record_scores(self.tape, batch, self.score(batch.encoded.requests, batch.candidates))


class StaleHistory(Contender):
    """Scores and trains on histories, and features of them, as they were at the last interval."""

    def __init__(self, arm: Arm, model: Model) -> None:
        super().__init__(arm, model)
        self._encoder = Encoder(model)

    def follow(self, batch: Batch, now: float) -> None:
        self._is_due(now)

    def _learn(self, batch: Batch, random: np.random.Generator) -> None:
        queries = [
            query._replace(until=query.time - query.time % self.arm.interval) for query in batch.queries
        ]
        encoded = self._encoder.requests(queries)
        candidates, _ = self._encoder.candidates(encoded, batch.candidates.items)
        keep_or_restore_features(batch.lessons, candidates)
        super()._learn(batch._replace(queries=queries, encoded=encoded, candidates=candidates), random)


def contender(arm: Arm, model: Model) -> Contender:
    kinds = {None: Contender, "index": StaleIndex, "weights": StaleWeights, "history": StaleHistory}
    return kinds[arm.stale](arm, model)
