"""A run of values of any length for each row, all in one array, so that a row costs no Python object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from freshrank.state.table import Table

Runs = tuple[np.ndarray, np.ndarray]  # the runs' values end to end, and their lengths


class Ragged:
    """A replaced run is zeroed at once, and its room is taken back when the array is full.

    >>> ragged = Ragged(np.int64)
    >>> ragged.put(np.array([2, 1]), np.array([7, 8, 9]), np.array([2, 1]))
    >>> [part.tolist() for part in ragged.take(np.arange(3))]
    [[9, 7, 8], [0, 1, 2]]
    """

    def __init__(self, dtype: Any) -> None:
        self._places = Table(start=(np.int64,), length=(np.int32,))
        self._values, self._end = np.zeros(0, dtype), 0

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, with zeros between the runs, and each row's start and length."""
        size = self._places.size
        return self._values[: self._end], self._places["start"][:size], self._places["length"][:size]

    def put(self, rows: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> None:
        """Replace the runs of these distinct rows."""
        self._places.grow(int(rows.max(initial=0)) + 1)
        _zero(*self.arrays, rows.astype(np.int64))
        self._places["length"][rows] = 0
        if self._end + len(values) > len(self._values):
            self._make_room(len(values))
        self._append(rows, values, lengths)

    def take(self, rows: np.ndarray) -> Runs:
        lengths = self._places["length"][rows]  # first, as compiled code checks no bounds
        return _gather(*self.arrays, rows.astype(np.int64)), lengths

    def _make_room(self, more: int) -> None:
        rows = np.arange(self._places.size)
        values, lengths = self.take(rows)
        # Room by the rows too, or a table of mostly empty runs would be passed over at every put.
        self._values, self._end = np.zeros((len(values) + more) * 3 // 2 + len(rows) // 8, values.dtype), 0
        self._append(rows, values, lengths)

    def _append(self, rows: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> None:
        self._places["start"][rows] = self._end + np.cumsum(lengths) - lengths
        self._places["length"][rows] = lengths
        self._values[self._end : self._end + len(values)] = values
        self._end += len(values)


class Texts(Ragged):
    def __init__(self) -> None:
        super().__init__(np.uint8)

    def __getitem__(self, row: int) -> str:
        return self.read(np.array([row]))[0]

    def write(self, rows: np.ndarray, texts: Sequence[str]) -> None:
        encoded = [text.encode() for text in texts]
        self.put(rows, np.frombuffer(b"".join(encoded), np.uint8), np.array([*map(len, encoded)], np.int32))

    def read(self, rows: np.ndarray) -> list[str]:
        values, lengths = self.take(rows)
        data, ends = values.tobytes(), np.cumsum(lengths).tolist()
        return [data[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]


@njit(cache=True, nogil=True)
def _zero(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        for place in range(starts[row], starts[row] + lengths[row]):
            values[place] = 0


@njit(cache=True, nogil=True)
def _gather(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, rows: np.ndarray) -> np.ndarray:
    total = 0
    for row in rows:
        total += lengths[row]
    gathered, filled = np.empty(total, values.dtype), 0
    for row in rows:
        for place in range(starts[row], starts[row] + lengths[row]):
            gathered[filled] = values[place]
            filled += 1
    return gathered
