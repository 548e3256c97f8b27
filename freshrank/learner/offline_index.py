"""The offline build: it reads a learner's last checkpoint, while that learner may keep running."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner.checkpoints import last_checkpoint
from freshrank.learner.clock import StreamClock
from freshrank.learner.index_builds import Builds
from freshrank.learner.indexing import build
from freshrank.learner.model import Model
from freshrank.learner.sections import BySection
from freshrank.learner.snapshots import Snapshots
from freshrank.state.store import Store

_ATTEMPTS, _PAUSE = 3, 0.5


class NoIndex(FreshrankError):
    """No stored ranker has an index, so trying again is of no use."""


def build_offline(folder: Path, settings: Settings) -> dict[str, Any]:
    """Write the builds of the last checkpoint, unless they are there already; returns facts about them."""
    url, started = settings.snapshots_url(folder), time.monotonic()
    with closing(_open(folder / "learner")) as store:
        checkpoint = last_checkpoint(store)
        facts = {"version": checkpoint.version, "events": checkpoint.totals.events}
        if not checkpoint.version:
            raise FreshrankError(f"{folder} has no checkpoint yet")
        snapshot = Snapshots(url).read(checkpoint.version)
        model, clock = Model(settings.with_layout(snapshot.shape)), StreamClock()
        if not model.searches:
            raise NoIndex(
                f"the ranker {model.settings.ranker} has no index; sim-hard, sim-soft and eta-stale do"
            )
        builds = {variant: Builds(url, model.settings, variant) for variant in model.searches}
        if all(own.latest() == checkpoint.version for own in builds.values()):
            return facts | {"built": False}
        model.load(snapshot.arrays, snapshot.version, for_training=False)
        clock.load(BySection(snapshot.arrays)["clock"])
        for variant, search in model.searches.items():
            search.index.clear()
            build(model, variant, store, clock.now)
    for variant, own in builds.items():
        own.write(model, model.searches[variant].index)
    indexes = [search.index for search in model.searches.values()]
    return facts | {
        "built": True,
        "users": max(len(index.postings.users()) for index in indexes),
        "items": int(indexes[0].items["known"].sum()),
        "seconds": time.monotonic() - started,
    }


def _open(folder: Path) -> Store:
    """A compaction in the running learner can remove a file just as it is being opened here."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return Store(folder, read_only=True)
        except FreshrankError:
            time.sleep(_PAUSE)
    return Store(folder, read_only=True)
