"""The learner as a Kafka process: events and items in, deltas and dead letters out."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from freshrank.events import Item
from freshrank.learner.learner import Learner
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.deltas import Manifest, pack
from freshrank.stream.kafka.feed import Dead, Entry, Feed
from freshrank.stream.kafka.sender import Letter, Sender

# Rejections are counted in the position, so that the counts go back with it after a crash.
_REJECTED = "rejected/"
_POLL_SECONDS = 0.05
_NEWS_SECONDS = 10


class Learning:
    """Runs until `stop` is set. Nothing is acknowledged to Kafka: the checkpoint holds the offsets."""

    def __init__(self, folder: Path, cluster: Cluster, stop: threading.Event) -> None:
        self._cluster, self._stop, self._sender = cluster, stop, Sender(cluster)
        url = cluster.settings.snapshots_url(folder)
        self._snapshots = url if "://" in url else str(Path(url).expanduser().resolve())
        self._waiting: list[Entry] = []  # taken from the feed, but short of a full batch
        with ExitStack() as opened:
            self._learner = opened.enter_context(closing(Learner(folder, cluster.settings)))
            if self._learner.position:
                cluster.check_identity(self._learner.position, "learner")
            self._learner.position |= cluster.identity()
            self._feed = opened.enter_context(closing(Feed(cluster, self._learner.position)))
            self._run = self._next_offset = max(cluster.ends(cluster.places(cluster.deltas)).values())
            self._announce_snapshot()
            self._closer = opened.pop_all()

    def run(self, until_idle: bool = False, on_tick: Callable[[dict[str, Any]], None] | None = None) -> None:
        learner, ticked_at, starved = self._learner, time.monotonic(), False
        while not self._stop.is_set():
            self._learn(self._feed.read(_POLL_SECONDS if starved else 0))
            self._waiting += self._feed.take(learner.batch_size - len(self._waiting))
            starved = len(self._waiting) < learner.batch_size
            done = until_idle and self._feed.caught_up
            due = done or time.monotonic() - ticked_at >= learner.settings.publish_interval
            if due or not starved:
                self._learn(self._waiting)
                self._waiting = []
            if due:
                status = self._tick()
                ticked_at = time.monotonic()
                if on_tick:
                    on_tick(status)
            if done:
                break
            if learner.checkpoint_due(by_time=due):
                self._checkpoint()
        self._checkpoint()

    def status(self) -> dict[str, Any]:
        position = self._learner.position
        return self._learner.status() | {
            "lag": self._feed.lag + len(self._waiting),
            "lost": self._feed.skipped,
            "rejected": {
                k.removeprefix(_REJECTED): n for k, n in position.items() if k.startswith(_REJECTED)
            },
        }

    def close(self) -> None:
        self._closer.close()

    def _learn(self, entries: list[Entry]) -> None:
        items, arrivals, dead, position = [], [], [], self._learner.position
        for entry in entries:
            if isinstance(entry.content, Item):
                items.append(entry.content)
            elif isinstance(entry.content, Dead):
                dead.append(entry.content)
            elif entry.content:
                arrivals.append(entry.content)
        self._sender.insist([one.letter for one in dead], self._stop)
        if items:
            self._learner.put_items(items)
        if arrivals:
            self._learner.learn(arrivals)
        for one in dead:
            position[_REJECTED + one.reason] = position.get(_REJECTED + one.reason, 0) + 1
        position |= {str(entry.place): entry.offset + 1 for entry in entries}

    def _tick(self) -> dict[str, Any]:
        if self._feed.caught_up:
            self._learner.close_windows(time.time())
        delta, status = self._learner.publish(), self.status()
        if delta or status != self._told or time.monotonic() - self._told_at >= _NEWS_SECONDS:
            self._tell(status, delta.encode() if delta else b"")
        return status

    def _checkpoint(self) -> None:
        if delta := self._learner.publish():
            self._tell(self.status(), delta.encode())
        self._learner.checkpoint()
        self._announce_snapshot()

    def _announce_snapshot(self) -> None:
        """The model is the latest snapshot now. A worker that holds any other version loads it."""
        self._snapshot, self._since = self._learner.model.version, self._next_offset
        self._tell(self.status(), b"")

    def _tell(self, status: dict[str, Any], delta: bytes) -> None:
        version = self._learner.model.version
        manifest = Manifest(self._run, version, self._snapshot, self._since, self._snapshots, status)
        letters = [Letter(self._cluster.deltas, None, part) for part in pack(manifest, delta)]
        self._next_offset = self._sender.insist(letters, self._stop)[-1][1] + 1
        self._told, self._told_at = status, time.monotonic()
