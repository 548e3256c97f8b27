"""Which worker owns a user. Each worker commits its partitions' offsets with its URL as their metadata.

Describing the group would tell the same, but librdkafka aborts the process if that call times out
and the broker then comes back.
"""

import threading
import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition

from freshrank.events import Unavailable
from freshrank.stream.kafka.cluster import PATIENCE, Cluster, Place
from freshrank.stream.kafka.reader import Reader, partitions

GROUP = "workers"
_FRESH_SECONDS = 0.25
_ASK_SECONDS = 1.0
_CLAIM_SECONDS = 1.0


class Claims:
    """A worker's side. The offsets only tell how far any worker has come; none resumes from them."""

    def __init__(self, reader: Reader, url: str) -> None:
        self._reader, self._url = reader, url
        self._inherited: dict[Place, int] = {}
        self._claimed_at = -_CLAIM_SECONDS

    def inherited(self, place: Place) -> int:
        """How far the partition's earlier owners had come."""
        if place not in self._inherited:
            try:
                (committed,) = self._reader.consumer.committed(partitions([place]), PATIENCE)
                self._inherited[place] = max(0, committed.offset)
            except KafkaException:
                self._inherited[place] = 0
        return self._inherited[place]

    def start_over(self) -> None:
        """For when partitions have changed hands."""
        self._inherited.clear()
        self._claimed_at = -_CLAIM_SECONDS

    def renew(self, now: bool = False) -> None:
        """Call it only when all that was read has been applied."""
        if not self._reader.next or not (now or time.monotonic() - self._claimed_at >= _CLAIM_SECONDS):
            return
        offsets = [
            TopicPartition(*place, max(offset, self.inherited(place)), self._url)
            for place, offset in self._reader.next.items()
        ]
        with suppress(KafkaException):  # the next one will do
            self._reader.consumer.commit(offsets=offsets, asynchronous=True)
        self._claimed_at = time.monotonic()


class Owners:
    """Safe to share between threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._onlooker = Consumer(cluster.config() | {"group.id": cluster.name(GROUP)})  # it never joins
        self._urls: dict[int, str | None] = {}
        self._asked_at = -_FRESH_SECONDS
        self._asking = threading.Lock()

    def find(self, user: str) -> str:
        """The latest worker to have owned the user. If it no longer does, it refuses the query."""
        return self.of_partition(self._cluster.partition_of(user))

    def of_partition(self, partition: int) -> str:
        # One thread asks the broker. The others go on with what is known, if anything is.
        if self._asking.acquire(blocking=not self._urls):
            try:
                if time.monotonic() - self._asked_at >= _FRESH_SECONDS:
                    self._ask()
            finally:
                self._asking.release()
        if url := self._urls.get(partition):
            return url
        raise Unavailable(f"no worker owns partition {partition} just now")

    def close(self) -> None:
        self._onlooker.close()

    def _ask(self) -> None:
        wanted = partitions(self._cluster.places(self._cluster.events))
        with suppress(KafkaException):
            self._urls = {
                one.partition: one.metadata for one in self._onlooker.committed(wanted, _ASK_SECONDS)
            }
        self._onlooker.poll(0)  # or its notices would pile up
        self._asked_at = time.monotonic()
