"""What a checkpoint records, when the next is due, and which one a rollback goes to."""

import time
from math import inf

from msgspec import Struct, field

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner.intake import Totals
from freshrank.learner.join import Showing
from freshrank.learner.quota import Quota
from freshrank.state.store import Store, named

CHECKPOINT = named("checkpoint")
_SECONDS_AFTER_DELETION = 10  # until a server checkpoints, so that the latest snapshot lacks the user
_MOST_PENDING_BYTES = 48 << 20  # of histories, which wait in memory for the next checkpoint


class Checkpoint(Struct):
    version: int
    position: dict[str, int]
    totals: Totals
    showings: list[Showing]
    quota: Quota = field(default_factory=Quota)


class Unsaved(Struct):
    """What has happened since the last checkpoint."""

    changes: int = 0
    deleted_users: set[int] = set()
    since: float = field(default_factory=time.monotonic)

    def is_due(self, settings: Settings, store: Store, by_time: bool) -> bool:
        interval = min(settings.checkpoint_interval, _SECONDS_AFTER_DELETION if self.deleted_users else inf)
        waited = by_time and time.monotonic() - self.since >= interval
        crowded = store.pending_bytes >= _MOST_PENDING_BYTES
        return self.changes >= (1 if waited or crowded else settings.checkpoint_events)


def last_checkpoint(store: Store) -> Checkpoint:
    """Of version 0 if there is none."""
    return store.read(CHECKPOINT, Checkpoint) or Checkpoint(0, {}, Totals(), [])


def rollback_target(kept: list[int], present: int, asked: int | None) -> int:
    if asked is None:
        earlier = [version for version in kept if version < present]
        if not earlier:
            raise FreshrankError("there is no earlier snapshot to go back to")
        return earlier[-1]
    if asked not in kept:
        raise FreshrankError(f"no snapshot has version {asked}; there are {', '.join(map(str, kept))}")
    return asked
