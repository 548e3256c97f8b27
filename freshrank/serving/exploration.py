"""Gives a few of `recommend`'s places to items that have hardly been shown."""

import numpy as np

from freshrank.serving.asked import Asked
from freshrank.state.counters import SHOWN
from freshrank.state.ids import stable_id

_NEW_UNTIL_SHOWN = 20
_NEW_CONSIDERED = 32
_EXPLORED_PLACES = 100  # of a list that is paged through


class Exploration:
    """Seeded by the state, so the same question gets the same answer until something happens."""

    def __init__(self, asked: Asked) -> None:
        question, self._counters = asked.question, asked.model.counters
        recent = [abs(stable_id(item)) for item in question.recent or ()]
        seed = abs(stable_id(question.user)), asked.history.header.serial, int(self._counters.step), *recent
        self._random, self._share = np.random.default_rng(seed), asked.model.settings.exploration

    def count(self, k: int) -> int:
        """How many of k places go to new items."""
        return self._random.binomial(k, self._share)

    def places(self, k: int = _EXPLORED_PLACES) -> list[int]:
        """Which of a list's first places do: those at which `count` would have gone up."""
        generator, counts = self._random.bit_generator, [0]
        start = generator.state
        for length in range(1, min(k, _EXPLORED_PLACES) + 1):
            generator.state = start
            counts.append(max(counts[-1], self.count(length)))
        return np.flatnonzero(np.diff(counts)).tolist()

    def new_items(self, allowed: np.ndarray) -> np.ndarray:
        rows = self._counters.overall["newest"]
        rows = rows[allowed[rows] & (self._counters.items["counts"][rows, SHOWN, -1] < _NEW_UNTIL_SHOWN)]
        # The latest always, and a draw from the rest, so that each gets its turn.
        half = _NEW_CONSIDERED // 2
        return np.r_[rows[:half], self._random.permutation(rows[half:])[:half]]


def promoted(is_new: np.ndarray, is_match: np.ndarray, places: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """A new order for candidates that come best first, and those of them that moved up.

    The best new ones go to `places`, unless they stand earlier. Before the first, only matches may stand.

    >>> order, moved = promoted(np.array([0, 1, 0, 0, 1, 1]) > 0, np.array([1, 0, 1, 1, 1, 1]) > 0, [2, 3])
    >>> order.tolist(), moved.tolist()
    ([0, 2, 1, 4, 3, 5], [4])
    """
    head = np.flatnonzero(is_match)[: places[0]].tolist()
    order, moved = head + sorted(set(range(len(is_new))) - set(head)), []
    for place, new in zip(places, np.flatnonzero(is_new).tolist(), strict=False):
        if order.index(new) > place:
            order.remove(new)
            order.insert(place, new)
            moved.append(new)
    return np.array(order), np.array(moved, int)
