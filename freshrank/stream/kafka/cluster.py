"""The connection to Kafka: client settings, and the topics, which whoever starts first creates."""

import logging
import math
import time
from collections.abc import Collection, Iterable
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
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, TopicDescription

from freshrank.config import Settings
from freshrank.events import FreshrankError, Unavailable
from freshrank.state.ids import stable_id
from freshrank.stream.kafka.topics import new_topics

log = logging.getLogger(__name__)

PATIENCE = 5.0  # seconds that one request to a broker may take
# The least that a broker allows by default. It is how long a dead member keeps its partitions.
SESSION_SECONDS = 6
MEMBERSHIP = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": SESSION_SECONDS * 1000,
    "heartbeat.interval.ms": 500,
}
_CREATION_SECONDS = 30


class Place(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


class Cluster:
    """Connects and, with `create`, makes the topics. Without `wait`, an absent broker fails it soon."""

    def __init__(self, settings: Settings, wait: bool = False, create: bool = True) -> None:
        self.settings = settings
        self.events, self.items, self.deltas, self.queries, self.answers, self.dead_letters = map(
            self.name, ("events", "items", "deltas", "queries", "answers", "dead-letters")
        )
        self._trouble = "it does not answer; check --brokers and kafka_security"
        self._refused = False
        try:
            self.admin = AdminClient(self.config())
        except KafkaException as error:
            raise FreshrankError(f"bad Kafka settings: {explain(error)}") from None
        existing = self._connect(wait)
        if not create and self.events not in existing:
            raise FreshrankError(
                f"Kafka at {settings.brokers} has no topic {self.events}: check topic_prefix"
            )
        self._topics = self._create_topics(existing)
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
        return self._offsets(places, OffsetSpec.latest())

    def starts(self, places: Iterable[Place]) -> dict[Place, int]:
        """The first offset that Kafka still has of each partition."""
        return self._offsets(places, OffsetSpec.earliest())

    def offsets_since(self, places: Iterable[Place], when: float) -> dict[Place, int]:
        """The first message stamped then or later, in each partition that has one."""
        found = self._offsets(places, OffsetSpec.for_timestamp(max(1, int(when * 1000))))
        return {place: offset for place, offset in found.items() if offset >= 0}

    def sources(self) -> list[Place]:
        """What the learner reads."""
        return self.places(self.items) + self.places(self.events)

    def retention(self) -> float:
        """The seconds after which Kafka itself drops a message of `events`."""
        wanted = [ConfigResource("topic", self.events)]
        (future,) = self.admin.describe_configs(wanted, request_timeout=PATIENCE).values()
        try:
            milliseconds = int(future.result()["retention.ms"].value)
        except KafkaException as error:
            raise self.unavailable(error) from None
        return milliseconds / 1000 if milliseconds > 0 else math.inf

    def delete_before(self, offsets: dict[Place, int]) -> None:
        cuts = [TopicPartition(*place, offset) for place, offset in offsets.items()]
        try:
            for future in self.admin.delete_records(cuts, request_timeout=_CREATION_SECONDS).values():
                future.result()
        except KafkaException as error:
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

    def _offsets(self, places: Iterable[Place], which: OffsetSpec) -> dict[Place, int]:
        futures = self.admin.list_offsets(
            {TopicPartition(*place): which for place in places},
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

    def _note(self, error: KafkaError) -> None:
        self._refused |= error.code() == KafkaError._AUTHENTICATION
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = explain(error).partition(" (after ")[0].split(": ", 1)[-1]

    def _connect(self, wait: bool) -> Collection[str]:
        """The topics that exist. Waiting does not mend a wrong password."""
        told = None
        while True:
            try:
                return self.admin.list_topics(timeout=PATIENCE).topics
            except KafkaException:
                self.admin.poll(0)
            problem = f"cannot reach Kafka at {self.settings.brokers}: {self._trouble}"
            if self._refused or not wait:
                raise FreshrankError(problem)
            if problem != told:
                log.warning("%s; waiting for it", problem)
            told = problem

    def _create_topics(self, existing: Collection[str]) -> dict[str, TopicDescription]:
        wanted = new_topics(self.settings)
        missing = [topic for name, topic in wanted.items() if name not in existing]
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
