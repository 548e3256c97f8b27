"""The matcher's index of item fingerprints."""

from typing import Any, Protocol

import faiss
import numpy as np

from freshrank.state.table import distinct


class Index(Protocol):
    def update(self, rows: np.ndarray, fingerprints: np.ndarray) -> None:
        """Set these rows' fingerprints, at a cost that follows their number."""

    def search(self, fingerprints: np.ndarray, k: int) -> np.ndarray:
        """The rows nearest to any of the queries, up to k for each, without repeats."""

    def fingerprints(self) -> np.ndarray:
        """What the index holds, by row."""


class FaissIndex:
    """A flat binary index whose ids are item rows and whose codes are overwritten in place.

    The caller keeps `update` and `search` from running at the same time.
    """

    def __init__(self, bits: int, threads: int) -> None:
        self._threads = threads
        index: Any = faiss.IndexBinaryFlat(bits)  # its type stubs lack the fields used here
        index.use_heap = False
        self._index = index

    def update(self, rows: np.ndarray, fingerprints: np.ndarray) -> None:
        missing = int(rows.max()) + 1 - self._index.ntotal
        if missing > 0:
            self._index.add(np.zeros((missing, self._index.code_size), np.uint8))
        self.fingerprints()[rows] = fingerprints

    def search(self, fingerprints: np.ndarray, k: int) -> np.ndarray:
        if k >= self._index.ntotal:
            return np.arange(self._index.ntotal, dtype=np.int32)
        faiss.omp_set_num_threads(self._threads)  # OpenMP keeps this per calling thread
        _, rows = self._index.search(fingerprints.view(np.uint8), k)
        return distinct(rows[rows >= 0].astype(np.int32))

    def fingerprints(self) -> np.ndarray:
        # A fresh view each time, since `add` moves the codes.
        size, width = self._index.ntotal, self._index.code_size
        return faiss.rev_swig_ptr(self._index.xb.data(), size * width).view(np.uint64).reshape(size, -1)
