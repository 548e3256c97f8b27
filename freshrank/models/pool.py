"""RAT's pool: the latest labelled examples, and the search among them."""

from typing import NamedTuple

import numpy as np
from numba import njit

from freshrank.models.bm25 import Postings, add_scores, invert, item_values, take_best, values
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.interaction import NUMBERS
from freshrank.state.table import Arrays, Table

_TOKENS = 16  # kept of an item, and of a context
UNKNOWN, PASSED, ENGAGED = range(3)  # labels


class _Index(NamedTuple):
    rows: np.ndarray  # each document's row, latest first, and then row 0, which document −1 reads
    known: np.ndarray
    postings: Postings


class Pool(Table):
    """A ring of examples. They hold rows, so `forget` must hear of every row that loses its id."""

    def __init__(self, capacity: int) -> None:
        super().__init__(
            serial=(np.int64,),  # 0 where the place is free
            known=(np.float64,),  # the time from which the label was final
            label=(np.int8,),
            user=(np.int32,),
            item=(np.int32,),
            attributes=(np.int32, _TOKENS),
            context=(np.int32, _TOKENS),
            numbers=(np.float16, NUMBERS),
        )
        self.capacity = capacity
        self._index: _Index | None = None

    def add(self, requests: Requests, shown: Candidates, engaged: np.ndarray, known: np.ndarray) -> None:
        """Each request with its first candidate, unless either has no row: that could never be forgotten."""
        kept = np.flatnonzero((requests.users > 0) & (shown.items[:, 0] > 0))[-self.capacity :]
        serials = self["serial"].max() + 1 + np.arange(len(kept))
        rows = 1 + (serials - 1) % self.capacity
        self.reset(rows)
        self["serial"][rows], self["known"][rows] = serials, known[kept]
        self["label"][rows] = np.where(engaged[kept], ENGAGED, PASSED)
        self["user"][rows], self["item"][rows] = requests.users[kept], shown.items[kept, 0]
        self["numbers"][rows] = np.hstack([shown.numbers[kept, 0], shown.request_numbers[kept]])
        for name, tokens in ("attributes", shown.tokens[kept, 0]), ("context", requests.tokens[kept]):
            self[name][rows, : tokens.shape[1]] = tokens[:, :_TOKENS]

    def forget(self, space: str, rows: np.ndarray) -> None:
        """An example goes with its user or its item, and outlives a token."""
        if space == "tokens":
            for name in "attributes", "context":
                gone = np.isin(self[name], rows)
                self[name][gone] = 0
                self.touch(np.flatnonzero(gone.any(axis=1)))
        elif space in ("users", "items"):
            self.reset(np.flatnonzero(np.isin(self[space.removesuffix("s")], rows)))

    def search(self, requests: Requests, candidates: Candidates, times: np.ndarray, k: int) -> np.ndarray:
        """[requests, candidates, k]: rows of the best examples known before `times`, or row 0."""
        if self._index is None:
            rows = np.argsort(-self["serial"], kind="stable")[: np.count_nonzero(self["serial"])]
            of_items = item_values(self["item"][rows], self["attributes"][rows])
            documents = np.hstack([_request_values(self["user"][rows], self["context"][rows]), of_items])
            self._index = _Index(np.r_[rows, 0], self["known"][rows], invert(documents))
        rows, known, postings = self._index
        shared = _request_values(requests.users, requests.tokens)
        return rows[
            _search(postings, known, times, shared, item_values(candidates.items, candidates.tokens), k)
        ]

    def touch(self, rows: np.ndarray) -> None:
        super().touch(rows)
        if len(rows):
            self._index = None

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        self._index = None


def _request_values(users: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    return np.hstack([values("users", users[:, None]), values("tokens", tokens[:, :_TOKENS])])


@njit(cache=True, nogil=True)
def _search(
    postings: Postings, known: np.ndarray, times: np.ndarray, shared: np.ndarray, own: np.ndarray, k: int
) -> np.ndarray:
    """A request's `shared` values are scored once, and each candidate's `own` on top of that."""
    chosen = np.empty((*own.shape[:2], k), np.int32)
    of_request = np.empty(len(known), np.float32)
    for r in range(len(own)):
        visible = 0
        for document in range(len(known)):
            of_request[document] = 0 if known[document] < times[r] else -np.inf
            visible += known[document] < times[r]
        for value in shared[r]:
            add_scores(postings, value, 1.0, 0.0, visible, of_request)
        for c in range(own.shape[1]):
            scores = of_request.copy()
            for value in own[r, c]:
                add_scores(postings, value, 1.0, 0.0, visible, scores)
            take_best(scores, chosen[r, c])
    return chosen


# Compiled with other files' code, whose digest is e1229440f470.
