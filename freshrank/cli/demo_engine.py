"""The demo's engine, and how it learns the shop's past. Importing this loads the models."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from freshrank.cli.demo_shop import titled
from freshrank.cli.progress import learning
from freshrank.compare.shop import ShopRecord
from freshrank.engine import Engine
from freshrank.events import CLICK, Event, Item, Profile

_AT_ONCE = 1_000


class DemoEngine(Engine):
    def status(self) -> dict[str, Any]:
        """`simulated` has the dashboard say so, and lets it send clicks."""
        return super().status() | {"simulated": True}


def learn(engine: Engine, records: Iterator[ShopRecord], count: int) -> list[Event]:
    """Takes records up to the `count`th event, and returns the clicks."""
    clicks: list[Event] = []
    with learning(count, engine.status) as advance:
        while part := list(islice(records, min(count, _AT_ONCE))):
            events = [record for record in part if isinstance(record, Event)]
            engine.put_items(titled(record) for record in part if isinstance(record, Item))
            engine.put_users(record for record in part if isinstance(record, Profile))
            engine.ingest(events)
            clicks += (event for event in events if event.action == CLICK)
            count -= len(events)
            advance(len(events))
        engine.flush()
    return clicks
