"""The event ids seen lately, on disk."""

import struct
from hashlib import blake2b
from itertools import islice

from freshrank.state.store import Store

_ARRIVAL = struct.Struct("<d")
_SWEEP_EVERY = 4096


class SeenIds:
    def __init__(self, store: Store, window: float) -> None:
        self._store, self._window = store, window
        self._added: dict[bytes, int] = {}
        self._cursors: dict[bytes, bytes] = {}

    def add(self, partition: bytes, user: str, event_id: str, arrival: float) -> bool:
        """Remember a user's event id; False if it arrived before, within the window."""
        key = partition + b"d" + blake2b(f"{len(user)}:{user}{event_id}".encode(), digest_size=12).digest()
        if self._is_fresh(self._store.get(key), arrival):
            return False
        self._store.put(key, _ARRIVAL.pack(arrival))
        self._added[partition] = self._added.get(partition, 0) + 1
        if self._added[partition] % _SWEEP_EVERY == 0:
            self._sweep(partition, arrival)
        return True

    def _is_fresh(self, stored: bytes | None, now: float) -> bool:
        return stored is not None and now - _ARRIVAL.unpack(stored)[0] < self._window

    def _sweep(self, partition: bytes, now: float) -> None:
        """Visit twice as many ids as were added, so that expired ones stay under half of all."""
        entries = self._store.scan(partition + b"d", self._cursors.get(partition, b""))
        visited = list(islice(entries, 2 * _SWEEP_EVERY))
        self._cursors[partition] = visited[-1][0] if len(visited) == 2 * _SWEEP_EVERY else b""
        for key, stored in visited:
            # The second look is for an id that came again since the last commit.
            if not self._is_fresh(stored, now) and not self._is_fresh(self._store.get(key), now):
                self._store.delete(key)
