"""The last build of a search's index. It is a part of the model, so it travels in deltas and snapshots."""

import numpy as np

from freshrank.retrieval.postings import Postings
from freshrank.state.table import Section, Table, Values


class SearchIndex:
    """`items` holds each item row's key as the build saw it: a vector, a fingerprint or a category."""

    def __init__(self, key: tuple) -> None:
        self.items, self.postings = Table(key=key, known=(np.bool_,)), Postings()
        self._facts = Values(
            time=np.full(1, np.nan), version=np.zeros(1, np.int64), offline=np.zeros(1, np.bool_)
        )

    @property
    def built(self) -> bool:
        return not np.isnan(self.time)

    @property
    def time(self) -> float:
        """The stream's time at the build."""
        return float(self._facts["time"][0])

    @property
    def version(self) -> int:
        """The version of the model that it was built from."""
        return int(self._facts["version"][0])

    @property
    def offline(self) -> bool:
        """Whether `freshrank index` built it."""
        return bool(self._facts["offline"][0])

    def sections(self) -> dict[str, Section]:
        return {"items": self.items, "postings": self.postings, "facts": self._facts}

    def stamp(self, time: float, version: int = 0, offline: bool = False) -> None:
        self._facts["time"][0], self._facts["version"][0], self._facts["offline"][0] = time, version, offline
        self._facts.touch()

    def freeze(self, keys: np.ndarray, known: np.ndarray) -> None:
        """Hold these keys, by item row. Only the rows that differ go into the next delta."""
        items, size = self.items, len(keys)
        items.grow(size)
        differs = (items["key"][:size] != keys).reshape(size, -1).any(axis=1)
        rows = np.flatnonzero(differs | (items["known"][:size] != known)).astype(np.int32)
        items["key"][rows], items["known"][rows] = keys[rows], known[rows]
        items.touch(rows)

    def clear(self) -> None:
        self.items.reset(np.flatnonzero(self.items["known"]).astype(np.int32))
        self.postings.replace(Postings())
        self.stamp(np.nan)
