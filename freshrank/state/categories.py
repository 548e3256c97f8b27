"""Every category of every item, laid out so that a filter is one pass over one array."""

from collections.abc import Iterable

import numpy as np
from numba import njit

from freshrank.events import Scalar
from freshrank.state.ragged import Ragged, Runs
from freshrank.state.tokens import category_id
from freshrank.state.vocabulary import Vocabulary

_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1
_UNLIMITED = 2**31 - 2


def category_names(value: Scalar | Iterable[Scalar]) -> dict[int, str]:
    """The distinct categories in an attribute or a filter, by their stable ids.

    >>> list(category_names(["Hats", " hats", 7.0, "7", 1.5, ""]).values())
    ['Hats', '7', '1.5']
    """
    names: dict[int, str] = {}
    for one in [value] if isinstance(value, Scalar) else value:
        if name := str(int(one) if isinstance(one, float) and one.is_integer() else one).strip():
            names.setdefault(category_id({"category": name}), name)
    return names


class Categories:
    """A pair holds a category's code in its high bits and an item's row in its low ones.

    Codes are small numbers, private to this copy; stable ids go in and come out.
    """

    def __init__(self) -> None:
        self._pairs, self._codes = Ragged(np.int64), Vocabulary(_UNLIMITED)

    @property
    def count(self) -> int:
        """One more than the highest code."""
        return self._codes.size

    def put(self, rows: np.ndarray, ids: np.ndarray, lengths: np.ndarray) -> None:
        self._put(rows, ids, lengths)
        pairs, starts, _ = self._pairs.arrays
        if self.count > 2 * (len(pairs) + len(starts)):  # so most codes are of categories that no item has
            rows = np.arange(len(starts))
            runs, self._codes = self.take(rows), Vocabulary(_UNLIMITED)
            self._put(rows, *runs)

    def take(self, rows: np.ndarray) -> Runs:
        pairs, lengths = self._pairs.take(rows)
        return self._codes.keys[pairs >> _ROW_BITS], lengths

    def having(self, names: Iterable[Scalar], size: int) -> np.ndarray:
        """[size]: whether each row has any of these categories."""
        wanted = np.zeros(self.count, np.bool_)
        wanted[self._codes.find(np.fromiter(category_names(names), np.int64))] = True
        wanted[0] = False
        return self.having_codes(wanted, size)

    def having_codes(self, wanted: np.ndarray, size: int) -> np.ndarray:
        pairs, starts, _ = self._pairs.arrays
        found = np.zeros(max(size, len(starts)), np.bool_)
        _mark(pairs, wanted, found)
        return found[:size]

    def fit(self, rows: np.ndarray, room: np.ndarray, most: int) -> np.ndarray:
        """Places of the first `most` rows that find `room` [codes] in all their categories, and use it."""
        return _fit(*self._pairs.arrays, rows.astype(np.int64), room, most)

    def _put(self, rows: np.ndarray, ids: np.ndarray, lengths: np.ndarray) -> None:
        codes, _ = self._codes.admit(ids)
        self._codes.changes()  # nothing else would empty its list of touched rows
        self._pairs.put(rows, codes.astype(np.int64) << _ROW_BITS | np.repeat(rows, lengths), lengths)


@njit(cache=True, nogil=True)
def _mark(pairs: np.ndarray, wanted: np.ndarray, found: np.ndarray) -> None:
    for pair in pairs:  # without a branch, which a broad filter would often mispredict
        found[np.uint64(pair & _ROW_MASK)] |= wanted[np.uint64(pair >> _ROW_BITS)]


@njit(cache=True, nogil=True)
def _fit(
    pairs: np.ndarray, starts: np.ndarray, lengths: np.ndarray, rows: np.ndarray, room: np.ndarray, most: int
) -> np.ndarray:
    places, taken = np.empty(min(most, len(rows)), np.int64), 0
    for place, row in enumerate(rows):
        if taken == most:
            break
        own, fits = pairs[starts[row] : starts[row] + lengths[row]], True
        for pair in own:
            fits &= room[pair >> _ROW_BITS] > 0
        if fits:
            for pair in own:
                room[pair >> _ROW_BITS] -= 1
            places[taken] = place
            taken += 1
    return places[:taken]
