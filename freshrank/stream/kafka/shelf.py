"""The partitions on a worker's disk, as wholes: who may read one, and how one is copied out or replaced."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from freshrank.learner.intake import Arrival
from freshrank.serving.worker import Worker
from freshrank.state.users import Outcome
from freshrank.stream.kafka.archive import Entries

_OFFSET = b"offset"


class Shelf:
    """Safe to share between threads. A partition's keys count only if its offset is among them."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # A commit writes all that is pending, so none may fall between a batch and its offsets.
        self._writing = threading.Lock()
        self._readers: Counter[int] = Counter()
        self._released = threading.Condition()

    def offset(self, partition: int) -> int:
        """Of the first message that is not applied."""
        for _, value in self._worker.store.scan(_prefix(partition) + _OFFSET):
            return msgspec.msgpack.decode(value, type=int)
        return 0

    def holds(self, partition: int) -> bool:
        return any(self._worker.store.scan(_prefix(partition)))

    def apply(self, arrivals: Sequence[Arrival], offsets: dict[int, int]) -> list[Outcome]:
        with self._writing:
            outcomes = self._worker.apply(arrivals)
            # No sync: what a power cut takes is read from Kafka again.
            self._worker.commit(_offset_entries(offsets), False)
        return outcomes

    @contextmanager
    def reading(self, partition: int) -> Iterator[None]:
        """Keeps the partition from being cleared under a query."""
        with self._released:
            self._readers[partition] += 1
        try:
            yield
        finally:
            with self._released:
                self._readers[partition] -= 1
                self._released.notify_all()

    def copy(self, partition: int) -> tuple[int, Iterator[tuple[bytes, bytes]]]:
        """The offset and the entries of one moment. Later writes do not show in them."""
        entries = self._worker.store.scan(_prefix(partition))
        with self._writing:
            offset, first = self.offset(partition), next(entries, None)

        def rest() -> Iterator[tuple[bytes, bytes]]:
            for some in ([first] if first else [], entries):
                yield from ((key[2:], value) for key, value in some if key[2:] != _OFFSET)

        return offset, rest()

    def clear(self, partition: int) -> None:
        """Call it only when no new query can reach the partition."""
        with self._released:
            self._released.wait_for(lambda: not self._readers[partition])
        with self._writing:
            self._worker.drop(partition)

    def replace(self, partition: int, offset: int, blocks: Iterable[Entries]) -> None:
        """The offset goes last, so what a crash leaves here is cleared by the next owner's start."""
        self.clear(partition)
        prefix = _prefix(partition)
        for block in blocks:
            with self._writing:
                self._worker.commit({prefix + key: value for key, value in block}, False)
        with self._writing:
            self._worker.commit(_offset_entries({partition: offset}), True)


def _prefix(partition: int) -> bytes:
    return partition.to_bytes(2, "big")


def _offset_entries(offsets: dict[int, int]) -> dict[bytes, bytes | None]:
    return {_prefix(partition) + _OFFSET: msgspec.msgpack.encode(at) for partition, at in offsets.items()}
