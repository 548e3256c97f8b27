"""Keeps a worker's model at the learner's version: a snapshot, then the deltas since."""

import logging
import time
from typing import Any

from freshrank.events import FreshrankError
from freshrank.learner.snapshots import Delta, Snapshots
from freshrank.serving.worker import Worker
from freshrank.stream.kafka.cluster import Cluster, Place
from freshrank.stream.kafka.deltas import Assembler, Manifest
from freshrank.stream.kafka.reader import Reader

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Follower:
    """`step` is for one thread; others may read the attributes."""

    def __init__(self, cluster: Cluster, worker: Worker) -> None:
        self._worker, self._place = worker, Place(cluster.deltas, 0)
        # After a gap here, the next snapshot mends the model.
        self._reader, self._assembler = Reader(cluster, lossy=True), Assembler()
        self._run = self._snapshot = -1  # what the served model grew from
        self._heard_at: float | None = None
        self._learner: dict[str, Any] = {}
        self.not_ready: str | None = "no model has been announced yet: is the learner running?"
        self._search_from = cluster.ends([self._place])[self._place]
        self._reader.add({self._place: self._search_from})

    def step(self) -> None:
        for message in self._reader.read(_POLL_SECONDS):
            if not (found := self._assembler.add(message.value() or b"")):
                continue
            manifest, delta = found
            if manifest.run < self._run:
                continue  # from a learner that another has replaced
            self._learner, self._heard_at = manifest.status, message.timestamp()[1] / 1000
            if delta and manifest.run == self._run:
                self._worker.follow(Delta.decode(delta))
            if not self._is_level(manifest) and self._load(manifest):
                return self._go_to(manifest.since)
        if self._reader.catching_up:
            return None
        if self._worker.model_version is not None:
            self.not_ready = None
        elif self._heard_at is None and self._search_from > 0 and not self._reader.skipped:
            # The last message is a manifest, unless a learner died in the middle of a delta.
            self._search_from -= 1
            self._go_to(self._search_from)
        return None

    def status(self) -> dict[str, Any]:
        """The learner's own status as last heard, and how many seconds ago that was."""
        age = None if self._heard_at is None else max(0.0, time.time() - self._heard_at)
        return self._learner | {"learner_age": age}

    def close(self) -> None:
        self._reader.close()

    def _is_level(self, manifest: Manifest) -> bool:
        return (manifest.run, manifest.version) == (self._run, self._worker.model_version)

    def _load(self, manifest: Manifest) -> bool:
        """Whether the manifest's snapshot is now served. If not, the present model stays, old but whole."""
        if (manifest.run, manifest.snapshot) == (self._run, self._snapshot):
            log.warning("a delta is missing before %d: waiting for the next snapshot", manifest.version)
            return False
        try:
            snapshot = Snapshots(self._worker.settings.snapshots or manifest.snapshots).read(
                manifest.snapshot
            )
        except (FreshrankError, OSError) as error:
            problem = f"{error}; the learner's snapshots must be readable here (set --snapshots)"
            log.warning(problem)
            self.not_ready = self.not_ready and problem
            return False
        self._worker.load(snapshot)
        self._run, self._snapshot = manifest.run, manifest.snapshot
        self.not_ready = self.not_ready and "the model is catching up with the learner"
        log.info("loaded snapshot %d", manifest.snapshot)
        return True

    def _go_to(self, offset: int) -> None:
        self._reader.remove([self._place])
        self._reader.add({self._place: offset})
