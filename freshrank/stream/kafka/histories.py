"""A worker's share of the events topic, which it applies to its users' histories."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec
from confluent_kafka import Consumer, Message, TopicPartition

from freshrank.events import Invalid, Unavailable
from freshrank.learner.intake import Arrival
from freshrank.serving.worker import Worker
from freshrank.state.store import named
from freshrank.state.users import STORED
from freshrank.stream.kafka.archive import Archive
from freshrank.stream.kafka.cluster import MEMBERSHIP, Cluster, Place
from freshrank.stream.kafka.messages import dead_letter, moved, read_record
from freshrank.stream.kafka.owners import GROUP, Claims
from freshrank.stream.kafka.reader import Reader
from freshrank.stream.kafka.restoring import Restorer
from freshrank.stream.kafka.saving import Saver
from freshrank.stream.kafka.sender import Letter, Sender, Written, locate
from freshrank.stream.kafka.shelf import Shelf

log = logging.getLogger(__name__)

_IDENTITY = named("topic")
_POLL_SECONDS = 0.2
_AT_ONCE = 5000  # in one commit, which writes a user's chunk once however many of the messages are theirs
_REPEATS_KEPT = 100_000
# After a move, not for each query: those that wait hold the threads that the other partitions need.
_QUERY_WAIT_SECONDS = 1.0


class Histories:
    """`step` is for one thread. The rest is for any, and sees only what has been applied."""

    def __init__(
        self,
        cluster: Cluster,
        worker: Worker,
        sender: Sender,
        url: str,
        archive: Callable[[], Archive | None],
    ) -> None:
        self._cluster, self._shelf, self._sender = cluster, Shelf(worker), sender
        cluster.check_identity(worker.store.read(_IDENTITY, dict[str, int]) or cluster.identity(), "worker")
        worker.commit({_IDENTITY: msgspec.msgpack.encode(cluster.identity())}, sync=True)
        self._restorer = Restorer(cluster, self._shelf, archive)
        self.saver = Saver(cluster, self._shelf, self._restorer, archive, lambda: self.owned)
        self._reader = Reader(cluster, MEMBERSHIP | {"group.id": cluster.name(GROUP)})
        self._reader.consumer.subscribe([cluster.events], self._assign, self._revoke, self._lose)
        self._claims = Claims(self._reader, url)
        self._restoring: set[int] = set()
        self._cut_off: dict[Place, int] = {}
        self._repeats: OrderedDict[Written, None] = OrderedDict()
        self._changed = threading.Condition()
        self._applied: dict[Place, int] = {}
        self._wait_until = time.monotonic() + _QUERY_WAIT_SECONDS
        self.joined, self.lag = False, 0
        self.owned: list[int] = []
        self.catching_up: frozenset[int] = frozenset()

    @property
    def skipped(self) -> int:
        return self._reader.skipped

    def step(self, stop: threading.Event) -> None:
        for partition, offset in self._restorer.finished().items():
            if self._reader.release(Place(self._cluster.events, partition), offset):
                self._restorer.cancel(partition)
                self._restoring.remove(partition)
                self._claims.start_over()
        if messages := self._reader.read(_POLL_SECONDS / 10 if self._restoring else _POLL_SECONDS, _AT_ONCE):
            self._apply(messages, stop)
        self.lag = self._reader.lag()
        self._show()
        self._claims.renew(now=stop.is_set())

    @contextmanager
    def serving(self, partition: int) -> Iterator[None]:
        """Within it, the partition is this worker's and whole."""
        with ExitStack() as held:
            with self._changed:
                if not self._changed.wait_for(
                    lambda: partition in self.owned and partition not in self.catching_up,
                    self._wait_until - time.monotonic(),
                ):
                    raise Unavailable(
                        f"partition {partition}, which holds this user, is moving or catching up"
                    )
                held.enter_context(self._shelf.reading(partition))
            yield

    def wait_until_applied(self, written: Sequence[Written], seconds: float) -> int:
        """Waits for those of the messages that are this worker's; returns how many were repeats."""
        last = dict(sorted(written))
        with self._changed:
            self._changed.wait_for(
                lambda: all(self._applied.get(place, offset + 1) > offset for place, offset in last.items()),
                seconds,
            )
        return sum(one in self._repeats for one in written)

    def close(self) -> None:
        """Leaves the group. It may be called twice."""
        self._reader.close()
        self._restorer.close()

    def _apply(self, messages: list[Message], stop: threading.Event) -> None:
        """The order: copies of misplaced records reach Kafka; then state and offsets land in one commit."""
        arrivals: list[Arrival] = []
        own: list[Message] = []
        letters: list[Letter] = []
        lasts, partition_of = {}, self._cluster.partition_of
        for message in messages:
            partition = message.partition() or 0
            lasts[partition] = message
            try:
                arrival = read_record(message)
            except Invalid:
                continue  # the learner counts it and writes its dead letter
            if partition_of(arrival[0].user) == partition:
                arrivals.append(arrival)
                own.append(message)
                continue
            place, offset = locate(message)
            # An earlier owner may have moved it longer ago than ids are remembered.
            if offset >= self._claims.inherited(place):
                letters.append(self._copy(arrival, message))
        self._sender.insist(letters, stop)
        ends = {partition: locate(last)[1] + 1 for partition, last in lasts.items()}
        for message, outcome in zip(own, self._shelf.apply(arrivals, ends), strict=True):
            if outcome is not STORED:
                self._repeats[locate(message)] = None
        while len(self._repeats) > _REPEATS_KEPT:
            self._repeats.popitem(last=False)

    def _copy(self, arrival: Arrival, message: Message) -> Letter:
        try:
            return moved(arrival[0], message, self._cluster)
        except Invalid as error:
            return dead_letter(message, error, self._cluster)

    def _assign(self, _: Consumer, given: list[TopicPartition]) -> None:
        self._reader.hold([Place(one.topic, one.partition) for one in given])
        self._restoring.update(one.partition for one in given)
        self._claims.start_over()
        self._cut_off = {}
        self._wait_until = time.monotonic() + _QUERY_WAIT_SECONDS
        self._show()  # first, so that no query is let in to what the restorer replaces
        for one in given:
            self._restorer.start(one.partition)
        self.joined = True
        if given:
            log.info("owns partitions %s", self.owned)

    def _revoke(self, _: Consumer, taken: list[TopicPartition]) -> None:
        """Their state stays, with its offsets, in case they come back soon."""
        for one in taken:
            self._restorer.cancel(one.partition)
            self._restoring.discard(one.partition)
        self._reader.remove([Place(one.topic, one.partition) for one in taken])
        self._show()

    def _lose(self, consumer: Consumer, taken: list[TopicPartition]) -> None:
        """Kafka is out of reach. Until it says who owns them, the histories are served as they stand."""
        log.warning("lost touch with the workers' group: serving the histories as they stand")
        whole = self._applied.keys() - self._reader.catching_up.keys()
        self._cut_off = {place: self._applied[place] for place in whole}
        self._revoke(consumer, taken)

    def _show(self) -> None:
        with self._changed:
            behind = {place.partition for place in self._reader.catching_up}
            self._applied = self._cut_off | self._reader.next
            self.catching_up = frozenset(behind | self._restoring)
            self.owned = sorted({place.partition for place in self._applied} | self._restoring)
            self._changed.notify_all()
