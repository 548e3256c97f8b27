"""SIM's two searches. Each is fresh until its first build, and from then on reads only its index."""

import numpy as np

from freshrank.models.embedding import ItemEmbedding
from freshrank.models.inputs import Requests
from freshrank.models.searches import IndexedSearch, long_history
from freshrank.models.sizes import Sizes
from freshrank.retrieval.postings import SERIAL, invert, posted_top_k, scan_top_k
from freshrank.retrieval.products import product_top_k


class SoftSearch(IndexedSearch):
    """Frozen vectors over the actions of the build. A user's one line is the last serial that it saw."""

    def places(self, items: ItemEmbedding, requests: Requests, candidates: np.ndarray) -> np.ndarray:
        if not self.index.built:
            return self.exact(items, requests, candidates)
        lines, bounds, serials, eligible = self._listed(requests)
        last = np.full(len(serials), -1)
        last[np.diff(bounds) > 0] = lines[:, SERIAL]
        history, _ = long_history(requests, self.span)
        return product_top_k(
            self._frozen("key"), history, eligible & (serials <= last[:, None]), candidates, self.k
        )

    def _key(self, sizes: Sizes) -> tuple:
        return np.float32, sizes.dim

    def _live_keys(self, items: ItemEmbedding) -> np.ndarray:
        return items["vector"]

    def post(self, user: int, actions: np.ndarray) -> bool:
        last = [[0, actions["serial"].max()]] if len(actions) else []
        self.index.postings.put(user, np.array(last, np.int64).reshape(-1, 2))
        return True


class HardSearch(IndexedSearch):
    """The latest actions of the candidate's category. Items that have none count as one category."""

    def places(self, items: ItemEmbedding, requests: Requests, candidates: np.ndarray) -> np.ndarray:
        categories = self._live_keys(items)
        wanted = categories.take(candidates, mode="clip")
        if self.index.built:
            return posted_top_k(*self._listed(requests), wanted, self.k)
        history, lengths = long_history(requests, self.span)
        return scan_top_k(categories.take(history, mode="clip"), lengths, wanted, self.k)

    def lists_are_outdated(self) -> bool:
        rows = np.flatnonzero(self._frozen("known"))
        return bool((self._frozen("key")[rows] != self._catalog["category"][rows]).any())

    def _key(self, sizes: Sizes) -> tuple:
        return (np.int64,)

    def _live_keys(self, items: ItemEmbedding) -> np.ndarray:
        return self._catalog["category"]

    def post(self, user: int, actions: np.ndarray) -> bool:
        rows = self._vocabulary.find(actions["item"].copy())
        categories = self._catalog["category"].take(rows[rows > 0])
        self.index.postings.put(user, invert(categories, actions["serial"][rows > 0]))
        return len(categories) == len(rows)
