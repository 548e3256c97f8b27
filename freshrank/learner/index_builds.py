"""Builds of a search's index as files: `freshrank index` writes them and the learner takes them in."""

import numpy as np

from freshrank.config import CONTROL, Settings
from freshrank.learner.model import Model
from freshrank.learner.sections import BySection, dump
from freshrank.learner.snapshots import Snapshot, Snapshots
from freshrank.learner.split import variant_prefix
from freshrank.models.search_index import SearchIndex
from freshrank.retrieval.postings import Postings

_KEPT = 2  # the learner may be reading the one before the latest


class Builds:
    """A variant's folder among the snapshots. A build has the version of the checkpoint that it read."""

    def __init__(self, snapshots_url: str, settings: Settings, variant: str) -> None:
        prefix = "" if variant == CONTROL else variant_prefix(variant, settings.variants[variant])
        # In a chained URL, the path is in the first link.
        first, separator, rest = snapshots_url.partition("::")
        self._files = Snapshots(f"{first.rstrip('/')}/{prefix}index{separator}{rest}")

    def latest(self) -> int:
        """0 if there is none."""
        return self._files.latest() or 0

    def write(self, model: Model, index: SearchIndex) -> None:
        arrays = dump(index.sections()) | {"items/id": model.items.keys}
        self._files.write(Snapshot(index.version, model.settings.shape(), {}, arrays))
        self._files.announce(index.version, _KEPT)

    def remove(self) -> None:
        """For a variant that has ended: no later build would replace its lists of users' actions."""
        self._files.remove()

    def read_into(self, model: Model, index: SearchIndex, version: int) -> None:
        """Rows may have changed hands since the checkpoint, so items are matched by their stable ids."""
        parts = dict(BySection(self._files.read(version).arrays))
        rows, built = model.items.find(parts["items"]["id"]), parts["items"]["key"]
        keys, known = (
            np.zeros((model.items.size, *built.shape[1:]), built.dtype),
            np.zeros(model.items.size, bool),
        )
        keys[rows[rows > 0]], known[rows[rows > 0]] = built[rows > 0], True
        postings = Postings()
        postings.load(parts["postings"])
        index.freeze(keys, known)
        index.postings.replace(postings)
        index.stamp(float(parts["facts"]["time"][0]), version, offline=True)
