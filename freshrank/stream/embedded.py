"""The embedded transport: a learner and a worker in one process, with a journal between them."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from freshrank.config import Settings
from freshrank.events import Deletion, FreshrankError, Item, Rejection, Unavailable, UserRecord
from freshrank.learner.learner import Learner
from freshrank.serving.fair_lock import FairLock
from freshrank.serving.worker import Worker
from freshrank.state.users import Outcome
from freshrank.stream.failures import Fuse, Saving
from freshrank.stream.feeder import Feeder
from freshrank.stream.journal import EVENTS, ITEMS, Journal, Writes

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
        self._background = background
        self._commits = Saving("writes cannot be stored", lambda: self._background)
        self._checkpoints = Saving("checkpoints fail", lambda: self._background)
        with ExitStack() as opened:
            self.learner = Learner(folder, settings)
            opened.callback(self.learner.close)
            if self.learner.position.keys() - {EVENTS, ITEMS}:
                raise FreshrankError(f"{folder} belongs to a Kafka learner: name another data folder")
            self.worker = Worker(folder, self.learner.settings)
            opened.callback(self.worker.close)
            self.journal = Journal(self.worker.store)
            self._feeder = Feeder(self.learner, self.worker, self.journal, self.commit, self._checkpoints)
            self._feeder.learn_while(self._writes_wait)
            self._feeder.publish()
            self._closer = opened.pop_all()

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
                    self._feeder.learn_deletions(start)
                self._feeder.learn_while(self._writes_wait, partial=True)
                self._feeder.publish()
            return stored
        with self._writing, self._fuse:
            behind, most = self._feeder.unlearned, self.learner.settings.max_backlog
            if self._background and behind >= most:
                raise Unavailable(f"the learner is {behind:,} records behind, and max_backlog is {most:,}")
            stored = self._store(records, rejections)
        if self._writes_wait():
            with self._learning, self._fuse:
                self._feeder.learn_while(self._writes_wait)
                if self._feeder.lag > self._feeder.unlearned:  # `follow` may have been quicker to learn
                    self._feeder.publish()
        return stored

    def put_items(self, items: Sequence[Item], rejections: Sequence[Rejection]) -> None:
        """They go ahead of any backlog, and are served on return."""
        with self._learning, self._fuse:
            with self._writing:
                self._mend()
                self._commit(self.journal.append(ITEMS, items, time.time()) | self.journal.reject(rejections))
            self._feeder.learn_items()
            self._feeder.publish()

    def commit(self, writes: Writes) -> None:
        """Change other keys of the worker's store, durably, and never in the middle of a write."""
        with self._writing, self._fuse:
            self._mend()
            self._commit(writes)

    def tick(self) -> None:
        with self._learning, self._fuse:
            self._feeder.learn_while(lambda: True, partial=True)
            self._feeder.tick()

    def follow(self, stop: threading.Event) -> None:
        """Learn from the journal until `stop` is set. Items and deletions get their turn between batches."""
        self._background = True
        self.learner.pause = self.worker.give_way
        ticked_at = tried_at = time.monotonic()
        while not stop.is_set():
            with self._learning, self._fuse:
                now = time.monotonic()
                due = now - ticked_at >= self.learner.settings.publish_interval
                learned = self._feeder.learn_batch(partial=due)
                if self.trouble and now - tried_at >= _RETRY_SECONDS:
                    self._retry()
                    tried_at = time.monotonic()
                if due:
                    self._feeder.tick()
                    ticked_at = time.monotonic()
            if not learned:
                stop.wait(_POLL_SECONDS)
        with self._learning, self._fuse:
            deadline = time.monotonic() + _LAST_SECONDS
            self._feeder.learn_while(lambda: time.monotonic() < deadline, partial=True)

    def checkpoint(self) -> None:
        with self._learning, self._fuse:
            self._feeder.checkpoint()

    def rollback(self, version: int | None) -> int:
        with self._learning:
            # Outside the fuse, since naming a wrong version must not stop later writes.
            version = self.learner.rollback_target(version)
            with self._fuse:
                self.learner.rollback(version)
                self._feeder.publish()
            return version

    def status(self) -> dict[str, Any]:
        """Taken without a lock, so it answers during a long write."""
        lag = self._feeder.lag  # first, so that the counts beside a lag of 0 are complete
        own = {"lag": lag, "waiting": lag, "disk_trouble": self.trouble is not None}
        return self.learner.status() | own | {"rejected": dict(self.journal.reasons)}

    def close(self) -> None:
        with self._learning, self._writing, self._closer:
            try:
                if self._fuse.cause is None and self.learner.has_unsaved:
                    self._feeder.checkpoint()
            finally:
                self._fuse.cause = "it was closed"

    def _store(self, records: Sequence[UserRecord], rejections: Sequence[Rejection]) -> int:
        self._mend()
        now = time.time()
        outcomes = self.worker.apply([(record, now) for record in records])
        stored = [r for r, outcome in zip(records, outcomes, strict=True) if outcome is Outcome.STORED]
        self._commit(self.journal.append(EVENTS, stored, now) | self.journal.reject(rejections))
        return len(stored)

    def _commit(self, writes: Writes) -> None:
        with self._writing, self._commits.attempt():
            self.worker.commit(writes, True)

    def _mend(self) -> None:
        """A failed commit is still in the store's buffer, whole. Nothing may join it until it has landed."""
        if self._commits.trouble:
            self._commit({})

    def _retry(self) -> None:
        with suppress(Unavailable):
            self.commit({})
            if self._checkpoints.trouble:
                self._feeder.checkpoint()

    def _writes_wait(self) -> bool:
        return not self._background or self.learner.totals.events < FIRST_EVENTS
