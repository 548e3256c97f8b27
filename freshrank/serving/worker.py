"""A worker: some users' histories, the served model, and the answers that come from the two."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import starmap
from pathlib import Path
from typing import Any

import torch

from freshrank.config import Settings
from freshrank.events import Event, Record, Unavailable
from freshrank.learner.allocator import return_freed_memory
from freshrank.learner.intake import Arrival
from freshrank.learner.model import Model
from freshrank.learner.placing import device_of, place
from freshrank.learner.snapshots import Delta, Snapshot
from freshrank.serving.answers import Answer, Question
from freshrank.serving.fair_lock import FairLock
from freshrank.serving.recommender import Recommender
from freshrank.state.names import Names
from freshrank.state.store import Store
from freshrank.state.users import Outcome, Users

_BATCHED = 32
_GIVEN_SECONDS = 0.02
_APPLIED_IN_A_TURN = 256  # records, and then a query may have the lock


class Worker:
    """Safe to use from several threads. A transport feeds it records and deltas.

    `prepare` is given the settings of each kind of model before it is first served, to compile its kernels.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        partition_of: Callable[[str], int] = lambda user: 0,
        prepare: Callable[[dict[str, Any]], None] = lambda settings: None,
    ) -> None:
        device_of(settings)
        torch.set_num_threads(settings.threads)
        self.settings, self.store = settings, Store(folder / "worker")
        self._applied = self._stored = 0  # records since the start, and as of the last commit
        self._users = Users(self.store, settings.dedupe_window, keep_events=True, partition_of=partition_of)
        self._names, self._prepare = Names(self.store), prepare
        self._recommender: Recommender | None = None
        self._lock = FairLock()
        self._waiting: deque[tuple[Question, Future[Answer]]] = deque()
        self._updated_at = time.monotonic()

    @property
    def model_version(self) -> int | None:
        return self._recommender.model.version if self._recommender else None

    @property
    def recommender(self) -> Recommender:
        if self._recommender is None:
            raise Unavailable("no model has been loaded yet: is the learner running?")
        return self._recommender

    def screen(self, records: Sequence[Record]) -> dict[int, str]:
        """For `parse_each`: the records that would pass a limit on distinct names."""
        with self._lock:
            return self._names.screen(records, time.time())

    def apply(self, arrivals: Sequence[Arrival]) -> list[Outcome]:
        """Add records to their users' state. They count in the next answer, and last after `commit`."""
        outcomes: list[Outcome] = []
        for start in range(0, len(arrivals), _APPLIED_IN_A_TURN):
            with self._lock:
                outcomes += starmap(self._users.apply, arrivals[start : start + _APPLIED_IN_A_TURN])
        self._applied += outcomes.count(Outcome.STORED)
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
            self.store.commit(sync=False)
            applied = self._applied
        if sync:
            self.store.sync()  # queries need not wait for the disk
        self._stored = applied

    def drop(self, partition: int) -> None:
        with self._lock:
            self._users.drop(partition)

    def load(self, snapshot: Snapshot) -> None:
        if not self._recommender or self._recommender.model.settings.layout() != snapshot.shape:
            self._prepare(snapshot.shape | {"threads": self.settings.threads, "device": self.settings.device})
        return_freed_memory()  # two models are about to be held at once
        model = Model(self.settings.with_layout(snapshot.shape))
        model.load(snapshot.arrays, snapshot.version, for_training=False)
        # MIND and the blends stay on the CPU: for one request they are a few tiny products.
        place(self.settings, *model.rankers.values())
        recommender = Recommender(model)
        with self._lock:
            self._recommender, self._updated_at = recommender, time.monotonic()

    def follow(self, delta: Delta) -> bool:
        """Serve the delta's version, unless it is old. False if it needs another base: load a snapshot.

        One thread at a time may change the model, by this or by `load`.
        """
        if delta.base == (version := self.model_version):
            self.recommender.model.reserve(delta.arrays)
            with self._lock:
                self.recommender.apply(delta)
                self._updated_at = time.monotonic()
        return version is not None and (delta.base == version or delta.version <= version)

    def answer(self, question: Question) -> Answer:
        """On a GPU, the thread that gets the lock answers for all that wait, in one batch."""
        if not self.recommender.model.ranker.batching_pays:
            with self._lock:
                return self.recommender.answer(question, self._users.get(question.user))
        self._waiting.append((question, own := Future[Answer]()))
        with self._lock:
            while not own.done():
                self._answer_waiting()
        return own.result()

    def give_way(self) -> None:
        """For other work in this process to call often, or it would take turns at the GIL with each query."""
        self._lock.wait_until_free(_GIVEN_SECONDS)

    def history(self, user: str, limit: int | None = None) -> list[Event]:
        with self._lock:
            return self._users.events(user, limit)

    def users(self, partition: int = 0, after: str = "", limit: int = 1000) -> list[str]:
        """The page of a partition's users that follows the user `after`; empty at the end."""
        with self._lock:
            return self._users.names(partition, after, limit)

    def status(self) -> dict[str, Any]:
        age = time.monotonic() - self._updated_at
        return {"model_version": self.model_version, "model_age": age, "stored": self._stored}

    def close(self) -> None:
        with self._lock:
            self.store.close()

    def _answer_waiting(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(_BATCHED, len(self._waiting)))]
        try:
            answers = self.recommender.answer_all(
                [(asked, self._users.get(asked.user)) for asked, _ in batch]
            )
        except Exception as error:
            answers = [error] * len(batch)
        for (_, future), answer in zip(batch, answers, strict=True):
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)
