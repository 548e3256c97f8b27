"""Merges partitions by time, while each keeps its own order.

>>> merge = Merge()
>>> for partition, time in [("a", 1), ("a", 9999), ("a", 3), ("b", 2), ("b", 4)]:
...     merge.add(partition, time, (time,))
>>> [merge.pop(merge.choose(unread=())) for _ in range(5)]
[1, 2, 9999, 3, 4]
"""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable
from itertools import islice
from typing import Generic, TypeVar

# A partition's turn comes at the least time among its next messages, so a wrong far-future time
# does not hold up those behind it. A wrong early time drags this many forward: too few to move the
# stream clock, which follows the median of 255.
LOOKAHEAD = 64

Partition = TypeVar("Partition", bound=Hashable)
Entry = TypeVar("Entry")
Time = tuple[float, ...]


class Merge(Generic[Partition, Entry]):
    def __init__(self) -> None:
        self._entries: dict[Partition, deque[tuple[Entry, bool]]] = defaultdict(deque)
        self._times: dict[Partition, deque[Time]] = defaultdict(deque)
        self._turns: dict[Partition, Time] = {}  # of the partitions that hold anything

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def held(self, partition: Partition) -> int:
        return len(self._entries[partition])

    def add(self, partition: Partition, entry: Entry, time: Time | None) -> None:
        """An entry without a time goes as soon as it is first in its partition."""
        self._entries[partition].append((entry, time is not None))
        if time is not None:
            self._times[partition].append(time)
        if len(self._times[partition]) <= LOOKAHEAD:
            self._set_turn(partition)

    def choose(self, unread: Collection[Partition]) -> Partition | None:
        """The partition whose turn it is. None if all are empty, or if one in `unread` must be read first."""
        if not self._turns or any(self.held(partition) < LOOKAHEAD for partition in unread):
            return None
        return min(self._turns, key=self._turns.__getitem__)

    def peek(self, partition: Partition) -> Entry:
        return self._entries[partition][0][0]

    def pop(self, partition: Partition) -> Entry:
        entry, timed = self._entries[partition].popleft()
        if timed:
            self._times[partition].popleft()
        self._set_turn(partition)
        return entry

    def _set_turn(self, partition: Partition) -> None:
        if not self._entries[partition]:
            del self._turns[partition]
        elif self._entries[partition][0][1]:
            self._turns[partition] = min(islice(self._times[partition], LOOKAHEAD))
        else:
            self._turns[partition] = ()
