"""Hard SIM's search: the latest k actions of the candidate's category, by a scan or an inverted index."""

from collections.abc import Iterable

import numpy as np
from numba import njit

from freshrank.state.table import Arrays

CATEGORY, SERIAL = 0, 1
_EMPTY = np.zeros((0, 2), np.int64)


class Postings:
    """The inverted index: a user's stable id → (category, serial) lines, by category and then latest first.

    A line only points at an action. One whose action has left the history finds nothing.
    """

    def __init__(self) -> None:
        self._lines: dict[int, np.ndarray] = {}
        self._touched: set[int] = set()

    def users(self) -> set[int]:
        return set(self._lines)

    def put(self, user: int, lines: np.ndarray = _EMPTY) -> None:
        if not np.array_equal(lines, self._lines.get(user, _EMPTY)):
            self._keep(user, lines)
            self._touched.add(user)

    def replace(self, other: "Postings") -> None:
        for user in self.users() | other.users():
            self.put(user, other._lines.get(user, _EMPTY))

    def gather(self, users: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """These users' lines in one array, and [users + 1] bounds between them."""
        lists = [_EMPTY, *(self._lines.get(user, _EMPTY) for user in users)]
        return np.concatenate(lists), np.cumsum([len(lines) for lines in lists])

    def changes(self) -> Arrays:
        touched, self._touched = self._touched, set()
        return self._pack(sorted(touched)) if touched else {}

    def dump(self) -> Arrays:
        return self._pack(sorted(self._lines))

    def load(self, arrays: Arrays) -> None:
        bounds = arrays["bounds"].tolist()
        for user, start, stop in zip(arrays["users"].tolist(), bounds, bounds[1:], strict=False):
            self._keep(user, arrays["lines"][start:stop].copy())

    def _keep(self, user: int, lines: np.ndarray) -> None:
        if len(lines):
            self._lines[user] = lines
        else:
            self._lines.pop(user, None)

    def _pack(self, users: list[int]) -> Arrays:
        lines, bounds = self.gather(users)
        return {"users": np.array(users, np.int64), "bounds": bounds, "lines": lines}


@njit(cache=True, nogil=True)
def invert(categories: np.ndarray, serials: np.ndarray) -> np.ndarray:
    """One user's lines, from the categories and serials of their actions, oldest first."""
    lines = np.empty((len(serials), 2), np.int64)
    for i, action in enumerate(len(serials) - 1 - np.argsort(categories[::-1].copy(), kind="mergesort")):
        lines[i, CATEGORY], lines[i, SERIAL] = categories[action], serials[action]
    return lines


@njit(cache=True, nogil=True)
def scan_top_k(categories: np.ndarray, lengths: np.ndarray, wanted: np.ndarray, k: int) -> np.ndarray:
    """The first k places [requests, candidates, k] whose category is the `wanted` one, padded with −1."""
    found = np.full((*wanted.shape, k), -1, np.int32)
    for r in range(len(wanted)):
        history = categories[r, : lengths[r]]
        for c in range(wanted.shape[1]):
            category, taken = wanted[r, c], 0
            for place in range(len(history)):
                if history[place] == category:
                    found[r, c, taken] = place
                    taken += 1
                    if taken == k:
                        break
    return found


@njit(cache=True, nogil=True)
def posted_top_k(
    lines: np.ndarray,
    bounds: np.ndarray,
    serials: np.ndarray,
    eligible: np.ndarray,
    wanted: np.ndarray,
    k: int,
) -> np.ndarray:
    """As `scan_top_k`, from each request's lines. `serials` [requests, actions] names each place's action."""
    found = np.full((*wanted.shape, k), -1, np.int32)
    for r in range(len(wanted)):
        own = lines[bounds[r] : bounds[r + 1]]
        if not len(own):
            continue
        first, last = own[:, SERIAL].min(), own[:, SERIAL].max()
        places = np.full(last + 1 - first, -1, np.int32)
        for place in range(serials.shape[1]):
            if eligible[r, place] and first <= serials[r, place] <= last:
                places[serials[r, place] - first] = place
        starts = np.searchsorted(own[:, CATEGORY], wanted[r])
        for c in range(wanted.shape[1]):
            line, taken = starts[c], 0
            while taken < k and line < len(own) and own[line, CATEGORY] == wanted[r, c]:
                place = places[own[line, SERIAL] - first]
                if place >= 0:
                    found[r, c, taken] = place
                    taken += 1
                line += 1
    return found
