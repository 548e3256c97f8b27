"""Keeps the ranker's index on schedule. Each new build reaches the workers in the model's next version."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from freshrank.events import FreshrankError
from freshrank.learner.index_builds import Builds
from freshrank.learner.intake import Arrival, Intake
from freshrank.learner.model import Model
from freshrank.retrieval.postings import SERIAL, Postings
from freshrank.state.ids import stable_id
from freshrank.state.store import Store
from freshrank.state.users import stored_actions, stored_users

log = logging.getLogger(__name__)

# On a live stream the learner leaves the builds to `freshrank index`, until one is this many intervals old.
_LIVE_PATIENCE = 2


def build(
    model: Model, variant: str, store: Store, now: float, users: Iterable[int] | None = None
) -> set[int]:
    """Build a variant's index from the stored histories: of these `users`, or of all.

    Returns the users who have actions on items without a row, which the next build must look at again.
    """
    search = model.searches[variant]
    search.rebuild(model.rankers[variant].items, now, {}, model.version)
    if not search.lists_actions:
        return set()
    users = stored_users(store) if users is None else users
    return {user for user in users if not search.post(user, stored_actions(store, user))}


class Indexer:
    """For one variant whose ranker has an index. With `rebuild_every` 0, it keeps that empty."""

    def __init__(
        self,
        model: Model,
        variant: str,
        store: Store,
        intake: Intake,
        snapshots_url: str,
        deleted: Callable[[], Iterable[int]],
    ) -> None:
        self._deleted, self.variant = deleted, variant
        self._model, self._store, self._intake = model, store, intake
        self._every = model.settings.rebuild_every
        self._search = model.searches[variant]
        self._builds = Builds(snapshots_url, model.settings, variant)
        self._refused, self._looked_at = 0, time.monotonic()
        self._due: set[int] | None = None  # the users whose lists may be out of date; None for all
        model.items.on_drop.append(lambda _: self._all_due())

    def open(self) -> bool:
        """Whether the index had to change, for a new build or for settings that want none."""
        if not self._every and self._search.index.built:
            self._search.index.clear()
            return True
        return self.take_latest()

    def note(self, arrivals: Sequence[Arrival]) -> None:
        if self._due is not None:
            self._due.update(stable_id(record.user) for record, _ in arrivals)

    def keep_schedule(self, arrival: float) -> None:
        """Call it after a batch, with the wall-clock time at which the batch entered the system."""
        if not self._every:
            return
        if time.monotonic() - self._looked_at >= self._model.settings.publish_interval:
            self.take_latest()
        now, index = self._intake.clock.now, self._search.index
        live = abs(arrival - now) < self._every
        if not index.built or abs(now - index.time) >= self._every * (_LIVE_PATIENCE if live else 1):
            self.rebuild()

    def rebuild(self) -> None:
        if self._every:
            self._intake.users.save()
            due = None if self._search.lists_are_outdated() else self._due
            self._due = build(self._model, self.variant, self._store, self._intake.clock.now, due)

    def take_latest(self) -> bool:
        """Whether `freshrank index` had a newer build. One that cannot be read leaves the last in use."""
        if not self._every:
            return False
        self._looked_at, index, version = time.monotonic(), self._search.index, 0
        try:
            version = self._builds.latest()
            if version == self._refused or not index.version < version <= self._model.version:
                return False
            self._builds.read_into(self._model, index, version)
        except (FreshrankError, OSError, ValueError) as error:
            log.warning("the index stays as it is: %s", error)
            self._refused = version if isinstance(error, FreshrankError) else 0
            return False
        self._forget_deleted(index.postings)
        self._all_due()
        return True

    def status(self) -> dict[str, Any]:
        if not self._search.index.built:
            return {}
        index = self._search.index
        age = self._intake.clock.now - index.time
        return {
            "index_version": index.version,
            "index_age": max(0.0, age) if math.isfinite(age) else None,
            "index_offline": index.offline,
        }

    def _forget_deleted(self, postings: Postings) -> None:
        """A build from before a deletion must not bring the user's lines back into the model."""
        self._intake.users.save()
        for user in postings.users().intersection(self._deleted()):
            listed = postings.gather([user])[0][:, SERIAL]
            if not np.isin(listed, stored_actions(self._store, user)["serial"]).any():
                postings.put(user)

    def _all_due(self) -> None:
        self._due = None
