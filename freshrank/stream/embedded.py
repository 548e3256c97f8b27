"""The embedded transport: a learner and a worker in one process, with a journal between them."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from freshrank.config import Settings
from freshrank.events import Deletion, FreshrankError, Item, Rejection, Unavailable, UserRecord
from freshrank.learner.learner import Learner
from freshrank.serving.worker import Worker
from freshrank.state.users import Outcome
from freshrank.stream.backlog import Backlog
from freshrank.stream.journal import EVENTS, ITEMS, Journal, Writes
from freshrank.stream.turns import FairLock, Fuse, Saving

# A server's writes still wait for these to be learned, or a new system would have nothing to answer with.
FIRST_EVENTS = 1024
_POLL_SECONDS = 0.02
_RETRY_SECONDS = 5.0
_LAST_SECONDS = 3.0  # of learning, once a server is told to stop


class Embedded:
    """Queries go straight to `worker`. A write learns what it stored, or leaves that to `follow`.

    `_writing` guards the worker's store and `_learning` the learner. Who needs both takes `_learning` first.
    """

    def __init__(self, folder: Path, settings: Settings, background: bool = False) -> None:
        """With `background`, the journal's backlog is left for `follow` from the start."""
        self._writing, self._learning, self._fuse = threading.RLock(), FairLock(), Fuse()
        self._commits, self._checkpoints = Saving("writes cannot be stored"), Saving("checkpoints fail")
        self._background = background
        with ExitStack() as opened:
            self.learner = Learner(folder, settings)
            opened.callback(self.learner.close)
            if self.learner.position.keys() - {EVENTS, ITEMS}:
                raise FreshrankError(f"{folder} belongs to a Kafka learner: name another data folder")
            self.worker = Worker(folder, self.learner.settings)
            opened.callback(self.worker.close)
            self.journal = Journal(self.worker.store)
            self._backlog = Backlog(self.journal, self.learner.position.get(EVENTS, 0))
            self._publish()
            self._learn_deletions(self._backlog.position)
            self._learn_items()
            self._learn_while(self._writes_wait)
            self._publish()
            self._closer = opened.pop_all()

    @property
    def _unlearned(self) -> int:
        return self.journal.ends[EVENTS] - self._backlog.position

    @property
    def trouble(self) -> str | None:
        return self._commits.trouble or self._checkpoints.trouble

    def append(self, records: Sequence[UserRecord], rejections: Sequence[Rejection]) -> int:
        """Store records durably; returns how many were not repeats. A deletion is complete on return."""
        if any(isinstance(record, Deletion) for record in records):
            with self._learning, self._fuse:
                with self._writing:
                    start, stored = self.journal.ends[EVENTS], self._store(records, rejections)
                if self._background:
                    self._learn_deletions(start)
                self._learn_while(lambda: not self._background, partial=True)
                self._publish()
            return stored
        with self._writing, self._fuse:
            if self._background and self._unlearned >= self.learner.settings.max_backlog:
                raise Unavailable(f"the learner is {self._unlearned:,} records behind: that is max_backlog")
            stored = self._store(records, rejections)
        if self._writes_wait():
            with self._learning, self._fuse:
                if self._learn_while(self._writes_wait):
                    self._publish()
        return stored

    def put_items(self, items: Sequence[Item], rejections: Sequence[Rejection]) -> None:
        """They go ahead of any backlog, and are served on return."""
        with self._learning, self._fuse:
            with self._writing:
                self._mend()
                self._commit(self.journal.append(ITEMS, items, time.time()) | self.journal.reject(rejections))
            self._learn_items()
            self._publish()

    def commit(self, writes: Writes) -> None:
        """Store other keys in the worker's store, durably."""
        with self._writing, self._fuse:
            self._mend()
            self._commit(writes)

    def tick(self) -> None:
        with self._learning, self._fuse:
            self._learn_while(lambda: True, partial=True)
            self._tick()

    def follow(self, stop: threading.Event) -> None:
        """Learn from the journal until `stop` is set. Items and deletions get their turn between batches."""
        self._background = True
        ticked_at = tried_at = time.monotonic()
        while not stop.is_set():
            with self._learning, self._fuse:
                now = time.monotonic()
                due = now - ticked_at >= self.learner.settings.publish_interval
                learned = self._learn_batch(partial=due)
                if self.trouble and now - tried_at >= _RETRY_SECONDS:
                    self._retry()
                    tried_at = time.monotonic()
                if due:
                    self._tick()
                    ticked_at = time.monotonic()
            if not learned:
                stop.wait(_POLL_SECONDS)
        with self._learning, self._fuse:
            deadline = time.monotonic() + _LAST_SECONDS
            self._learn_while(lambda: time.monotonic() < deadline, partial=True)

    def checkpoint(self) -> None:
        with self._learning, self._fuse:
            self._checkpoint()

    def rollback(self, version: int | None) -> int:
        with self._learning:
            # Outside the fuse, since naming a wrong version must not stop later writes.
            version = self.learner.rollback_target(version)
            with self._fuse:
                self.learner.rollback(version)
                self._publish()
            return version

    def status(self) -> dict[str, Any]:
        """Taken without a lock, so it answers during a long write."""
        # First, and from what is served: at a lag of 0, the counts and the answers are complete.
        lag = self.journal.ends[EVENTS] - self._served
        own = {"lag": lag, "waiting": lag, "disk_trouble": self.trouble is not None}
        return self.learner.status() | own | {"rejected": dict(self.journal.reasons)}

    def close(self) -> None:
        with self._learning, self._writing, self._closer:
            sound, self._fuse.cause = self._fuse.cause is None, "it was closed"
            if sound and self.learner.has_unsaved:
                self._checkpoint()

    def _store(self, records: Sequence[UserRecord], rejections: Sequence[Rejection]) -> int:
        self._mend()
        now = time.time()
        outcomes = self.worker.apply([(record, now) for record in records])
        stored = [r for r, outcome in zip(records, outcomes, strict=True) if outcome is Outcome.STORED]
        self._commit(self.journal.append(EVENTS, stored, now) | self.journal.reject(rejections))
        return len(stored)

    def _commit(self, writes: Writes) -> None:
        with self._writing, self._commits.attempt(self._background):
            self.worker.commit(writes, True)

    def _mend(self) -> None:
        """A failed commit is still in the store's buffer, whole. Nothing may join it until it has landed."""
        if self._commits.trouble:
            self._commit({})

    def _retry(self) -> None:
        with suppress(Unavailable):
            self._mend()
            self._learn_items()
            if self._checkpoints.trouble:
                self._checkpoint()

    def _writes_wait(self) -> bool:
        return not self._background or self.learner.totals.events < FIRST_EVENTS

    def _learn_items(self) -> None:
        position = self.learner.position
        for items, _ in self.journal.read(ITEMS, position.get(ITEMS, 0)):
            self.learner.put_items(cast(list[Item], items))
            position[ITEMS] = position.get(ITEMS, 0) + len(items)
            self._checkpoint_if_due(by_time=False)

    def _learn_deletions(self, start: int) -> None:
        if deletions := self._backlog.deletions_ahead(start):
            self.learner.learn(deletions)

    def _learn_while(self, wanted: Callable[[], bool], partial: bool = False) -> bool:
        """Whether there was a batch to learn."""
        learned = False
        while wanted() and self._learn_batch(partial):
            learned = True
        return learned

    def _learn_batch(self, partial: bool) -> bool:
        # What is learned stays in memory until a checkpoint, so learning waits while those fail.
        if self._checkpoints.trouble or self._unlearned < (1 if partial else self.learner.batch_size):
            return False
        batch, cancelled = self._backlog.take(self.learner.batch_size)
        if batch:
            self.learner.learn(batch)
        self.learner.totals.repeated += cancelled
        self.learner.position[EVENTS] = self._backlog.position
        self._checkpoint_if_due(by_time=False)
        return bool(batch or cancelled)

    def _tick(self) -> None:
        if not self._unlearned:
            self.learner.close_windows(time.time())
        self._publish()
        self._checkpoint_if_due(by_time=True)

    def _publish(self) -> None:
        if delta := self.learner.publish():
            self.worker.follow(delta)
        if self.worker.model_version != self.learner.model.version:
            self.worker.load(self.learner.snapshots.read(self.learner.model.version))
        self._served = self._backlog.position

    def _checkpoint_if_due(self, by_time: bool) -> None:
        if not self._checkpoints.trouble and self.learner.checkpoint_due(by_time):
            with suppress(Unavailable):
                self._checkpoint()

    def _checkpoint(self) -> None:
        self._publish()
        with self._checkpoints.attempt(self._background):
            self.learner.checkpoint()
        self._publish()
        for log, position in self.learner.position.items():
            self._commit(self.journal.trim(log, position))
