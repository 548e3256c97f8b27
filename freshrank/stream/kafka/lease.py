"""The right to be the learner: the one partition of `deltas`, as a member of a consumer group.

The sticky assignor leaves the partition with a live holder, who renews the lease by committing a token and
a count. A member without the partition watches those: the group may also have given it to one that has died.
"""

import logging
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from freshrank.events import FreshrankError, Unavailable
from freshrank.stream.kafka.cluster import MEMBERSHIP, PATIENCE, SESSION_SECONDS, Cluster, explain

log = logging.getLogger(__name__)

# The group accepts a commit only from a member, and then keeps that member for a whole session.
_VALID_SECONDS = SESSION_SECONDS - 2
_RENEW_SECONDS = 0.5
_QUIET_SECONDS = 2 * SESSION_SECONDS


class Lease:
    """A thread of its own renews it, so that no slow step of the learner lets it lapse."""

    def __init__(self, cluster: Cluster, stop: threading.Event) -> None:
        self._topic, self._stop, self._token = cluster.deltas, stop, uuid.uuid4().hex
        self._consumer = Consumer(
            cluster.config() | MEMBERSHIP | {"group.id": cluster.name("learner"), "enable.auto.commit": False}
        )
        self._consumer.subscribe([self._topic], self._assign, self._revoke, self._revoke)
        self._joined = self._assigned = self._lapsed = self._closed = False
        self._renewals = 0
        self._last_seen: str | None = None
        self._renewed_at: float | None = None
        self._thread = ThreadPoolExecutor(1, "lease")
        self._keeping = self._thread.submit(self._keep)

    def check(self) -> None:
        """Fails if the lease is another learner's."""
        if self._keeping.done():
            self._keeping.result()

    def hold(self) -> None:
        """Returns when no other learner can start for some seconds. Call it before each shared write."""
        since, told = time.monotonic(), False
        while True:
            self.check()
            if self._assigned and not self._lapsed and self._age() < _VALID_SECONDS:
                return
            waited = time.monotonic() - since
            if self._stop.is_set() and waited > _QUIET_SECONDS:
                raise Unavailable("stopped without a checkpoint: Kafka did not confirm the learner's lease")
            if waited > _QUIET_SECONDS and not told:
                log.warning("waiting for Kafka to confirm the learner's lease")
                told = True
            time.sleep(0.02)

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown()
        self._consumer.close()

    def _age(self) -> float:
        return float("inf") if self._renewed_at is None else time.monotonic() - self._renewed_at

    def _keep(self) -> None:
        while not self._closed:
            notice = self._consumer.poll(0.05)
            if notice is not None and (error := notice.error()):
                log.warning("Kafka: %s", explain(error))
            with suppress(KafkaException):  # a rebalance or an outage; `hold` waits meanwhile
                if self._joined and (self._lapsed or not self._assigned):
                    self._look_for_another()
                if self._assigned and self._age() >= _RENEW_SECONDS:
                    self._renew()

    def _look_for_another(self) -> None:
        (last,) = self._consumer.committed([TopicPartition(self._topic, 0)], PATIENCE)
        mark = last.metadata or ""
        if mark.startswith(self._token):
            return
        if mark and self._lapsed:  # even if it has gone again
            raise FreshrankError(
                f"another learner has taken over {self._topic} while this one was out of touch"
            )
        if self._last_seen not in (None, mark):
            raise FreshrankError(
                f"another learner is running on {self._topic}: stop it, or set another topic_prefix"
            )
        self._last_seen = mark

    def _renew(self) -> None:
        self._renewals += 1
        asked_at, mark = time.monotonic(), f"{self._token} {self._renewals}"
        self._consumer.commit(offsets=[TopicPartition(self._topic, 0, 0, mark)], asynchronous=False)
        self._renewed_at, self._lapsed = asked_at, False

    def _assign(self, consumer: Consumer, given: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(one.topic, one.partition, OFFSET_END) for one in given])
        consumer.pause(given)
        self._assigned |= any(one.partition == 0 for one in given)
        self._joined = True

    def _revoke(self, _: Consumer, taken: list[TopicPartition]) -> None:
        if any(one.partition == 0 for one in taken):
            self._assigned, self._lapsed = False, self._renewed_at is not None
