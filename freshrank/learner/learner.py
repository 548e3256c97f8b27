"""The learner: records in, deltas and checkpoints out. A transport feeds it and carries its deltas."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from msgspec import Struct, structs

from freshrank.config import Settings
from freshrank.events import Deletion, FreshrankError, Item
from freshrank.learner.admission import Admission
from freshrank.learner.guard import Guard
from freshrank.learner.indexing import Indexer
from freshrank.learner.intake import Arrival, Intake, Totals
from freshrank.learner.join import Lesson, Showing
from freshrank.learner.match_training import RecentItems
from freshrank.learner.metrics import Progress
from freshrank.learner.model import Model, by_section, check_ranker
from freshrank.learner.snapshots import Delta, Snapshot, Snapshots
from freshrank.learner.trainer import Trainer
from freshrank.state.store import Store, named
from freshrank.state.table import Values

log = logging.getLogger(__name__)

# A version is its epoch times this, plus a count. Each start opens an epoch, so none is ever reused.
EPOCH = 1_000_000_000
_CHECKPOINT, _LAST_EPOCH = named("checkpoint"), named("epoch")
MakeTrainer = Callable[[Model, Progress, RecentItems], Trainer]


class Checkpoint(Struct):
    version: int
    position: dict[str, int]
    totals: Totals
    showings: list[Showing]


def last_checkpoint(store: Store) -> Checkpoint:
    """Of version 0 if there is none."""
    return store.read(_CHECKPOINT, Checkpoint) or Checkpoint(0, {}, Totals(), [])


class Learner:
    """Opens at its last checkpoint; the transport goes on from `position`, and keeps that up to date."""

    def __init__(self, folder: Path, settings: Settings, make_trainer: MakeTrainer = Trainer) -> None:
        self._make_trainer = make_trainer
        check_ranker(settings)
        torch.set_num_threads(settings.threads)
        self._url = settings.snapshots_url(folder)
        self.snapshots = Snapshots(self._url)
        self._store = Store(folder / "learner")
        try:
            self._open(settings)
        except BaseException:
            self._store.close()
            raise

    def _open(self, settings: Settings) -> None:
        saved = last_checkpoint(self._store)
        if not saved.version and (self.snapshots.latest() or 0) > EPOCH:
            raise FreshrankError(
                "the snapshots belong to another learner's data folder: move them or use that one"
            )
        snapshot = self.snapshots.read(saved.version) if saved.version else None
        self.settings = settings.shaped_like(snapshot.shape) if snapshot else settings
        self.position, self.totals = saved.position, saved.totals
        self._intake = Intake(self.settings, self._store, self.totals, saved.showings)
        self.progress, self._guard, self._recent = Progress(), Guard(), RecentItems()
        self._own: dict[str, Values] = {
            "progress": self.progress,
            "guard": self._guard,
            "recent": self._recent,
            "clock": self._intake.clock,
        }
        self._use(snapshot)
        self._saved_version, self._saved_at, self._unsaved = saved.version, time.monotonic(), 0
        self._epoch = (self._store.read(_LAST_EPOCH, int) or 0) + 1 if snapshot else 1
        self._store.write(_LAST_EPOCH, self._epoch)
        if snapshot:
            for name, arrays in by_section(snapshot.arrays).items():
                if name in self._own:
                    self._own[name].load(arrays)
            self._store.commit()
            self.snapshots.announce(snapshot.version, self.settings.keep_snapshots)
            if self._indexer.open():
                self.publish()  # no server follows yet: they start from this snapshot
                self.checkpoint()
        else:
            self.model.version = EPOCH
            self._indexer.rebuild()
            self.model.changes()  # the first snapshot carries them
            self.checkpoint()

    @property
    def batch_size(self) -> int:
        """Records that the next `learn` should get: few at first, so that a new system answers at once."""
        return min(self.settings.batch_size, max(1, self.totals.events // 8))

    def put_items(self, items: Sequence[Item]) -> None:
        self._admission.put_items(items)
        self._unsaved += len(items)

    def learn(self, arrivals: Sequence[Arrival]) -> None:
        """Score and train on one batch."""
        lessons = self._intake.take(arrivals)
        for record, _ in arrivals:
            if isinstance(record, Deletion):
                self._admission.delete_user(record.user)
        self._teach(lessons)
        self._unsaved += len(arrivals)
        self._indexer.note(arrivals)
        if not self._guard.collapsed:
            self._indexer.keep_schedule(arrivals[-1][1])

    def close_windows(self, now: float) -> None:
        """Teach the impressions that have waited out their window. Call it only with no record unread."""
        lessons = self._intake.close_windows(now)
        self._teach(lessons)
        self._unsaved += len(lessons) + self._indexer.take_latest()

    def showings(self) -> list[Showing]:
        """Those that may be taught again: their join window is open."""
        return self._intake.join.showings()

    def publish(self) -> Delta | None:
        """What changed since the last delta, if anything. Weights are held back while they have collapsed."""
        arrays = self.model.changes(weights=not self._guard.collapsed)
        if not arrays:
            return None
        base, self.model.version = self.model.version, max(self.model.version, self._epoch * EPOCH) + 1
        return Delta(self.model.version, base, arrays)

    def checkpoint_due(self, by_time: bool) -> bool:
        waited = by_time and time.monotonic() - self._saved_at >= self.settings.checkpoint_interval
        return self._unsaved >= (1 if waited else self.settings.checkpoint_events)

    @property
    def has_unsaved(self) -> bool:
        return self._unsaved > 0

    def checkpoint(self) -> None:
        """Call it right after `publish`. If `model.version` changes here, servers must load the snapshot.

        The order: the snapshot's file; then one commit of histories, pending showings, position and the
        snapshot's version; then the pointer that workers follow. A crash before the commit leaves the
        last checkpoint whole, and the next start mends the pointer.
        """
        if self._guard.collapsed:
            log.warning("the metrics have collapsed: going back to the weights of %d", self._saved_version)
            self.totals.reverts += 1
            self.model.restore_weights(self.snapshots.read(self._saved_version).arrays)
            self._follow_on(self.model.version)
        version = self.model.version
        if version != self._saved_version:
            own = {f"{name}/{key}": a for name, part in self._own.items() for key, a in part.dump().items()}
            self.snapshots.write(
                Snapshot(version, self.settings.shape(), self.position, self.model.dump() | own)
            )
        self._intake.users.save()
        self._store.write(_CHECKPOINT, Checkpoint(version, self.position, self.totals, self.showings()))
        self._store.commit()
        self.snapshots.announce(version, self.settings.keep_snapshots)
        self._saved_version, self._saved_at, self._unsaved = version, time.monotonic(), 0

    def rollback(self, version: int | None = None) -> int:
        """Serve an earlier snapshot's model, by default the last before the present model; returns which.

        Call it right after `publish`, and let servers load the new snapshot.
        Histories, the catalog and deletions stay as they are, and the events since are not learned again.
        """
        # Read first: the checkpoint that saves the present model may push this one out.
        snapshot = self.snapshots.read(self.rollback_target(version))
        if self.has_unsaved:
            self.checkpoint()
        self._go_back(snapshot)
        self.checkpoint()
        return snapshot.version

    def rollback_target(self, version: int | None) -> int:
        """The version that `rollback` would restore, or an error if there is none."""
        kept = self.snapshots.versions()
        if version is None:
            earlier = [one for one in kept if one < self.model.version]
            if not earlier:
                raise FreshrankError("there is no earlier snapshot to go back to")
            return earlier[-1]
        if version not in kept:
            raise FreshrankError(f"no snapshot has version {version}; there are {', '.join(map(str, kept))}")
        return version

    def status(self) -> dict[str, Any]:
        totals = structs.asdict(self.totals)
        del totals["last_negative"], totals["last_skip"]
        return totals | self.progress.summary() | self._indexer.status() | {
            "model_version": self.model.version,
            "pending": self._intake.join.waiting,
            "sampled_negatives": self._intake.lacks_negatives,
            "weights_held": self._guard.collapsed,
        }  # fmt: skip

    def close(self) -> None:
        """What came after the last checkpoint is dropped, to be read from the log again."""
        self._store.close()

    def _use(self, snapshot: Snapshot | None) -> None:
        self.model = Model(self.settings)
        if snapshot:
            self.model.load(snapshot.arrays, snapshot.version)
        self.trainer = self._make_trainer(self.model, self.progress, self._recent)
        self._admission = Admission(self.model, self._store)
        self._indexer = Indexer(
            self.model, self._store, self._intake, self._url, self._admission.deleted_users
        )

    def _go_back(self, snapshot: Snapshot) -> None:
        latest = self.model.version
        self._use(snapshot)
        self._admission.catch_up()
        self._follow_on(latest)

    def _follow_on(self, latest: int) -> None:
        """Give weights that were replaced the version after `latest`."""
        self.model.version = max(latest, self._epoch * EPOCH) + 1
        self._indexer.rebuild()  # the last build may hold the vectors that were given up
        self.model.changes()  # the snapshot that follows carries them
        self._guard.start_over(self.progress)

    def _teach(self, lessons: list[Lesson]) -> None:
        most = self.settings.batch_size * 3 // 2
        for start in range(0, len(lessons), most):
            batch = lessons[start : start + most]
            self._admission.admit(batch)
            queries = [self._intake.query(lesson.showing) for lesson in batch]
            finite = self.trainer.step(batch, queries, self._intake.lacks_negatives)
            self.totals.skipped_steps += not finite
            self.totals.examples += sum(lesson.labelled for lesson in batch)
            self._guard.check(self.progress, finite)
