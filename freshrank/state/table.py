"""Arrays that share a row index, grow together and know which rows changed."""

import math
from typing import Any, Protocol, runtime_checkable

import numpy as np

Arrays = dict[str, np.ndarray]
_CACHE_LINE = 64


def distinct(*parts: np.ndarray) -> np.ndarray:
    """The parts' values in order, each once. `np.unique` hashes them first, which is several times slower."""
    values = np.sort(np.concatenate(parts))
    first = np.ones(len(values), np.bool_)
    first[1:] = values[1:] != values[:-1]
    return values[first]


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """They start at a cache line, so that a row lies in as few as it can."""
    size = math.prod(shape) * dtype.itemsize
    spare = np.zeros(size + _CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


@runtime_checkable
class Section(Protocol):
    """A part of the model that travels by name in deltas and snapshots."""

    def changes(self) -> Arrays:
        """What a server needs to catch up since the last call; empty if nothing changed."""

    def dump(self) -> Arrays:
        """Everything, with the state that only training needs."""

    def load(self, arrays: Arrays) -> None:
        """Take in the result of `changes` or `dump`."""


class Table:
    """Each keyword is a column: its dtype, then the shape of one row. New rows are zero.

    Columns whose names start with `train_` stay out of `changes`.

    >>> table, copy = Table(count=(np.int32,)), Table(count=(np.int32,))
    >>> table.grow(3); table["count"][2] = 7; table.touch(np.array([2]))
    >>> copy.load(table.changes()); copy["count"][:3].tolist(), table.changes()
    ([0, 0, 7], {})
    """

    def __init__(self, **columns: tuple[Any, ...]) -> None:
        self.size = 1
        self._columns = {name: np.zeros((1, *shape), dtype) for name, (dtype, *shape) in columns.items()}
        self._touched: list[np.ndarray] = []

    def __getitem__(self, name: str) -> np.ndarray:
        """The whole column, with spare rows past `size`. `grow` may replace it."""
        return self._columns[name]

    def grow(self, size: int) -> None:
        self.reserve(size)
        self.size = max(size, self.size)

    def reserve(self, size: int) -> None:
        """The slow part of growing. It changes no row, so other threads may go on reading meanwhile."""
        if size <= self.size:
            return
        for name, column in self._columns.items():
            if size > len(column):
                grown = _aligned_zeros((size + size // 2, *column.shape[1:]), column.dtype)
                # A server's `train_` columns are never written, and so take no memory.
                if column[: self.size].any():
                    grown[: self.size] = column[: self.size]
                self._columns[name] = grown

    def touch(self, rows: np.ndarray) -> None:
        if len(rows):
            self._touched.append(rows)
        if len(self._touched) > 256:
            self._touched = [self.touched()]

    def touched(self) -> np.ndarray:
        """The rows that the next `changes` will hold, in order."""
        if not self._touched:
            return np.zeros(0, np.int32)
        return distinct(*self._touched)

    def reset(self, rows: np.ndarray) -> None:
        if len(rows):
            self.grow(int(rows.max()) + 1)
            for column in self._columns.values():
                column[rows] = 0
            self.touch(rows)

    def changes(self) -> Arrays:
        rows, self._touched = self.touched(), []
        if not len(rows):
            return {}
        return {"rows": rows} | {name: column.take(rows, axis=0) for name, column in self._served().items()}

    def blanks(self, rows: np.ndarray) -> Arrays:
        """Changes that set these rows, in order, to zero in a copy."""
        zeros = {name: np.zeros((len(rows), *c.shape[1:]), c.dtype) for name, c in self._served().items()}
        return {"rows": rows} | zeros

    def dump(self) -> Arrays:
        return {name: column[: self.size] for name, column in self._columns.items()}

    def load(self, arrays: Arrays) -> None:
        rows = arrays.get("rows")
        for name in self._columns.keys() & arrays.keys():
            self.grow(len(arrays[name]) if rows is None else int(rows[-1]) + 1)
            self._columns[name][slice(len(arrays[name])) if rows is None else rows] = arrays[name]

    def _served(self) -> Arrays:
        return {name: column for name, column in self._columns.items() if not name.startswith("train_")}


class Values:
    """A few small arrays of fixed names, which travel whole whenever one has changed."""

    def __init__(self, **arrays: np.ndarray) -> None:
        self._arrays, self._changed = arrays, False

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def touch(self) -> None:
        self._changed = True

    def changes(self) -> Arrays:
        changed, self._changed = self._changed, False
        return {n: a.copy() for n, a in self._arrays.items() if changed and not n.startswith("train_")}

    def dump(self) -> Arrays:
        return self._arrays

    def load(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            self._arrays[name][...] = array
