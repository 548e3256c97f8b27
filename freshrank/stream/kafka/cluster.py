"""The connection to Kafka: client settings, and the topics, which whoever starts first creates."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
    murmur2,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec, TopicDescription

from freshrank.config import Settings
from freshrank.events import FreshrankError, Unavailable
from freshrank.state.ids import stable_id

log = logging.getLogger(__name__)

PATIENCE = 5.0  # seconds that one request to a broker may take
_CREATION_SECONDS = 30
_DAY_MS = 86_400_000
# A new worker or learner reads events and items from their start, so they never expire.
_FOREVER = {"retention.ms": -1, "retention.bytes": -1}
# Limited by size alone: the last manifest, which names the snapshot, must outlast a stopped learner.
_LATEST_BYTES = {"retention.ms": -1, "retention.bytes": 4 << 30, "segment.bytes": 256 << 20}
_A_DAY = {"retention.ms": _DAY_MS, "segment.ms": _DAY_MS}


class Place(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


class Cluster:
    """Connects and creates any missing topic, or fails within seconds."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.events, self.items, self.deltas, self.queries, self.answers, self.dead_letters = map(
            self.name, ("events", "items", "deltas", "queries", "answers", "dead-letters")
        )
        self._trouble = "it does not answer; check --brokers and kafka_security"
        try:
            self.admin = AdminClient(self.config())
        except KafkaException as error:
            raise FreshrankError(f"bad Kafka settings: {explain(error)}") from None
        self._topics = self._create_topics()
        self.partitions = len(self._topics[self.events].partitions)
        if "partitions" in settings.model_fields_set and settings.partitions != self.partitions:
            log.warning("%s was created with %d partitions, and keeps them", self.events, self.partitions)

    def name(self, of: str) -> str:
        return f"{self.settings.topic_prefix}.{of}"

    def places(self, topic: str) -> list[Place]:
        return [Place(topic, number) for number in range(len(self._topics[topic].partitions))]

    def partition_of(self, user: str) -> int:
        """Where Java's default partitioner puts the key."""
        return murmur2(user.encode(), self.partitions)

    def identity(self) -> dict[str, int]:
        """What stored offsets are valid for. It changes if `events` is made anew or given more partitions."""
        topic_id = stable_id(str(self._topics[self.events].topic_id))
        return {"topic_id": topic_id, "partitions": self.partitions}

    def check_identity(self, stored: dict[str, int], whose: str) -> None:
        if any(stored.get(name) != value for name, value in self.identity().items()):
            raise FreshrankError(
                f"the {whose}'s data folder was not filled from this {self.events} topic, with its "
                f"{self.partitions} partitions: check --brokers and topic_prefix, or use a new --data-dir"
            )

    def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        """The offset that follows each partition's last message."""
        futures = self.admin.list_offsets(
            {TopicPartition(*place): OffsetSpec.latest() for place in places},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=PATIENCE,
        )
        try:
            return {Place(at.topic, at.partition): end.result().offset for at, end in futures.items()}
        except KafkaException as error:
            # After a broker's restart, the client keeps its stale leaders until it is made to look again.
            with suppress(KafkaException):
                self.admin.list_topics(timeout=1)
            self.admin.poll(0)
            raise self.unavailable(error) from None

    def unavailable(self, error: KafkaException | KafkaError) -> Unavailable:
        return Unavailable(f"Kafka at {self.settings.brokers} is unavailable: {explain(error)}")

    def config(self) -> dict[str, Any]:
        """What every librdkafka client is given."""
        settings = self.settings
        config = {
            "bootstrap.servers": settings.brokers,
            "client.id": "freshrank",
            "log_level": 0,  # errors reach `_note`, and are told once, in our words
            "error_cb": self._note,
            "reconnect.backoff.max.ms": 2000,
            "socket.nagle.disable": True,
            "security.protocol": settings.kafka_security,
            "ssl.ca.location": settings.kafka_ca_file,
            "ssl.certificate.location": settings.kafka_cert_file,
            "ssl.key.location": settings.kafka_key_file,
        }
        if settings.kafka_security.startswith("sasl"):
            if not settings.sasl_username or not settings.sasl_password:
                raise FreshrankError(f"{settings.kafka_security} needs sasl_username and sasl_password")
            config["sasl.mechanism"] = settings.sasl_mechanism
            config["sasl.username"] = settings.sasl_username
            config["sasl.password"] = settings.sasl_password.get_secret_value()
        return {name: value for name, value in config.items() if value is not None}

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = explain(error).partition(" (after ")[0].split(": ", 1)[-1]

    def _create_topics(self) -> dict[str, TopicDescription]:
        try:
            existing = self.admin.list_topics(timeout=PATIENCE).topics
        except KafkaException:
            self.admin.poll(0)
            raise FreshrankError(f"cannot reach Kafka at {self.settings.brokers}: {self._trouble}") from None
        wanted = {
            self.events: (self.settings.partitions, _FOREVER),
            self.items: (1, _FOREVER),
            self.deltas: (1, _LATEST_BYTES),
            self.queries: (self.settings.partitions, _A_DAY),
            self.answers: (1, _A_DAY),
            self.dead_letters: (1, {"retention.ms": 30 * _DAY_MS}),
        }
        missing = [
            NewTopic(name, count, self.settings.replication or -1, config={k: str(v) for k, v in own.items()})
            for name, (count, own) in wanted.items()
            if name not in existing
        ]
        for name, future in self.admin.create_topics(missing).items() if missing else ():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise FreshrankError(f"cannot create the topic {name}: {explain(error)}") from None
        return self._describe(list(wanted))

    def _describe(self, names: list[str]) -> dict[str, TopicDescription]:
        """Waits until the partitions answer: a new topic takes a moment to reach its brokers."""
        deadline = time.monotonic() + _CREATION_SECONDS
        while True:
            try:
                futures = self.admin.describe_topics(TopicCollection(names), request_timeout=PATIENCE)
                topics = {name: future.result() for name, future in futures.items()}
                self.ends(Place(name, one.id) for name, topic in topics.items() for one in topic.partitions)
                return topics
            except (KafkaException, Unavailable) as error:
                if time.monotonic() > deadline:
                    raise FreshrankError(
                        f"cannot use the topics {self.name('*')}: {explain(error)}"
                    ) from None
                time.sleep(0.1)


def explain(error: Exception | KafkaError) -> str:
    cause = error.args[0] if isinstance(error, KafkaException) else error
    return " ".join((cause.str() if isinstance(cause, KafkaError) else str(cause)).split())
