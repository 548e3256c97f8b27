"""What the learner reads: the items first, then the events of all partitions in time order."""

import logging
import time
from typing import NamedTuple

from confluent_kafka import Message

from freshrank.events import Event, Invalid, Item, Unavailable, UserRecord
from freshrank.stream.kafka.cluster import Cluster, Place
from freshrank.stream.kafka.merge import Merge, Time
from freshrank.stream.kafka.messages import dead_letter, is_copy, read_item, read_record
from freshrank.stream.kafka.reader import Reader, partitions
from freshrank.stream.kafka.sender import Letter, locate

log = logging.getLogger(__name__)

# A producer's batch reaches its partitions one after another. So the partitions' ends are asked for
# this often, and a message waits for the second asking: by then its earlier siblings have landed too.
_SETTLE_SECONDS = 0.2
# As messages wait that long anyway, the broker is spared a fetch for each few.
_IN_BATCHES = {"fetch.min.bytes": 1 << 16}
# Entries held for all partitions together; one that has more than its share is paused.
_MOST_HELD = 120_000
_LEAST_SHARE = 512


class Dead(NamedTuple):
    reason: str
    letter: Letter


class Entry(NamedTuple):
    place: Place
    offset: int
    content: tuple[UserRecord, float] | Item | Dead | None


class Feed:
    def __init__(self, cluster: Cluster, position: dict[str, int]) -> None:
        self._cluster, self._reader = cluster, Reader(cluster, _IN_BATCHES)
        self._items = cluster.places(cluster.items)
        places = cluster.sources()
        self._reader.add({place: position.get(str(place), 0) for place in places})
        self._merge: Merge[Place, Entry] = Merge()
        self._share = max(_LEAST_SHARE, _MOST_HELD // cluster.partitions)
        self._paused: set[Place] = set()
        self._settled, self._ends = dict.fromkeys(places, 0), cluster.ends(places)
        self._asked_at, self._connected = time.monotonic(), True

    @property
    def lag(self) -> int:
        unread = (end - self._reader.next[place] for place, end in self._ends.items())
        return len(self._merge) + sum(count for count in unread if count > 0)

    @property
    def known(self) -> int:
        """The sum of the offsets up to which `lag` counts."""
        return sum(max(end, self._reader.next[place]) for place, end in self._ends.items())

    @property
    def caught_up(self) -> bool:
        return self._connected and not self.lag

    @property
    def skipped(self) -> int:
        return self._reader.skipped

    def read(self, wait: float) -> list[Entry]:
        """Take in what has come. Returns the entries of the items topic, which wait for nothing."""
        self._ask_for_ends()
        items = []
        for message in self._reader.read(wait):
            entry = Entry(*locate(message), self._open(message))
            if entry.place in self._items:
                items.append(entry)
            else:
                self._merge.add(entry.place, entry, _time_of(entry))
        self._pause_and_resume()
        return items

    def take(self, count: int) -> list[Entry]:
        """Up to `count` entries of the events topic: those that no unread message can precede."""
        unread = [place for place, end in self._ends.items() if self._reader.next[place] < end]
        taken: list[Entry] = []
        if any(place in unread for place in self._items):
            return taken
        while len(taken) < count and (place := self._merge.choose(unread)):
            if self._merge.peek(place).offset >= self._settled[place]:
                break
            taken.append(self._merge.pop(place))
        return taken

    def close(self) -> None:
        self._reader.close()

    def _open(self, message: Message) -> tuple[UserRecord, float] | Item | Dead | None:
        try:
            if message.topic() == self._cluster.items:
                return read_item(message)
            # The learner reads every partition, so it has the original of whatever a worker moves.
            return None if is_copy(message) else read_record(message)
        except Invalid as error:
            return Dead(error.reason, dead_letter(message, error, self._cluster))

    def _ask_for_ends(self) -> None:
        if time.monotonic() - self._asked_at < _SETTLE_SECONDS:
            return
        try:
            self._settled, self._ends, self._connected = self._ends, self._cluster.ends(self._ends), True
        except Unavailable as error:
            if self._connected:
                log.warning("%s; waiting for it", error)
            self._connected = False
        self._asked_at = time.monotonic()

    def _pause_and_resume(self) -> None:
        full = {place for place in self._ends if self._merge.held(place) >= self._share} - self._paused
        low = {place for place in self._paused if self._merge.held(place) < self._share // 2}
        if full:
            self._reader.consumer.pause(partitions(full))
        if low:
            self._reader.consumer.resume(partitions(low))
        self._paused = (self._paused | full) - low


def _time_of(entry: Entry) -> Time | None:
    match entry.content:
        case (Event() as event, float(arrival)):
            # Nothing happens after it arrives; believing so would keep a live stream ahead of it for ever.
            return min(event.time, arrival), event.time, arrival
    return None
