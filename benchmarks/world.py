"""A seeded, simulated stream with clustered tastes and a long tail, quick to make at any catalog size."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from benchmarks.workload import THREADS, Scale
from freshrank import Engine

Fields = dict[str, Any]
CLUSTER, TASTES, _CLUSTERS_IN_CATEGORY = 500, 3, 4
_TAIL = 0.75
_LONG_AGO = 30 * 86_400  # beyond `max_lateness`


class World:
    """Items lie in clusters, and each user likes a few of those.

    A quarter of the picks in a cluster follow Zipf's law. The rest go through its items in turn, so that a
    stream of under two events an item reaches nearly all of them.
    """

    def __init__(self, items: int, users: int) -> None:
        self.size, self.users, self.random = items, users, np.random.default_rng(0)
        self._members = self.random.permutation(items).reshape(-1, CLUSTER)
        self.cluster_of = np.argsort(self._members.ravel()) // CLUSTER
        self.tastes = self.random.integers(len(self._members), size=(users, TASTES))
        self._turns = np.zeros(len(self._members), int)
        self.sent = 0

    def items(self) -> Iterator[Fields]:
        for item, category in enumerate((self.cluster_of // _CLUSTERS_IN_CATEGORY).tolist()):
            yield {"item": f"i{item}", "category": f"c{category}"}

    def candidates(self, count: int) -> list[str]:
        return [f"i{item}" for item in self.random.choice(self.size, count, replace=count > self.size)]

    def picks(self, users: np.ndarray) -> np.ndarray:
        clusters = self.tastes[users, self.random.integers(TASTES, size=len(users))]
        places = (CLUSTER ** self.random.random(len(users))).astype(int) - 1
        for tail in np.flatnonzero(self.random.random(len(users)) < _TAIL).tolist():
            self._turns[clusters[tail]] -= 1
            places[tail] = self._turns[clusters[tail]] % CLUSTER
        return self._members[clusters, places]

    def events(self, count: int, skips: float = 0.5, age: float = 0) -> list[Fields]:
        """The next events, from users in turn: clicks on their picks, and skips of any item."""
        numbers = np.arange(self.sent, self.sent + count)
        users, skipped = numbers % self.users, self.random.random(count) < skips
        items = self.random.integers(self.size, size=count)
        items[~skipped] = self.picks(users[~skipped])
        self.sent, now = self.sent + count, time.time() - age
        return [
            {"user": f"u{user}", "item": f"i{item}", "action": "skip" if skip else "click"}
            | {"time": now - (count - place) * 1e-6, "id": f"e{number}"}
            for place, (number, user, item, skip) in enumerate(
                zip(numbers.tolist(), users.tolist(), items.tolist(), skipped.tolist(), strict=True)
            )
        ]

    def past(self, trained: int, actions: int, skips: float = 0.5) -> Iterator[list[Fields]]:
        """Events to learn from, and then older clicks, until each user has `actions`.

        Those come too late to be trained on, so they fill the histories in a fraction of the time.
        """
        yield self.events(trained, skips)
        yield self.events(max(0, actions * self.users - trained), skips=0, age=_LONG_AGO)


def stock(engine: Engine, world: World, scale: Scale, actions: int, skips: float = 0.5) -> None:
    engine.put_items(world.items())
    for events in world.past(scale.trained, actions, skips):
        engine.ingest(events)
        engine.flush()


@contextmanager
def stocked_engine(world: World, scale: Scale, actions: int, **settings: Any) -> Iterator[Engine]:
    """Clicks alone, so that a history is full whichever actions a ranker chooses to read."""
    with tempfile.TemporaryDirectory() as folder, Engine(folder, threads=THREADS, **settings) as engine:
        stock(engine, world, scale, actions, skips=0)
        yield engine
