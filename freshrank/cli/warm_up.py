"""Compiles or loads the numeric kernels before a server takes its first request."""

import tempfile
from collections.abc import Mapping
from typing import Any

from freshrank.cli.output import note


def warm_up(settings: Mapping[str, Any]) -> None:
    """Learns and answers on a throw-away engine with these settings, which hold at least the shape."""
    from freshrank.compare.shop import Shop, simulate
    from freshrank.engine import Engine
    from freshrank.events import Event, Item

    note("Warming up; the first time, this compiles kernels for about a minute")
    records = [record for part in simulate(Shop(users=2, items=60, events=100)) for record in part]
    events = [record for record in records if isinstance(record, Event)]
    user, item = events[-1].user, events[-1].item
    with (
        tempfile.TemporaryDirectory(prefix="freshrank-warm-up-") as folder,
        # Left unset, `snapshots` could come from the environment and name the real ones.
        Engine(folder, snapshots=None, **settings) as engine,
    ):
        engine.put_items(record for record in records if isinstance(record, Item))
        engine.ingest(events)
        engine.flush()
        engine.match(user)
        engine.rank(user, [item])
        engine.rank(user, [item] * 200)  # long lists have kernels of their own
        engine.recommend(user)
        engine.recommend("a stranger")
        engine.recommend(user, max_per_category=1, exclude_categories=["none"], explain=True)
        engine.similar(item, exclude=[event.item for event in events[:1]])
        engine.match(user, exclude=[record.item for record in records if isinstance(record, Item)][2:])
