"""The events, profiles and deletions in the journal that the embedded learner has yet to take."""

from collections import deque
from typing import cast

from freshrank.events import Deletion, UserRecord
from freshrank.learner.intake import Arrival
from freshrank.stream.journal import EVENTS, Journal


class Backlog:
    """It stays on disk, however long: memory holds a batch, one write's records, and who was deleted."""

    def __init__(self, journal: Journal, position: int) -> None:
        self._journal, self.position = journal, position
        self._read: deque[Arrival] = deque()
        self._deleted: dict[str, int] = {}  # user → the position that follows their latest deletion

    def take(self, count: int) -> tuple[list[Arrival], int]:
        """Move on by up to `count` records. Returns those to learn, and how many a deletion cancelled."""
        self._fill(count)
        kept, cancelled = [], 0
        for _ in range(min(count, len(self._read))):
            record, arrival = self._read.popleft()
            self.position += 1
            if record.user not in self._deleted:
                kept.append((record, arrival))
            elif self.position < self._deleted[record.user]:
                cancelled += 1
            else:  # the deletion itself, which is learned already
                del self._deleted[record.user]
        return kept, cancelled

    def deletions_ahead(self, start: int) -> list[Arrival]:
        """The deletions from `start` on, to be learned out of turn. Each cancels its user's earlier records.

        They bear the arrival of the backlog's oldest record. Their own would close join windows whose
        outcomes are still in the backlog.
        """
        deletions, position = [], start
        for records, _ in self._journal.read(EVENTS, start):
            for record in records:
                position += 1
                if isinstance(record, Deletion):
                    self._deleted[record.user] = position
                    deletions.append(record)
        self._fill(1)
        return [(deletion, self._read[0][1]) for deletion in deletions]

    def _fill(self, count: int) -> None:
        entries = self._journal.read(EVENTS, self.position + len(self._read))
        while len(self._read) < count and (entry := next(entries, None)):
            self._read.extend((cast(UserRecord, record), entry[1]) for record in entry[0])
