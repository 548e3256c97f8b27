"""The event ids seen lately, on disk."""

import math
import struct
import time
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice

from freshrank.state.store import Store

_ARRIVAL = struct.Struct("<d")
_SWEEP_EVERY = 512  # a longer sweep would hold up queries
_EMPTY_HASH = blake2b(digest_size=12)  # a copy is quicker to make than a new one


@dataclass(slots=True)
class _Sweep:
    """How far the search for one partition's expired ids has come."""

    added: int = 0
    cursor: bytes = b""
    oldest: float = math.inf  # of the arrivals that this pass has kept
    resume_at: float = -math.inf  # none can expire sooner


class SeenIds:
    def __init__(self, store: Store, window: float) -> None:
        self._store, self._window = store, window
        self._sweeps: dict[bytes, _Sweep] = {}

    def add(self, partition: bytes, user: str, event_id: str, arrival: float) -> bool:
        """Remember a user's event id; False if it arrived before, within the window."""
        digest = _EMPTY_HASH.copy()
        digest.update(f"{len(user)}:{user}{event_id}".encode())
        key = partition + b"d" + digest.digest()
        if (stored := self._store.get(key)) and self._is_fresh(stored, arrival):
            return False
        self._store.put(key, _ARRIVAL.pack(arrival))
        sweep = self._sweeps.get(partition) or self._sweeps.setdefault(partition, _Sweep())
        sweep.added += 1
        if sweep.added % _SWEEP_EVERY == 0 and arrival >= sweep.resume_at:
            # On Kafka an arrival is a producer's stamp, and one in the future must not expire the others.
            self._sweep(partition, sweep, min(arrival, time.time()))
        return True

    def _is_fresh(self, stored: bytes | None, now: float) -> bool:
        return stored is not None and now - _ARRIVAL.unpack(stored)[0] < self._window

    def _sweep(self, partition: bytes, sweep: _Sweep, now: float) -> None:
        """Visit twice as many ids as were added, so that expired ones stay under half of all."""
        visited = list(islice(self._store.scan(partition + b"d", sweep.cursor), 2 * _SWEEP_EVERY))
        sweep.oldest = min(sweep.oldest, now)
        for key, stored in visited:
            if self._is_fresh(stored, now):
                sweep.oldest = min(sweep.oldest, *_ARRIVAL.unpack(stored))
            elif not self._is_fresh(self._store.get(key), now):  # or it came again since the last commit
                self._store.delete(key)
        if len(visited) == 2 * _SWEEP_EVERY:
            sweep.cursor = visited[-1][0]
        else:
            sweep.cursor, sweep.oldest, sweep.resume_at = b"", math.inf, sweep.oldest + self._window
