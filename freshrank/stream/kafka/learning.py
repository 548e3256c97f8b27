"""The learner as a Kafka process: events and items in, deltas and dead letters out."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from freshrank.events import Item
from freshrank.learner.learner import Learner
from freshrank.learner.snapshots import Snapshot, Snapshots
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.deltas import Manifest, latest_manifest, pack
from freshrank.stream.kafka.feed import Dead, Entry, Feed
from freshrank.stream.kafka.lease import Lease
from freshrank.stream.kafka.redacting import without_secrets
from freshrank.stream.kafka.sender import Letter, Sender
from freshrank.stream.kafka.trimming import Trimmer

# Rejections are counted in the position, so that the counts go back with it after a crash.
_REJECTED = "rejected/"
_POLL_SECONDS = 0.05
_NEWS_SECONDS = 10
_MEND_SECONDS = 10  # the least between a checkpoint and one that a worker asks for


class _LeasedSnapshots(Snapshots):
    def __init__(self, url: str, lease: Lease) -> None:
        super().__init__(url)
        self._lease = lease

    def write(self, snapshot: Snapshot) -> None:
        self._lease.hold()
        super().write(snapshot)

    def announce(self, version: int, keep: int) -> None:
        self._lease.hold()
        super().announce(version, keep)


class Learning:
    """Runs until `stop` is set. Nothing is acknowledged to Kafka: the checkpoint holds the offsets."""

    def __init__(self, folder: Path, cluster: Cluster, stop: threading.Event) -> None:
        self._cluster, self._stop, self._sender = cluster, stop, Sender(cluster)
        url = cluster.settings.snapshots_url(folder)
        self._snapshots = without_secrets(url) if "://" in url else str(Path(url).expanduser().resolve())
        self._trimmer, self._disturbed = Trimmer(cluster, url), False
        self._waiting: list[Entry] = []  # taken from the feed, but short of a full batch
        with ExitStack() as opened:
            self._lease = opened.enter_context(closing(Lease(cluster, stop)))
            self._lease.hold()
            latest = latest_manifest(cluster)
            self._highest = max(latest[1].highest, latest[1].version) if latest else 0
            self._lease.hold()
            self._learner = opened.enter_context(
                closing(Learner(folder, cluster.settings, after=self._highest))
            )
            self._learner.snapshots = _LeasedSnapshots(url, self._lease)
            if self._learner.position:
                cluster.check_identity(self._learner.position, "learner")
            self._learner.position |= cluster.identity()
            self._feed = opened.enter_context(closing(Feed(cluster, self._learner.position)))
            self._lease.hold()
            self._run = self._next_offset = max(cluster.ends(cluster.places(cluster.deltas)).values())
            self._announce_snapshot()
            closed = threading.Event()
            opened.enter_context(ThreadPoolExecutor(1, "trim")).submit(self._trimmer.run, closed)
            opened.callback(closed.set)
            self._closer = opened.pop_all()

    def run(self, until_idle: bool = False, on_tick: Callable[[dict[str, Any]], None] | None = None) -> None:
        learner, ticked_at, starved = self._learner, time.monotonic(), False
        while not self._stop.is_set():
            self._lease.check()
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
            mend = self._disturbed and time.monotonic() - self._announced_at >= _MEND_SECONDS
            if mend or learner.checkpoint_due(by_time=due):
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
        self._trimmer.learned = dict(self._learner.position)
        self._disturbed, self._announced_at = False, time.monotonic()
        self._tell(self.status(), b"")

    def _tell(self, status: dict[str, Any], delta: bytes) -> None:
        version = self._learner.model.version
        self._highest = max(self._highest, version)
        manifest = Manifest(
            self._run, version, self._snapshot, self._since, self._snapshots, status,
            highest=self._highest, known=self._feed.known,
        )  # fmt: skip
        letters = [Letter(self._cluster.deltas, None, part) for part in pack(manifest, delta)]
        end = self._sender.insist(letters, self._stop, before=self._lease.hold)[-1][1] + 1
        # A worker has asked for a snapshot, or Kafka has lost messages.
        self._disturbed |= end != self._next_offset + len(letters)
        self._next_offset = end
        self._told, self._told_at = status, time.monotonic()
