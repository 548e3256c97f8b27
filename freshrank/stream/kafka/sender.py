"""Writes to Kafka, and returns only once every replica in sync has the messages."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from freshrank.events import Unavailable
from freshrank.stream.kafka.cluster import Cluster, Place

log = logging.getLogger(__name__)

# Brokers take about 1 MB unless told otherwise; the rest is room for keys and headers.
MAX_MESSAGE_BYTES = 900_000
_DELIVERY_MS = 15_000

Written = tuple[Place, int]


class Letter(NamedTuple):
    topic: str
    key: str | None
    value: bytes
    headers: dict[str, str | bytes | None] | None = None
    timestamp: int = 0  # in milliseconds; 0 is now


class Sender:
    """Safe to share between threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer = Producer(
            cluster.config()
            | {
                "acks": "all",
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "compression.type": "lz4",
                "linger.ms": 2,
                "delivery.timeout.ms": _DELIVERY_MS,
            }
        )

    def send(self, letters: Sequence[Letter]) -> list[Written]:
        """Where each letter landed. After `Unavailable`, some may have been written all the same."""
        reports: dict[int, Written | KafkaError] = {}

        def note(index: int, error: KafkaError | None, message: Message) -> None:
            reports[index] = error or locate(message)

        for index, letter in enumerate(letters):
            self._produce(letter, partial(note, index))
        while len(reports) < len(letters):
            # Another thread's poll may collect these reports, so look again soon.
            self._producer.poll(0.005)
        written = []
        for _, report in sorted(reports.items()):
            if isinstance(report, KafkaError):
                raise self._cluster.unavailable(report)
            written.append(report)
        return written

    def insist(
        self, letters: Sequence[Letter], stop: threading.Event, before: Callable[[], None] = lambda: None
    ) -> list[Written]:
        """`send`, tried again until it works or `stop` is set. For letters that may safely arrive twice."""
        while True:
            before()
            try:
                return self.send(letters)
            except Unavailable as error:
                if stop.wait(1):
                    raise
                log.warning("%s; trying again", error)

    def _produce(self, letter: Letter, report: partial[None]) -> None:
        topic, key, value, headers, timestamp = letter
        while True:
            try:
                return self._producer.produce(
                    topic, value, key, on_delivery=report, headers=headers, timestamp=timestamp
                )
            except BufferError:
                self._producer.poll(0.05)
            except KafkaException as error:
                raise self._cluster.unavailable(error) from None


def locate(message: Message) -> Written:
    return Place(message.topic() or "", message.partition() or 0), message.offset() or 0
