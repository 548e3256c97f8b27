"""Reads partitions from offsets that the caller keeps, and lets no gap pass unreported."""

import logging
from collections.abc import Iterable
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from freshrank.events import FreshrankError
from freshrank.stream.kafka.cluster import Cluster, Place, explain
from freshrank.stream.kafka.sender import locate

log = logging.getLogger(__name__)


class Reader:
    """For one thread. `next` is the offset that each partition has been read up to.

    With `lossy`, a gap is expected and only logged.
    """

    def __init__(self, cluster: Cluster, config: dict[str, Any] | None = None, lossy: bool = False) -> None:
        self._lossy = lossy or cluster.settings.skip_gaps
        self.consumer = Consumer(
            cluster.config()
            | {
                "group.id": cluster.name("readers"),  # required, but joined only by `subscribe`
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 100,
                "fetch.queue.backoff.ms": 10,
                "queued.max.messages.kbytes": 8192,
            }
            | (config or {})
        )
        self.next: dict[Place, int] = {}
        self.skipped = 0
        # The partitions that have yet to reach the end that they had when first read, and that end.
        self.catching_up: dict[Place, int | None] = {}

    def add(self, offsets: dict[Place, int]) -> None:
        self.next |= offsets
        self.catching_up |= dict.fromkeys(offsets)
        self.consumer.incremental_assign([TopicPartition(*place, at) for place, at in offsets.items()])

    def hold(self, places: list[Place]) -> None:
        """Takes a group's partitions without reading them, until `release` says from where."""
        self.consumer.incremental_assign([TopicPartition(*place, 0) for place in places])
        self.consumer.pause(partitions(places))

    def release(self, place: Place, offset: int) -> bool:
        """False if the client has yet to start the partition: try again."""
        self.consumer.resume(partitions([place]))
        try:
            self.consumer.seek(TopicPartition(*place, offset))  # last, since only it wakes the fetcher
        except KafkaException:
            self.consumer.pause(partitions([place]))
            return False
        self.next[place], self.catching_up[place] = offset, None
        return True

    def remove(self, places: list[Place]) -> None:
        for place in places:
            self.next.pop(place, None)
            self.catching_up.pop(place, None)
        self.consumer.incremental_unassign(partitions(places))

    def read(self, wait: float, most: int = 1000) -> list[Message]:
        """What has come, waiting up to `wait` seconds for the first message."""
        try:
            # `consume` would wait on for a full batch.
            first = self.consumer.poll(wait)
            polled = [] if first is None else [first, *self.consumer.consume(most, 0)]
        except KafkaException as error:
            raise FreshrankError(f"cannot read from Kafka: {explain(error)}") from None
        messages, following = [], self.next
        for message in polled:
            # A plain pair finds a `Place`, and is far quicker to make.
            place: Any = message.topic(), message.partition()
            if message.error() is None and (offset := message.offset() or 0) == following.get(place):
                following[place] = offset + 1
            elif not self._advance(message):
                continue
            messages.append(message)
        self._note_caught_up({locate(message)[0] for message in messages} if self.catching_up else ())
        return messages

    def lag(self) -> int:
        """Messages not yet read, as of the latest fetch."""
        return sum(max(0, self._watermarks(place)[1] - offset) for place, offset in self.next.items())

    def close(self) -> None:
        self.consumer.close()

    def _advance(self, message: Message) -> bool:
        """Whether this is a message to hand on, as opposed to a notice or one already read."""
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            if error.fatal():
                raise FreshrankError(f"cannot read from Kafka: {explain(error)}")
            log.warning("Kafka: %s", explain(error))
            return False
        place, offset = locate(message)
        if place not in self.next:
            return False
        if offset != self.next[place]:
            self._check_gap(place)
            if offset < self.next[place]:
                return False
        self.next[place] = offset if error else offset + 1
        if error:
            self.catching_up.pop(place, None)
        return not error

    def _note_caught_up(self, heard: Iterable[Place]) -> None:
        """Before a first message, a partition's known end may be left over from an earlier assignment."""
        for place in self.catching_up.keys() & heard:
            self.catching_up[place] = end = self.catching_up[place] or self._watermarks(place)[1]
            if 0 <= end <= self.next[place]:
                del self.catching_up[place]

    def _check_gap(self, place: Place) -> None:
        """Transactions leave holes among offsets, so only the partition's own bounds prove a loss."""
        wanted, (first, end) = self.next[place], self._watermarks(place)
        if 0 <= end < wanted:
            raise FreshrankError(
                f"{place} ends at offset {end}, but {wanted} messages were read from it before: "
                "Kafka has lost data; start again with a new --data-dir"
            )
        if first > wanted:
            gap = f"Kafka has dropped offsets {wanted} to {first - 1} of {place} before they were read"
            if not self._lossy:
                raise FreshrankError(f"{gap}; to go on without them, set FRESHRANK_SKIP_GAPS=true")
            log.warning(gap)
            self.skipped += first - wanted

    def _watermarks(self, place: Place) -> tuple[int, int]:
        """As the latest fetch gave them; negative before the first."""
        return self.consumer.get_watermark_offsets(TopicPartition(*place), cached=True)


def partitions(places: Iterable[Place]) -> list[TopicPartition]:
    return [TopicPartition(*place) for place in places]
