"""Keeps a worker's model at the learner's version: a snapshot, then the deltas since."""

import logging
import time
from contextlib import suppress
from typing import Any

import msgspec

from freshrank.events import Unavailable
from freshrank.learner.snapshots import Delta, Snapshots
from freshrank.serving.worker import Worker
from freshrank.stream.kafka.cluster import Cluster, Place
from freshrank.stream.kafka.deltas import Assembler, Manifest, Plea, latest_manifest
from freshrank.stream.kafka.reader import Reader
from freshrank.stream.kafka.redacting import without_secrets
from freshrank.stream.kafka.sender import Letter, Sender

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_ENDS_SECONDS = 1.0


class Follower:
    """`step` is for one thread; others may read the attributes."""

    def __init__(self, cluster: Cluster, worker: Worker, sender: Sender) -> None:
        self._cluster, self._worker, self._sender = cluster, worker, sender
        self._place, latest = Place(cluster.deltas, 0), latest_manifest(cluster)
        # After a gap here, the next snapshot mends the model.
        self._reader, self._assembler = Reader(cluster, lossy=True), Assembler()
        self._run = self._snapshot = -1  # what the served model grew from
        self._pleaded: tuple[int, int] | None = None
        self._heard_at: float | None = None
        self._manifest = latest[1] if latest else None
        self._ends, self._asked_at = 0, -_ENDS_SECONDS
        self.not_ready: str | None = "no model has been announced yet: is the learner running?"
        self._reader.add({self._place: latest[0] if latest else 0})

    @property
    def snapshots(self) -> str | None:
        """Their location, once it is known."""
        return self._worker.settings.snapshots or (self._manifest.snapshots if self._manifest else None)

    def step(self) -> None:
        self._ask_for_ends()
        for message in self._reader.read(_POLL_SECONDS):
            if not (found := self._assembler.add(message.value() or b"")):
                continue
            manifest, delta = found
            if self._manifest and manifest.run < self._manifest.run:
                continue  # from a learner that another has replaced
            self._manifest, self._heard_at = manifest, message.timestamp()[1] / 1000
            if delta and manifest.run == self._run:
                self._worker.follow(Delta.decode(delta))
            if not self._is_level(manifest) and self._load(manifest):
                self._go_to(manifest.since)
                return
        if not self._reader.catching_up and self._worker.model_version is not None:
            self.not_ready = None

    def status(self) -> dict[str, Any]:
        """The learner's status as last heard, and how many seconds ago. Its lag counts what came since."""
        manifest, age = self._manifest, None
        if self._heard_at is not None:
            age = max(0.0, time.time() - self._heard_at)
        told, known = (manifest.status, manifest.known) if manifest else ({}, 0)
        since = 0 if known is None else max(0, self._ends - known)
        return told | {"lag": told.get("lag", 0) + since, "learner_age": age}

    def close(self) -> None:
        self._reader.close()

    def _is_level(self, manifest: Manifest) -> bool:
        return (manifest.run, manifest.version) == (self._run, self._worker.model_version)

    def _load(self, manifest: Manifest) -> bool:
        """Whether the manifest's snapshot is now served. If not, the present model stays, old but whole."""
        if (manifest.run, manifest.snapshot) == (self._run, self._snapshot):
            self._plead(manifest)
            return False
        try:
            self._worker.load(Snapshots(self.snapshots or "").read(manifest.snapshot))
        except Exception as error:  # each file system has errors of its own, and serving must go on
            problem = (
                f"{without_secrets(error)}; the learner's snapshots must be readable here (set --snapshots)"
            )
            log.warning(problem)
            self.not_ready = self.not_ready and problem
            return False
        self._run, self._snapshot = manifest.run, manifest.snapshot
        self.not_ready = self.not_ready and "the model is catching up with the learner"
        log.info("loaded snapshot %d", manifest.snapshot)
        return True

    def _plead(self, manifest: Manifest) -> None:
        if self._pleaded != (manifest.run, manifest.snapshot):
            log.warning("a delta is missing before %d: asking the learner for a snapshot", manifest.version)
            with suppress(Unavailable):  # it will write one in time anyway
                self._sender.send([Letter(self._cluster.deltas, None, msgspec.msgpack.encode(Plea()))])
            self._pleaded = manifest.run, manifest.snapshot

    def _ask_for_ends(self) -> None:
        if time.monotonic() - self._asked_at >= _ENDS_SECONDS:
            with suppress(Unavailable):
                self._ends = sum(self._cluster.ends(self._cluster.sources()).values())
            self._asked_at = time.monotonic()

    def _go_to(self, offset: int) -> None:
        self._reader.remove([self._place])
        self._reader.add({self._place: offset})
