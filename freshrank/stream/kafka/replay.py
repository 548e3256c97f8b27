"""Writes a log into Kafka: its items, its profiles, then its events in time order."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from freshrank.events import MAX_TEXT_LENGTH, Event, Invalid, Record, Rejection
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.messages import letter_of, rejected
from freshrank.stream.kafka.sender import Sender
from freshrank.stream.logs.reader import Log


def replay(log: Log, cluster: Cluster, speed: float | None, advance: Callable[[int], None]) -> Counter[str]:
    """Tells `advance` of the events sent. Returns the records that Kafka cannot carry, counted by reason."""
    sender, reasons = Sender(cluster), Counter[str]()

    def send(records: Sequence[Record]) -> None:
        letters = []
        for record in records:
            try:
                letters.append(letter_of(record, cluster))
            except Invalid as error:
                reasons[error.reason] += 1
                rejection = Rejection(0, error.reason, ascii(record)[:MAX_TEXT_LENGTH])
                letters.append(rejected(rejection, "replay", cluster))
        sender.send(letters)

    for records in chain[Sequence[Record]](log.items(), log.profiles()):
        send(records)
    for events in paced(log.events(), speed) if speed else log.events():
        send(events)
        advance(len(events))
    return reasons


def paced(
    batches: Iterable[list[Event]],
    speed: float,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[list[Event]]:
    """The same events, none before its turn when `speed` seconds of the log pass each second."""
    origin = None
    for batch in batches:
        origin = origin or (clock(), batch[0].time)
        due: list[Event] = []
        for event in batch:
            turn = origin[0] + (event.time - origin[1]) / speed
            if due and turn > clock():
                yield due
                due = []
            if (wait := turn - clock()) > 0:
                sleep(wait)
            due.append(event)
        yield due
