"""Which worker owns a user. Each member of the workers' group gives its URL as its client id."""

import threading
import time

from confluent_kafka import KafkaException

from freshrank.events import Unavailable
from freshrank.stream.kafka.cluster import PATIENCE, Cluster

GROUP = "workers"
_FRESH_SECONDS = 1.0
_RETRY_SECONDS = 0.2


class Owners:
    """Safe to share between threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._urls: dict[int, str] = {}
        self._asked_at = -_FRESH_SECONDS
        self._asking = threading.Lock()

    def find(self, user: str) -> str:
        partition = self._cluster.partition_of(user)
        known = partition in self._urls
        stale = time.monotonic() - self._asked_at >= (_FRESH_SECONDS if known else _RETRY_SECONDS)
        # One thread asks the broker; the others go on with what is known.
        if stale and self._asking.acquire(blocking=False):
            try:
                self._ask()
            finally:
                self._asking.release()
        if url := self._urls.get(partition):
            return url
        raise Unavailable(f"no worker owns partition {partition} just now")

    def _ask(self) -> None:
        group = self._cluster.name(GROUP)
        try:
            futures = self._cluster.admin.describe_consumer_groups([group], request_timeout=PATIENCE)
            # A rebalancing group shows no assignments, though most partitions stay where they are.
            self._urls = self._urls | {
                one.partition: member.client_id
                for member in futures[group].result().members
                for one in member.assignment.topic_partitions
            }
        except KafkaException:
            pass  # the last known owners are the best guess, and one that is wrong refuses the query
        self._asked_at = time.monotonic()
