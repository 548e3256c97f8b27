"""Everything known about single users. The learner and the workers run this same code."""

from collections import OrderedDict
from collections.abc import Callable
from enum import Enum

import numpy as np

from freshrank.config import MAX_HISTORY
from freshrank.events import Deletion, Event, Profile, UserRecord
from freshrank.state.dedupe import SeenIds
from freshrank.state.history import History
from freshrank.state.ids import action_code, context_code, stable_id
from freshrank.state.store import Store

# The cache is measured in actions of 32 bytes; a user's objects weigh about 24 more.
_CACHED_ACTIONS = 1_000_000
_USER_WEIGHT = 24
_PAST_A_USER = b"\xff"  # after a user's key, it sorts behind all that is theirs


class Outcome(Enum):
    STORED = "stored"
    REPEATED = "repeated"
    DELETED = "before the user's deletion"


STORED = Outcome.STORED  # looking a member up costs as much as a call


class Users:
    """Histories, profiles and tombstones, under keys that start with the user's partition.

    With `keep_events`, whole events are stored too, for `events` to return.
    """

    def __init__(
        self,
        store: Store,
        dedupe_window: float,
        keep_events: bool = False,
        partition_of: Callable[[str], int] = lambda user: 0,
    ) -> None:
        self._store, self._keep_events, self._partition_of = store, keep_events, partition_of
        self._seen = SeenIds(store, dedupe_window)
        self._cache: OrderedDict[str, History] = OrderedDict()
        self._unsaved: set[str] = set()
        self._weight = 0

    def get(self, user: str) -> History:
        """The user's history and header; empty for a stranger."""
        history = self._cache.get(user)
        if history is not None:
            self._cache.move_to_end(user)
            return history
        self._shrink()
        history = History(self._store, _user_key(self._partition_of(user), stable_id(user)))
        self._cache[user] = history
        self._weight += history.header.length + _USER_WEIGHT
        return history

    def apply(self, record: UserRecord, arrival: float) -> Outcome:
        """`arrival` is the wall-clock time at which the record entered the system."""
        self._shrink()  # users who are all in the cache fill it too, as their histories grow
        history = self.get(record.user)
        header = history.header
        if isinstance(record, Event):
            if header.deleted_at is not None and record.time <= header.deleted_at:
                return Outcome.DELETED
            if record.id is not None and not self._seen.add(history.key[:2], record.user, record.id, arrival):
                return Outcome.REPEATED
            action, context = action_code(record.action), context_code(record.context)
            serial = history.add(record.time, stable_id(record.item), action, context)
            self._weight += 1
            if self._keep_events:
                self._store.write(history.event_key(serial), record)
            if header.length > MAX_HISTORY:
                self._forget(history, history.trim())
        elif isinstance(record, Profile):
            # A profile has no time, so one that is sent again with a whole file would undo the deletion.
            if history.is_deleted:
                return Outcome.DELETED
            header.profile, header.name = record.attributes, record.user
        elif isinstance(record, Deletion):
            if header.deleted_at is not None and record.time <= header.deleted_at:
                return Outcome.REPEATED
            header.profile, header.name, header.deleted_at = None, None, record.time
            self._forget(history, history.clear())
        self._unsaved.add(record.user)
        return STORED

    def events(self, user: str, limit: int | None = None) -> list[Event]:
        """The latest `limit`, or all, oldest first."""
        history = self.get(user)
        serials = history.actions["serial"][::-1][:limit][::-1].tolist()
        return list(filter(None, map(history.event, serials)))

    def names(self, partition: int, after: str, limit: int) -> list[str]:
        """A page of a partition's committed users, in an order that never changes. It needs `keep_events`."""
        names: list[str] = []
        prefix = _user_key(partition, 0)[:-8]
        start = _user_key(partition, stable_id(after)) + _PAST_A_USER if after else b""
        while len(names) < limit and (found := next(self._store.scan(prefix, start), None)):
            history = History(self._store, found[0])
            start = history.key + _PAST_A_USER
            if history.header.name:
                names.append(history.header.name)
            elif history.header.length and (event := history.event(int(history.actions["serial"][-1]))):
                names.append(event.user)
        return names

    def save(self) -> None:
        """Hand all changes to the store; call it before each commit."""
        for user in self._unsaved:
            self._cache[user].save()
        self._unsaved.clear()

    def drop(self, partition: int) -> None:
        """Remove all that the store holds of a partition, its users' state and the transport's keys."""
        self.save()
        self._cache.clear()
        self._weight = 0
        self._store.drop(partition.to_bytes(2, "big"))

    def _forget(self, history: History, serials: list[int]) -> None:
        self._weight -= len(serials)
        if self._keep_events:
            for serial in serials:
                self._store.delete(history.event_key(serial))

    def _shrink(self) -> None:
        while self._weight > _CACHED_ACTIONS:
            user, history = self._cache.popitem(last=False)
            self._weight -= history.header.length + _USER_WEIGHT
            if user in self._unsaved:
                self._unsaved.remove(user)
                history.save()


def stored_users(store: Store) -> list[int]:
    """The stable ids of the users saved in a learner's store, which has the one partition 0."""
    sample = _user_key(0, 0)
    keys = (key for key in store.keys(sample[:-8]) if len(key) == len(sample))
    return [int.from_bytes(key[-8:], "big", signed=True) for key in keys]


def stored_actions(store: Store, user: int) -> np.ndarray:
    return History(store, _user_key(0, user)).actions


def _user_key(partition: int, user: int) -> bytes:
    return partition.to_bytes(2, "big") + b"u" + user.to_bytes(8, "big", signed=True)
