"""The embedded transport: a learner and a worker in one process, with a journal between them."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from freshrank.config import Settings
from freshrank.events import Deletion, FreshrankError, Item, Rejection, UserRecord
from freshrank.learner.intake import Arrival
from freshrank.learner.learner import Learner
from freshrank.serving.worker import Worker
from freshrank.state.users import Outcome
from freshrank.stream.journal import EVENTS, ITEMS, Journal


class Embedded:
    """Writers take turns; queries go straight to `worker` and do not wait for training."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._lock = threading.RLock()
        self._waiting: list[Arrival] = []  # in the journal, but short of a full batch
        self._fault: BaseException | None = None
        with ExitStack() as opened:
            self.learner = Learner(folder, settings)
            opened.callback(self.learner.close)
            if self.learner.position.keys() - {EVENTS, ITEMS}:
                raise FreshrankError(f"{folder} belongs to a Kafka learner: name another data folder")
            self.worker = Worker(folder, self.learner.settings)
            opened.callback(self.worker.close)
            self.journal = Journal(self.worker.store)
            self._publish()
            position = self.learner.position
            for items, _ in self.journal.read(ITEMS, position.get(ITEMS, 0)):
                self._learn_items(cast(list[Item], items))
            for records, arrival in self.journal.read(EVENTS, position.get(EVENTS, 0)):
                self._learn([(cast(UserRecord, record), arrival) for record in records])
            self._publish()
            self._closer = opened.pop_all()

    def append(self, records: Sequence[UserRecord], rejections: Sequence[Rejection]) -> int:
        """Store records durably and learn from each full batch; returns how many were not repeats."""
        with self._turn():
            now = time.time()
            outcomes = self.worker.apply([(record, now) for record in records])
            stored = [r for r, outcome in zip(records, outcomes, strict=True) if outcome is Outcome.STORED]
            self.worker.commit(
                self.journal.append(EVENTS, stored, now) | self.journal.reject(rejections), True
            )
            if self._learn([(record, now) for record in stored]):
                self._publish()
            return len(stored)

    def put_items(self, items: Sequence[Item], rejections: Sequence[Rejection]) -> None:
        with self._turn():
            self.worker.commit(
                self.journal.append(ITEMS, items, time.time()) | self.journal.reject(rejections), True
            )
            self._learn_items(items)
            self._publish()

    def tick(self) -> None:
        with self._turn():
            self._learn([], partial=True)
            self.learner.close_windows(time.time())
            self._publish()
            if self.learner.checkpoint_due(by_time=True):
                self._checkpoint()

    def checkpoint(self) -> None:
        with self._turn():
            self._checkpoint()

    def rollback(self, version: int | None) -> int:
        with self._lock:
            # Outside the turn, since naming a wrong version must not stop later writes.
            version = self.learner.rollback_target(version)
            with self._turn():
                self.learner.rollback(version)
                self._publish()
            return version

    def status(self) -> dict[str, Any]:
        """Taken without the writers' lock, so it answers during a long write."""
        return self.learner.status() | {"waiting": len(self._waiting), "rejected": dict(self.journal.reasons)}

    def close(self) -> None:
        with self._lock, self._closer:
            if self._fault is None and self.learner.has_unsaved:
                self._checkpoint()
            self._fault = FreshrankError("it was closed")

    def _turn(self) -> ExitStack:
        """The writers' lock. A failed write may leave memory ahead of the disk, so it is the last."""

        def note(_: object, error: BaseException | None, __: object) -> None:
            self._fault = self._fault or error

        with ExitStack() as turn:
            turn.enter_context(self._lock)
            if self._fault is not None:
                raise FreshrankError(f"open the engine again to go on: {self._fault or 'it was interrupted'}")
            turn.push(note)
            return turn.pop_all()

    def _learn_items(self, items: Sequence[Item]) -> None:
        self.learner.put_items(items)
        self._advance(ITEMS, len(items))

    def _learn(self, arrivals: list[Arrival], partial: bool = False) -> bool:
        """Whether any batch was full enough to be learned. A deletion does not wait for one."""
        self._waiting += arrivals
        partial = partial or any(isinstance(record, Deletion) for record, _ in arrivals)
        done = 0
        while len(self._waiting) - done >= (1 if partial else self.learner.batch_size):
            batch = self._waiting[done : done + self.learner.batch_size]
            self.learner.learn(batch)
            done += len(batch)
            self._advance(EVENTS, len(batch))
        del self._waiting[:done]
        return done > 0

    def _advance(self, log: str, count: int) -> None:
        self.learner.position[log] = self.learner.position.get(log, 0) + count
        if self.learner.checkpoint_due(by_time=False):
            self._checkpoint()

    def _publish(self) -> None:
        if delta := self.learner.publish():
            self.worker.follow(delta)
        if self.worker.model_version != self.learner.model.version:
            self.worker.load(self.learner.snapshots.read(self.learner.model.version))

    def _checkpoint(self) -> None:
        self._publish()
        self.learner.checkpoint()
        self._publish()
        for log, position in self.learner.position.items():
            self.worker.commit(self.journal.trim(log, position), False)
