"""Throwaway topics on a real Kafka, and a learner and a worker on them."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import Producer

from benchmarks.servers import FRESHRANK, Connection, running, serving, wait_for
from benchmarks.workload import THREADS, Scale
from benchmarks.world import Fields, World
from freshrank.config import load_settings
from freshrank.stream.kafka.cluster import Cluster
from tests.kafka_broker import broker


@contextmanager
def new_cluster(**settings: Any) -> Iterator[Cluster]:
    """On the broker that FRESHRANK_TEST_BROKERS names, or else on one of its own."""
    given, prefix = os.environ.get("FRESHRANK_TEST_BROKERS"), f"bench-{uuid.uuid4().hex[:12]}"
    with nullcontext(given) if given else broker() as brokers:
        cluster = Cluster(load_settings(brokers=brokers, topic_prefix=prefix, threads=THREADS, **settings))
        try:
            yield cluster
        finally:
            own = [name for name in cluster.admin.list_topics(timeout=30).topics if name.startswith(prefix)]
            for deletion in cluster.admin.delete_topics(own).values():
                deletion.result()


def flags_of(cluster: Cluster) -> list[str]:
    return ["--brokers", cluster.settings.brokers, "--topic-prefix", cluster.settings.topic_prefix]


class Source:
    """A shop's own producer: plain JSON, keyed as Java would place it."""

    def __init__(self, cluster: Cluster, topic: str, key: str = "user", **config: Any) -> None:
        self._topic, self._key = topic, key
        usual = {"partitioner": "murmur2_random", "linger.ms": 0}
        self._producer = Producer(cluster.config() | usual | config)

    def send(self, records: Iterable[Fields]) -> None:
        for record in records:
            self._producer.produce(self._topic, msgspec.json.encode(record), record[self._key])

    def flush(self) -> None:
        if self._producer.flush(60):
            raise TimeoutError("Kafka did not take the messages")


@contextmanager
def deployed(cluster: Cluster) -> Iterator[int]:
    """A learner and a worker with default settings; yields the worker's port."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running(*FRESHRANK, "learner", *flags_of(cluster), "--data-dir", Path(folder, "learner")) as learner,
    ):
        wait_for("the learner", lambda: "Learning from" in learner())
        with serving("worker", Path(folder, "worker"), *flags_of(cluster)) as port:
            yield port
        learner()  # raises if it died meanwhile


@contextmanager
def stocked_cluster(world: World, scale: Scale, actions: int) -> Iterator[tuple[int, Source]]:
    """Yields the worker's port, and a producer of events."""
    with new_cluster() as cluster, deployed(cluster) as port, closing(Connection(port)) as connection:
        items, events = Source(cluster, cluster.items, "item"), Source(cluster, cluster.events)
        items.send(world.items())
        items.flush()
        for some in world.past(scale.trained, actions):
            events.send(some)
            wait_until_learned(connection, world)
        yield port, events


def wait_until_learned(connection: Connection, world: World) -> None:
    wait_for("the learner", lambda: connection.status().get("events", 0) >= world.sent)
