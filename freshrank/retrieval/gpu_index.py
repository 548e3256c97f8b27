"""The matcher's index on faiss-gpu, whose binary index cannot be updated."""

import threading
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np

from freshrank.retrieval.index import FaissIndex
from freshrank.state.table import distinct

Upload = Callable[[np.ndarray], Any]  # codes [rows, bytes] → a FAISS binary index
_MOST_FETCHED = 2048  # faiss-gpu's limit on k
# The rows are dealt to several indexes, so that k and all its ties fit within that limit.
_SHARDS = 4
_OVERLAID_SHARE = 1 / 64


def available() -> bool:
    return faiss.get_num_gpus() > 0


def uploader() -> Upload:
    """FAISS's resources are not thread-safe either, so each index takes an uploader of its own."""
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(32 << 20)  # it would otherwise set aside up to 1.5 GB
    resources.setPinnedMemory(0)

    def upload(codes: np.ndarray) -> Any:
        index = faiss.GpuIndexBinaryFlat(resources, 8 * codes.shape[1])
        index.add(codes)
        return index

    return upload


class OverlaidIndex(FaissIndex):
    """Answers exactly as the CPU index that it extends, from an uploaded copy and the rows changed since.

    The copy is made anew when a search finds more changed rows than `overlaid`, and than a share of all.
    """

    def __init__(self, bits: int, threads: int, upload: Upload, overlaid: int = 4096) -> None:
        super().__init__(bits, threads)
        self._upload, self._overlaid, self._lock = upload, max(overlaid, _SHARDS), threading.Lock()
        self._shards: list[Any] = []
        self._outdated = np.zeros(0, np.bool_)  # of each uploaded row

    def update(self, rows: np.ndarray, fingerprints: np.ndarray) -> None:
        uploaded = rows < len(self._outdated)
        if uploaded.any():  # most steps move a vector too little to change its fingerprint
            differs = (self.fingerprints()[rows[uploaded]] != fingerprints[uploaded]).any(axis=1)
            self._outdated[rows[uploaded][differs]] = True
        super().update(rows, fingerprints)

    def search(self, fingerprints: np.ndarray, k: int) -> np.ndarray:
        if k < min(self._index.ntotal, _SHARDS * _MOST_FETCHED):
            with self._lock:
                rows = self._nearest(fingerprints, k)
            if rows is not None:
                return distinct(rows.ravel().astype(np.int32))
        return super().search(fingerprints, k)

    def _nearest(self, queries: np.ndarray, k: int) -> np.ndarray | None:
        """[queries, k], or None if a row that no shard returned might belong among them."""
        held, changed = self.fingerprints(), self._overlay()
        if not self._shards:
            return None
        # Rows are ranked as the CPU index ranks them: by distance, and then by number.
        size, never = len(held), np.iinfo(np.int64).max
        ranks = [np.bitwise_count(queries[:, None] ^ held[changed]).sum(-1, np.int64) * size + changed]
        seen_below = np.full(len(queries), never)
        for number, shard in enumerate(self._shards):
            fetched = min(max(k, 32), _MOST_FETCHED, shard.ntotal)
            distances, places = shard.search(queries.view(np.uint8), fetched)
            rows, by_distance = places * _SHARDS + number, distances.astype(np.int64) * size
            ranks.append(np.where(self._outdated[rows], never, by_distance + rows))
            if fetched < shard.ntotal:  # of the rows at its last distance, a GPU returns any
                seen_below = np.minimum(seen_below, by_distance.max(axis=1))
        best = np.partition(np.hstack(ranks), k - 1)[:, :k]
        return best % size if (best.max(axis=1) < seen_below).all() else None

    def _overlay(self) -> np.ndarray:
        """The rows that the shards lack or have wrong, after a new upload if they were too many."""
        held = self.fingerprints()
        changed = np.r_[np.flatnonzero(self._outdated), len(self._outdated) : len(held)]
        if len(changed) <= max(self._overlaid, _OVERLAID_SHARE * len(held)):
            return changed
        self._shards = [
            self._upload(held[number::_SHARDS].copy().view(np.uint8)) for number in range(_SHARDS)
        ]
        self._outdated = np.zeros(len(held), np.bool_)
        return changed[:0]
