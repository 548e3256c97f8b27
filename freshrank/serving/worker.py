"""A worker: some users' histories, the served model, and the answers that come from the two."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from freshrank.config import Settings
from freshrank.events import Event, Unavailable
from freshrank.learner.intake import Arrival
from freshrank.learner.model import Model
from freshrank.learner.snapshots import Delta, Snapshot
from freshrank.serving.answers import Answer, Question
from freshrank.serving.recommender import Recommender
from freshrank.state.store import Store
from freshrank.state.users import Outcome, Users


class Worker:
    """Safe to use from several threads. A transport feeds it records and deltas."""

    def __init__(
        self, folder: Path, settings: Settings, partition_of: Callable[[str], int] = lambda user: 0
    ) -> None:
        torch.set_num_threads(settings.threads)
        self.settings, self.store = settings, Store(folder / "worker")
        self.counts: Counter[str] = Counter()
        self._users = Users(self.store, settings.dedupe_window, keep_events=True, partition_of=partition_of)
        self._recommender: Recommender | None = None
        self._lock = threading.RLock()
        self._updated_at = time.monotonic()

    @property
    def model_version(self) -> int | None:
        return self._recommender.model.version if self._recommender else None

    @property
    def recommender(self) -> Recommender:
        if self._recommender is None:
            raise Unavailable("no model has been loaded yet: is the learner running?")
        return self._recommender

    def apply(self, arrivals: Sequence[Arrival]) -> list[Outcome]:
        """Add records to their users' state. They count in the next answer, and last after `commit`."""
        with self._lock:
            outcomes = [self._users.apply(record, arrival) for record, arrival in arrivals]
            stored = outcomes.count(Outcome.STORED)
            self.counts.update(stored=stored, repeated=len(outcomes) - stored)
            return outcomes

    def commit(self, writes: dict[bytes, bytes | None], sync: bool) -> None:
        """Write the state, atomically with the transport's `writes`: its position, or its journal."""
        with self._lock:
            self._users.save()
            for key, value in writes.items():
                if value is None:
                    self.store.delete(key)
                else:
                    self.store.put(key, value)
            self.store.commit(sync)

    def drop(self, partition: int) -> None:
        with self._lock:
            self._users.drop(partition)

    def load(self, snapshot: Snapshot) -> None:
        model = Model(self.settings.model_copy(update=snapshot.shape))
        model.load(
            {path: a for path, a in snapshot.arrays.items() if "/train_" not in path}, snapshot.version
        )
        recommender = Recommender(model)
        with self._lock:
            self._recommender, self._updated_at = recommender, time.monotonic()

    def follow(self, delta: Delta) -> bool:
        """Serve the delta's version, unless it is old. False if it needs another base: load a snapshot."""
        with self._lock:
            version = self.model_version
            if delta.base == version:
                self.recommender.apply(delta)
                self._updated_at = time.monotonic()
            return version is not None and (delta.base == version or delta.version <= version)

    def answer(self, question: Question) -> Answer:
        with self._lock:
            return self.recommender.answer(question, self._users.get(question.user))

    def history(self, user: str) -> list[Event]:
        with self._lock:
            return self._users.events(user)

    def status(self) -> dict[str, Any]:
        age = time.monotonic() - self._updated_at
        return {"model_version": self.model_version, "model_age": age, **self.counts}

    def close(self) -> None:
        with self._lock:
            self.store.close()
