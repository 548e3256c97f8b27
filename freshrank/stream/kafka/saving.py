"""Writes the snapshots of a worker's partitions, and clears those that it no longer owns."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from freshrank.events import Unavailable
from freshrank.stream.kafka.archive import KEPT, Archive, Saved
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.redacting import without_secrets
from freshrank.stream.kafka.restoring import Restorer
from freshrank.stream.kafka.shelf import Shelf

log = logging.getLogger(__name__)

_ROUND_SECONDS = 10
# A tail may also grow to a quarter of the last snapshot's keys, so writing stays linear in the events.
_LONGEST_TAIL = 100_000
_GRACE_SECONDS = 300  # for a partition to come back, as in a rolling restart


class Saver:
    """`run` is for a thread of its own. `claimed` gives the partitions that are owned, restored or not."""

    def __init__(
        self,
        cluster: Cluster,
        shelf: Shelf,
        restorer: Restorer,
        archive: Callable[[], Archive | None],
        claimed: Callable[[], Collection[int]],
    ) -> None:
        self._cluster, self._shelf, self._restorer = cluster, shelf, restorer
        self._archive, self._claimed = archive, claimed
        self._interval = cluster.settings.history_interval
        self._starts: dict[int, int] = {}  # of the log, by partition
        self._changed_at: dict[int, float] = {}  # when a partition with no snapshot was first seen
        self._left_at: dict[int, float] = {}
        self._sizes: dict[int, int] = {}
        self._unsaved: dict[int, int] = {}
        self._errors: dict[int, str] = {}
        self._failures = 0

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(min(_ROUND_SECONDS, self._interval / 2)):
            self._survey()
            for partition in range(self._cluster.partitions):
                if partition in self._claimed():
                    self._left_at.pop(partition, None)
                    self._save(partition, now=False)
                elif self._shelf.holds(partition):
                    self._let_go(partition)

    def save_all(self, partitions: Collection[int]) -> None:
        for partition in partitions:
            self._save(partition, now=True)

    def status(self) -> dict[str, Any]:
        claimed = self._claimed()
        return {
            "history_unsaved": sum(self._unsaved.get(partition, 0) for partition in claimed),
            "history_failures": self._failures,
            "history_error": next(filter(None, map(self._errors.get, claimed)), None),
        }

    def _survey(self) -> None:
        cluster = self._cluster
        with suppress(Unavailable):  # the last answers will do
            starts = cluster.starts(cluster.places(cluster.events))
            self._starts = {place.partition: offset for place, offset in starts.items()}
            self._interval = min(cluster.settings.history_interval, cluster.retention() / 4)

    def _save(self, partition: int, now: bool) -> None:
        if not (offset := self._shelf.offset(partition)):
            return
        try:
            archive, saved = self._archive(), self._good(partition)
            self._unsaved[partition] = tail = max(0, offset - (saved[0].offset if saved else 0))
            if (now and tail) or self._is_due(partition, offset, saved):
                if not archive:
                    raise Unavailable("no learner has named their location yet: start it, or set --snapshots")
                self._write(archive, partition)
            self._errors.pop(partition, None)
        except Exception as error:  # each file system has errors of its own, and serving must go on
            problem = without_secrets(f"cannot write the history snapshot of partition {partition}: {error}")
            log.error(problem)
            self._errors[partition] = problem
            self._failures += 1

    def _good(self, partition: int) -> list[Saved]:
        archive = self._archive()
        return (
            [one for one in archive.saved(partition) if one not in self._restorer.damaged] if archive else []
        )

    def _is_due(self, partition: int, offset: int, saved: list[Saved]) -> bool:
        newest = saved[0].offset if saved else 0
        if offset < newest or (len(saved) >= KEPT and saved[KEPT - 1].offset == offset):
            return False
        if newest < min(offset, self._starts.get(partition, 0)):
            return True  # this disk has the only copy of some events
        if offset - newest >= max(_LONGEST_TAIL, self._sizes.get(partition, 0) // 4):
            return True
        # A partition at rest is written once more, which pushes out the last file with a deleted user.
        since = self._changed_at.setdefault(partition, time.monotonic())
        return (saved[0].age if saved else time.monotonic() - since) >= self._interval

    def _write(self, archive: Archive, partition: int) -> None:
        offset, entries = self._shelf.copy(partition)
        if offset:  # or a restore has just begun
            self._sizes[partition] = archive.write(partition, offset, entries)
            self._unsaved[partition] = 0
            archive.prune(partition, self._restorer.damaged)

    def _let_go(self, partition: int) -> None:
        """Its users' deletions no longer reach this disk, so it goes once it can be made again."""
        left_at = self._left_at.setdefault(partition, time.monotonic())
        if time.monotonic() - left_at < min(_GRACE_SECONDS, self._interval) or partition not in self._starts:
            return
        newest = 0
        with suppress(Exception):  # then only the log counts
            newest = max((one.offset for one in self._good(partition)), default=0)
        if newest < min(self._shelf.offset(partition), self._starts[partition]):
            self._save(partition, now=True)
        elif self._restorer.locks[partition].acquire(blocking=False):
            try:
                if partition not in self._claimed():
                    self._shelf.clear(partition)
                    log.info("cleared partition %d, which another worker owns", partition)
            finally:
                self._restorer.locks[partition].release()
