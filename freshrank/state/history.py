"""One user's actions in (time, arrival) order, stored in chunks so that an append rewrites little."""

import numpy as np
from msgspec import Struct

from freshrank.config import MAX_HISTORY
from freshrank.events import Attributes, Event
from freshrank.state.ids import HIDE_CODE
from freshrank.state.store import Store

CHUNK = 128
# `serial` counts the user's events as they arrive, so it tells what was known when.
ACTION = np.dtype(
    [("time", "<f8"), ("item", "<i8"), ("action", "<i4"), ("context", "<i4"), ("serial", "<i8")]
)


class Header(Struct, array_like=True, gc=False):
    first_chunk: int = 0
    length: int = 0
    serial: int = 0
    profile: Attributes | None = None
    deleted_at: float | None = None
    name: str | None = None  # kept with a profile, since such a user may have no event to tell it
    has_old_hides: bool = False


class History:
    __slots__ = ("_buffer", "_latest", "_saved", "_store", "header", "key")

    def __init__(self, store: Store, key: bytes) -> None:
        self.key = key
        self._store = store
        self.header: Header = store.read(key, Header) or Header()
        chunks = (store.get(self._chunk_key(start)) or b"" for start in range(0, self.header.length, CHUNK))
        self._buffer = np.frombuffer(bytearray().join(chunks), ACTION)
        self._saved = self.header.length
        self._latest = float(self._buffer["time"][-1]) if self._saved else -np.inf

    @property
    def actions(self) -> np.ndarray:
        """The latest MAX_HISTORY actions, oldest first: a view, valid until the next change."""
        length = self.header.length
        return self._buffer[max(0, length - MAX_HISTORY) : length]

    @property
    def is_deleted(self) -> bool:
        """Whether the user was deleted and has not acted since."""
        return self.header.deleted_at is not None and not self.header.length

    def hidden(self) -> np.ndarray:
        """The stable ids of the items that the user hid. Up to MAX_HISTORY of them outlast their actions."""
        return self._hidden_before(self.header.length)

    def event(self, serial: int) -> Event | None:
        """An action's whole event, where those are kept."""
        return self._store.read(self.event_key(serial), Event)

    def event_key(self, serial: int) -> bytes:
        return self.key + b"e" + serial.to_bytes(6, "big")

    def add(self, time: float, item: int, action: int, context: int) -> int:
        """Put an action in its place in time; returns its serial."""
        header = self.header
        length = place = header.length
        if length == len(self._buffer):
            grown = np.zeros(length + max(4, length // 2), ACTION)
            grown[:length] = self._buffer
            self._buffer = grown
        if time < self._latest:
            place = int(np.searchsorted(self._buffer["time"][:length], time, side="right"))
            self._buffer[place + 1 : length + 1] = self._buffer[place:length]
            self._saved = min(self._saved, place)
        else:
            self._latest = time
        self._buffer[place] = time, item, action, context, header.serial
        header.length += 1
        header.serial += 1
        return header.serial - 1

    def trim(self) -> list[int]:
        """Drop the oldest chunk once it is wholly past the cap; returns the serials that went."""
        if self.header.length < MAX_HISTORY + CHUNK:
            return []
        if (self._buffer["action"][:CHUNK] == HIDE_CODE).any():
            self._store.put(self.key + b"h", self._hidden_before(CHUNK)[-MAX_HISTORY:].tobytes())
            self.header.has_old_hides = True
        return self._drop(CHUNK)

    def clear(self) -> list[int]:
        self._store.delete(self.key + b"h")
        self._latest, self.header.has_old_hides = -np.inf, False
        return self._drop(self.header.length)

    def save(self) -> None:
        length = self.header.length
        if self._saved < length:
            for start in range(self._saved - self._saved % CHUNK, length, CHUNK):
                self._store.put(
                    self._chunk_key(start), self._buffer[start : min(start + CHUNK, length)].tobytes()
                )
        self._store.write(self.key, self.header)
        self._saved = length

    def _hidden_before(self, place: int) -> np.ndarray:
        actions = self._buffer[:place]
        hidden = actions["item"][actions["action"] == HIDE_CODE]
        if not self.header.has_old_hides:
            return hidden
        return np.r_[np.frombuffer(self._store.get(self.key + b"h") or b"", "<i8"), hidden]

    def _drop(self, count: int) -> list[int]:
        serials = self._buffer["serial"][:count].tolist()
        for start in range(0, count, CHUNK):
            self._store.delete(self._chunk_key(start))
        self._buffer = self._buffer[count:].copy()
        self.header.first_chunk += count // CHUNK
        self.header.length -= count
        self._saved = max(0, self._saved - count)
        return serials

    def _chunk_key(self, start: int) -> bytes:
        return self.key + b"c" + (self.header.first_chunk + start // CHUNK).to_bytes(6, "big")
