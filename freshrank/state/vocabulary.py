"""Stable ids to table rows: no preset size, no shared rows, and a capacity."""

from collections.abc import Callable

import numpy as np
from numba import njit

from freshrank.state.table import Arrays, Table, distinct

RowsHook = Callable[[np.ndarray], None]


class Vocabulary:
    """Row 0 stands for padding and for every unknown id.

    At `capacity`, the least recently admitted sixteenth goes. `on_drop` hooks are told of rows that
    lose their id, so that nothing of it passes to the next.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.on_drop: list[RowsHook] = []
        self._table = Table(key=(np.int64,), train_used=(np.int64,))
        self._slots = np.zeros(64, np.int32)
        self._free = np.zeros(0, np.int32)
        self._turn = 0

    @property
    def size(self) -> int:
        """One more than the highest row."""
        return self._table.size

    @property
    def keys(self) -> np.ndarray:
        """Each row's id; 0 where the row is free."""
        return self._table["key"][: self.size]

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The first arguments of `find_rows`, for compiled code."""
        return self._slots, self._table["key"]

    def find(self, ids: np.ndarray) -> np.ndarray:
        return find_rows(*self.arrays, ids.ravel()).reshape(ids.shape)

    def next_turn(self) -> None:
        """Rows admitted since the last call are in use and are never evicted; this releases them."""
        self._turn += 1

    def admit(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `ids`, and those of them that are new. An id that finds no room gets row 0."""
        rows = self.find(ids)
        self._table["train_used"][rows] = self._turn
        new_ids = distinct(ids[(rows == 0) & (ids != 0)])
        if not len(new_ids):
            return rows, self._free[:0]
        new = self._allot(len(new_ids))
        self._table["train_used"][new] = self._turn
        self._assign(new, new_ids[: len(new)])
        self._table.touch(new)
        return self.find(ids), new

    def drop(self, rows: np.ndarray) -> None:
        rows = distinct(rows[rows > 0])
        self._assign(rows, np.zeros(len(rows), np.int64))
        self._table.touch(rows)
        self._free = distinct(self._free, rows).astype(np.int32)
        for hook in self.on_drop:
            hook(rows)

    def changes(self) -> Arrays:
        return self._table.changes()

    def dump(self) -> Arrays:
        return self._table.dump()

    def load(self, arrays: Arrays) -> None:
        if "rows" in arrays:
            self._table.grow(int(arrays["rows"][-1]) + 1)
            self._assign(arrays["rows"], arrays["key"])
            return
        self._table.load(arrays)
        self._rehash()
        self._free = np.flatnonzero(self.keys == 0)[1:].astype(np.int32)
        self._turn = int(self._table["train_used"].max()) + 1

    def _allot(self, count: int) -> np.ndarray:
        unused = max(0, self.capacity + 1 - self.size)
        missing = count - len(self._free) - unused
        if missing > 0:
            used = self._table["train_used"][: self.size]
            idle = np.flatnonzero((self.keys != 0) & (used < self._turn))
            self.drop(idle[np.argsort(used[idle], kind="stable")[: max(missing, self.capacity // 16)]])
        reused, self._free = self._free[:count], self._free[count:]
        added = np.arange(self.size, self.size + min(count - len(reused), unused), dtype=np.int32)
        self._table.grow(self.size + len(added))
        return np.concatenate([reused, added])

    def _assign(self, rows: np.ndarray, ids: np.ndarray) -> None:
        if 3 * self.size > len(self._slots):
            self._rehash()
        _remove(self._slots, self._table["key"], rows.astype(np.int32))
        self._table["key"][rows] = ids
        _insert(self._slots, self._table["key"], rows.astype(np.int32))

    def _rehash(self) -> None:
        self._slots = np.zeros(1 << (4 * self.size).bit_length(), np.int32)
        _insert(self._slots, self._table["key"], np.arange(self.size, dtype=np.int32))


# Open addressing with linear probing. Ids are hashes already, so their low bits pick the slot.


@njit(cache=True, nogil=True, inline="always")
def _probe(slots: np.ndarray, keys: np.ndarray, key: int) -> int:
    slot = key & (len(slots) - 1)
    while slots[slot] != 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@njit(cache=True, nogil=True)
def find_rows(slots: np.ndarray, keys: np.ndarray, ids: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(ids), np.int32)
    for i in range(len(ids)):
        if ids[i] != 0:
            rows[i] = slots[_probe(slots, keys, ids[i])]
    return rows


@njit(cache=True, nogil=True)
def _insert(slots: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        if keys[row] != 0:
            slots[_probe(slots, keys, keys[row])] = row


@njit(cache=True, nogil=True)
def _remove(slots: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        if keys[row] != 0:
            slot = _probe(slots, keys, keys[row])
            slots[slot] = 0
            # Whatever had probed past the gap must be placed again.
            slot = (slot + 1) & (len(slots) - 1)
            while slots[slot] != 0:
                moved = slots[slot]
                slots[slot] = 0
                slots[_probe(slots, keys, keys[moved])] = moved
                slot = (slot + 1) & (len(slots) - 1)
