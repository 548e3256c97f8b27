"""Feeds the embedded learner from the journal, and the worker from the learner."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from freshrank.events import Item, Unavailable
from freshrank.learner.learner import Learner
from freshrank.serving.worker import Worker
from freshrank.stream.backlog import Backlog
from freshrank.stream.failures import Saving
from freshrank.stream.journal import EVENTS, ITEMS, Journal, Writes


class Feeder:
    """For one thread at a time. `commit` writes to the journal's store."""

    def __init__(
        self,
        learner: Learner,
        worker: Worker,
        journal: Journal,
        commit: Callable[[Writes], None],
        saving: Saving,
    ) -> None:
        self._learner, self._worker, self._journal = learner, worker, journal
        self._commit, self._saving = commit, saving
        self._backlog = Backlog(journal, learner.position.get(EVENTS, 0))
        self.publish()
        self.learn_deletions(self._backlog.position)
        self.learn_items()

    @property
    def unlearned(self) -> int:
        return self._journal.ends[EVENTS] - self._backlog.position

    @property
    def lag(self) -> int:
        """Stored records that the served model lacks."""
        return self._journal.ends[EVENTS] - self._served

    def learn_items(self) -> None:
        position = self._learner.position
        for items, _ in self._journal.read(ITEMS, position.get(ITEMS, 0)):
            self._learner.put_items(cast(list[Item], items))
            position[ITEMS] = position.get(ITEMS, 0) + len(items)
            self._checkpoint_if_due(by_time=False)

    def learn_deletions(self, start: int) -> None:
        """Those from the position `start` on, ahead of the backlog."""
        if deletions := self._backlog.deletions_ahead(start):
            self._learner.learn(deletions)

    def learn_while(self, wanted: Callable[[], bool], partial: bool = False) -> None:
        while wanted() and self.learn_batch(partial):
            pass

    def learn_batch(self, partial: bool) -> bool:
        """Whether there was one. With `partial`, it need not be full."""
        learner, start = self._learner, self._backlog.position
        # What is learned stays in memory until a checkpoint, so learning waits while those fail.
        if self._saving.trouble or self.unlearned < (1 if partial else learner.batch_size):
            return False
        batch, cancelled = self._backlog.take(learner.batch_size)
        if batch:
            learner.learn(batch)
        learner.totals.repeated += cancelled
        learner.position[EVENTS] = self._backlog.position
        self._checkpoint_if_due(by_time=False)
        return self._backlog.position > start

    def tick(self) -> None:
        self.learn_items()  # those whose commit failed, and landed with a later write
        if not self.unlearned:
            self._learner.close_windows(time.time())
        self.publish()
        self._checkpoint_if_due(by_time=True)

    def publish(self) -> None:
        if delta := self._learner.publish():
            self._worker.follow(delta)
        if self._worker.model_version != self._learner.model.version:
            self._worker.load(self._learner.snapshots.read(self._learner.model.version))
        self._served = self._backlog.position

    def checkpoint(self) -> None:
        self.publish()
        with self._saving.attempt():
            self._commit({})  # waits out a write's sync, or the checkpoint could cover more than the journal
            self._learner.checkpoint()
        self.publish()
        for log, position in self._learner.position.items():
            self._commit(self._journal.trim(log, position))

    def _checkpoint_if_due(self, by_time: bool) -> None:
        if not self._saving.trouble and self._learner.checkpoint_due(by_time):
            with suppress(Unavailable):
                self.checkpoint()
