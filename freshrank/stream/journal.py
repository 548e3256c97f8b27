"""The embedded transport's log: what the learner has yet to checkpoint, and what was rejected.

It lives in the worker's store, so a record enters the journal and its user's history in one commit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec

from freshrank.events import Record, Rejection
from freshrank.state.store import Store, named

EVENTS, ITEMS, _REJECTED = "events", "items", "rejected"
KEPT_REJECTIONS = 100_000
Writes = dict[bytes, bytes | None]
_ENTRY = msgspec.msgpack.Decoder(tuple[float, list[Record]])
_REJECTION = msgspec.msgpack.Decoder(Rejection)
_ENDS, _REASONS = named("journal ends"), named("reasons")


class Journal:
    """Each log is a run of entries, each keyed by the position that follows its last record."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.ends: Counter[str] = Counter(store.read(_ENDS, dict[str, int]))
        self.reasons: Counter[str] = Counter(store.read(_REASONS, dict[str, int]))

    def append(self, log: str, records: Sequence[Record], arrival: float) -> Writes:
        if not records:
            return {}
        self.ends[log] += len(records)
        return {_key(log, self.ends[log]): msgspec.msgpack.encode((arrival, records))} | self._save_ends()

    def read(self, log: str, position: int) -> Iterator[tuple[list[Record], float]]:
        """The records from `position` on, in runs that arrived together, with their arrival."""
        for key, entry in self._store.scan(_prefix(log), _key(log, position + 1)):
            arrival, records = _ENTRY.decode(entry)
            yield records[-(_position(key) - position) :], arrival

    def trim(self, log: str, position: int) -> Writes:
        """Drop the entries that lie wholly before `position`."""
        keys = (key for key, _ in self._store.scan(_prefix(log)))
        return dict.fromkeys(takewhile(lambda key: _position(key) <= position, keys))

    def reject(self, rejections: Sequence[Rejection]) -> Writes:
        """Count each by its reason, and keep it until KEPT_REJECTIONS others have come."""
        writes: Writes = {}
        for rejection in rejections:
            self.ends[_REJECTED] += 1
            self.reasons[rejection.reason] += 1
            writes[_key(_REJECTED, self.ends[_REJECTED])] = msgspec.msgpack.encode(rejection)
            if self.ends[_REJECTED] > KEPT_REJECTIONS:
                writes[_key(_REJECTED, self.ends[_REJECTED] - KEPT_REJECTIONS)] = None
        return writes and writes | {_REASONS: msgspec.msgpack.encode(dict(self.reasons))} | self._save_ends()

    def rejections(self) -> list[Rejection]:
        return [_REJECTION.decode(entry) for _, entry in self._store.scan(_prefix(_REJECTED))]

    def _save_ends(self) -> Writes:
        return {_ENDS: msgspec.msgpack.encode(dict(self.ends))}


def _prefix(log: str) -> bytes:
    return named(f"journal/{log}/")


def _key(log: str, position: int) -> bytes:
    return _prefix(log) + position.to_bytes(8, "big")


def _position(key: bytes) -> int:
    return int.from_bytes(key[-8:], "big")
