"""The offline build: it reads a learner's last checkpoint, while that learner may keep running."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner.clock import StreamClock
from freshrank.learner.index_builds import Builds
from freshrank.learner.indexing import build
from freshrank.learner.learner import last_checkpoint
from freshrank.learner.model import Model, by_section
from freshrank.learner.snapshots import Snapshots
from freshrank.state.store import Store

_ATTEMPTS, _PAUSE = 3, 0.5


class NoIndex(FreshrankError):
    """The stored ranker has no index, so trying again is of no use."""


def build_offline(folder: Path, settings: Settings) -> dict[str, Any]:
    """Write the build of the last checkpoint, unless it is there already; returns facts about it."""
    url, started = settings.snapshots_url(folder), time.monotonic()
    with closing(_open(folder / "learner")) as store:
        checkpoint, builds = last_checkpoint(store), Builds(url)
        facts = {"version": checkpoint.version, "events": checkpoint.totals.events}
        if not checkpoint.version:
            raise FreshrankError(f"{folder} has no checkpoint yet")
        if builds.latest() == checkpoint.version:
            return facts | {"built": False}
        snapshot = Snapshots(url).read(checkpoint.version)
        model, clock = Model(settings.shaped_like(snapshot.shape)), StreamClock()
        if not model.search:
            raise NoIndex(
                f"the ranker {model.settings.ranker} has no index; sim-hard, sim-soft and eta-stale do"
            )
        model.load({k: a for k, a in snapshot.arrays.items() if not k.startswith("index.")}, snapshot.version)
        clock.load(by_section(snapshot.arrays)["clock"])
        build(model, model.search, store, clock.now)
    builds.write(model, model.search.index)
    return facts | {
        "built": True,
        "users": len(model.search.index.postings.users()),
        "items": int(model.search.index.items["known"].sum()),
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
