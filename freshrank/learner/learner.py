"""The learner: records in, deltas and checkpoints out. A transport feeds it and carries its deltas."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from msgspec import structs

from freshrank.config import CONTROL, Settings
from freshrank.events import Deletion, FreshrankError, Item
from freshrank.learner.admission import Admission
from freshrank.learner.allocator import keep_freed_memory, return_freed_memory
from freshrank.learner.checkpoints import CHECKPOINT, Checkpoint, Unsaved, last_checkpoint, rollback_target
from freshrank.learner.experiment import Experiment
from freshrank.learner.freshness import Freshness
from freshrank.learner.guard import Guard
from freshrank.learner.index_builds import Builds
from freshrank.learner.indexing import Indexer
from freshrank.learner.intake import Arrival, Intake
from freshrank.learner.join import Lesson, Showing
from freshrank.learner.match_training import RecentItems
from freshrank.learner.metrics import Progress
from freshrank.learner.model import Model, check_ranker
from freshrank.learner.placing import device_of
from freshrank.learner.sections import BySection, dump
from freshrank.learner.snapshots import Delta, Snapshot, Snapshots
from freshrank.learner.trainer import Trainer
from freshrank.state.ids import stable_id
from freshrank.state.store import Store, named
from freshrank.state.table import Values

log = logging.getLogger(__name__)

# A version is its epoch times this, plus a count. Each start opens an epoch, so none is ever reused.
EPOCH = 1_000_000_000
_LAST_EPOCH = named("epoch")
MakeTrainer = Callable[[Model, Progress, RecentItems], Trainer]


class Learner:
    """Opens at its last checkpoint; the transport goes on from `position`, and keeps that up to date.

    New versions are above `after`, which the transport may know from another data folder's time.
    """

    def __init__(
        self, folder: Path, settings: Settings, make_trainer: MakeTrainer = Trainer, after: int = 0
    ) -> None:
        self._make_trainer = make_trainer
        self.pause: Callable[[], None] = lambda: None  # a transport may make a step wait, between its parts
        check_ranker(settings)
        device_of(settings)
        keep_freed_memory()
        torch.set_num_threads(settings.threads)
        self._url = settings.snapshots_url(folder)
        self.snapshots = Snapshots(self._url)
        self._store = Store(folder / "learner")
        try:
            self._open(settings, after)
        except BaseException:
            self._store.close()
            raise

    def _open(self, settings: Settings, after: int) -> None:
        saved = last_checkpoint(self._store)
        if not saved.version and (self.snapshots.latest() or 0) > EPOCH:
            raise FreshrankError(
                "the snapshots belong to another learner's data folder: move them or use that one"
            )
        snapshot = self.snapshots.read(saved.version) if saved.version else None
        self.settings = settings.shaped_like(snapshot.shape) if snapshot else settings
        self.position, self.totals = saved.position, saved.totals
        self._intake = Intake(self.settings, self._store, self.totals, saved.showings, saved.quota)
        self.progress, self._guard, self._recent = Progress(), Guard(), RecentItems()
        self._experiment = Experiment(self.settings, self.progress)
        self._own: dict[str, Values] = self._experiment.parts | {
            "progress": self.progress,
            "guard": self._guard,
            "recent": self._recent,
            "clock": self._intake.clock,
        }
        self._use(snapshot)
        self._saved_version, self._unsaved, self._freshness = saved.version, Unsaved(), Freshness()
        own_epoch = (self._store.read(_LAST_EPOCH, int) or 0) if snapshot else 0
        self._epoch = max(own_epoch, after // EPOCH) + 1
        self._store.write(_LAST_EPOCH, self._epoch)
        if snapshot:
            self._resume(snapshot)
        else:
            self._experiment.start_over()
            self._follow_on(self._epoch * EPOCH)
            self.checkpoint()

    def _resume(self, snapshot: Snapshot) -> None:
        """If the model has to change, a new snapshot holds that: no server follows yet."""
        BySection(snapshot.arrays).load_into(self._own)
        self._store.commit()
        self.snapshots.announce(snapshot.version, self.settings.keep_snapshots)
        changes = [indexer.open() for indexer in self._indexers]
        stored = self.settings.with_layout(snapshot.shape)
        if self.settings.variants != stored.variants:
            for name in stored.variants.keys() - self.settings.variants_kept_from(stored):
                Builds(self._url, stored, name).remove()
            self._experiment.start_over()
            self._experiment.open_the_fit(self.model)
            changes.append(True)
        if self.model.catalog.lacks_details:
            self._admission.describe_again()
            changes.append(True)
        if any(changes):
            self.model.forget_changes()
            self.model.version = self._next_version(self.model.version)
            self.checkpoint()

    @property
    def batch_size(self) -> int:
        """Records that the next `learn` should get: few at first, so that a new system answers at once."""
        return min(self.settings.batch_size, max(1, self.totals.events // 8))

    def put_items(self, items: Sequence[Item]) -> None:
        self._admission.put_items(items)
        self._unsaved.changes += len(items)

    def learn(self, arrivals: Sequence[Arrival]) -> None:
        """Score and train on one batch."""
        lessons = self._intake.take(arrivals, self.model.users.size - 1)
        for record, _ in arrivals:
            if isinstance(record, Deletion):
                self._admission.delete_user(record.user)
                self._experiment.forget(stable_id(record.user))
                self._unsaved.deleted_users.add(stable_id(record.user))
        self._teach(lessons)
        self._unsaved.changes += len(arrivals)
        if lessons:
            self._freshness.learned(arrivals[0][1])
        for indexer in self._indexers:
            indexer.note(arrivals)
            if not self._guard.collapsed:
                indexer.keep_schedule(arrivals[-1][1])

    def close_windows(self, now: float) -> None:
        """Teach the impressions that have waited out their window. Call it only with no record unread."""
        lessons = self._intake.close_windows(now)
        self._teach(lessons)
        self._unsaved.changes += len(lessons) + sum(indexer.take_latest() for indexer in self._indexers)

    def showings(self) -> list[Showing]:
        """Those that may be taught again: their join window is open."""
        return self._intake.join.showings()

    def publish(self) -> Delta | None:
        """What changed since the last delta, if anything. Weights are held back while they have collapsed."""
        arrays = self.model.changes(weights=not self._guard.collapsed)
        if not arrays:
            return None
        base, self.model.version = self.model.version, self._next_version(self.model.version)
        self._freshness.published(arrays)
        return Delta(self.model.version, base, arrays)

    def checkpoint_due(self, by_time: bool) -> bool:
        return self._unsaved.is_due(self.settings, self._store, by_time)

    @property
    def has_unsaved(self) -> bool:
        return self._unsaved.changes > 0

    def checkpoint(self) -> None:
        """Call it right after `publish`. If `model.version` changes here, servers must load the snapshot.

        The order: the snapshot's file; then one commit of histories, pending showings, position and the
        snapshot's version; then the pointer that workers follow. A crash before the commit leaves the
        last checkpoint whole, and the next start mends the pointer.
        """
        if self._guard.collapsed:
            self._revert()
        version = self.model.version
        if version != self._saved_version:
            arrays = self.model.dump() | dump(self._own)
            self.snapshots.write(Snapshot(version, self.settings.layout(), self.position, arrays))
        self._intake.users.save()
        saved = Checkpoint(version, self.position, self.totals, self.showings(), self._intake.quota)
        self._store.write(CHECKPOINT, saved)
        self._store.commit()
        self.snapshots.announce(version, self.settings.keep_snapshots)
        self._saved_version, self._unsaved = version, Unsaved()
        return_freed_memory()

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
        return rollback_target(self.snapshots.versions(), self.model.version, version)

    def status(self) -> dict[str, Any]:
        totals = structs.asdict(self.totals)
        del totals["last_negative"], totals["last_skip"]
        metrics = self.progress.summary()
        variants = self._experiment.status(self.model, metrics["recent_auc"])
        for indexer in self._indexers:
            (metrics if indexer.variant == CONTROL else variants[indexer.variant]).update(indexer.status())
        return totals | metrics | self._freshness.status() | {
            "variants": variants,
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
            self.model.start_new_variants(self.settings.with_layout(snapshot.shape))
        self.trainer = self._make_trainer(self.model, self.progress, self._recent)
        self.trainer.pause = lambda: self.pause()
        self.trainer.on_batch.append(partial(self._experiment.step, self.model))
        self._admission = Admission(self.model, self._store)
        self._indexers = [
            Indexer(self.model, variant, self._store, self._intake, self._url, self._admission.deleted_users)
            for variant in self.model.searches
        ]

    def _revert(self) -> None:
        log.warning("the metrics have collapsed: going back to the weights of %d", self._saved_version)
        self.totals.reverts += 1
        saved = self.snapshots.read(self._saved_version)
        for user in self._unsaved.deleted_users:
            self.model.forget_user(user)  # one who has acted since may hold the same row as in the snapshot
        self.model.restore_weights(saved.arrays)
        self._experiment.go_back(saved.arrays)
        self._follow_on(self._next_version(self.model.version))

    def _go_back(self, snapshot: Snapshot) -> None:
        latest = self.model.version
        self._use(snapshot)
        self._admission.catch_up()
        self._experiment.go_back(snapshot.arrays)
        self._follow_on(self._next_version(latest))

    def _next_version(self, latest: int) -> int:
        return max(latest, self._epoch * EPOCH) + 1

    def _follow_on(self, version: int) -> None:
        """Give a version to weights that did not come by training."""
        self.model.version = version
        for indexer in self._indexers:
            indexer.rebuild()  # the last build may hold the vectors that were given up
        self._experiment.open_the_fit(self.model)
        self.model.forget_changes()  # the snapshot that follows carries them
        self._guard.start_over(self.progress)

    def _teach(self, lessons: list[Lesson]) -> None:
        most = self.settings.batch_size * 3 // 2
        for start in range(0, len(lessons), most):
            batch = lessons[start : start + most]
            self.pause()
            self._admission.admit(batch)
            queries = [self._intake.query(lesson.showing) for lesson in batch]
            finite = self.trainer.step(batch, queries, self._intake.lacks_negatives)
            self.totals.skipped_steps += not finite
            self.totals.examples += sum(lesson.labelled for lesson in batch)
            self._guard.check(self.progress, finite)
            self._experiment.count(self.model, batch)
            self._experiment.open_the_fit(self.model)
