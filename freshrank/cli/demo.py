"""`freshrank demo`: learns from a simulated shop and shows what it has learned."""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshrank.cli.output import note, print_answer, print_facts, shown
from freshrank.cli.progress import learning, metric_facts
from freshrank.cli.serve import StayUp, bind_port, serve_engine
from freshrank.cli.settings_options import with_settings
from freshrank.compare.shop import Shop, simulate
from freshrank.config import DAY, Settings
from freshrank.events import CLICK, Event, Item, Profile

if TYPE_CHECKING:
    from freshrank.engine import Engine

_SHOWN = 5
_RECENT_CLICKS = 20


@with_settings("port")
def demo(
    settings: Settings,
    events: Annotated[int, typer.Option(min=100, metavar="N", help="Events to simulate.")] = 20_000,
    stay_up: StayUp = False,
    # Not the setting: a folder that the environment names holds real data, and must get no simulated events.
    data_dir: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Keep the state here, not in a temporary folder.")
    ] = None,
) -> None:
    """Learn from a simulated shop and show sample answers."""
    with ExitStack() as stack:
        listener = stack.enter_context(bind_port(settings)) if stay_up else None
        # The shop's last day is a recent one, so that queries made now find its trends alive.
        start = (time.time() // DAY - Shop.days - 1) * DAY
        shop = Shop(events=events, seed=settings.seed, start=start)
        print(
            f"A simulated shop: {shop.users:,} shoppers, {shop.items:,} items, {events:,} events", flush=True
        )
        from freshrank.engine import Engine

        folder = data_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="freshrank-demo-"))
        engine = stack.enter_context(Engine(folder, settings, snapshots=None))
        clicks = _learn(engine, shop)
        print("\nOn the simulated events, each scored before it was trained on:")
        print_facts(metric_facts(engine.status()))
        shopper = _show_shopper(engine, clicks)
        _show_visitor(engine, clicks)
        if listener:
            from freshrank.serving.http.server import url_of

            note(
                f"""Once it serves, try: curl {url_of(listener)}/v1/recommend -d '{{"user": "{shopper}"}}'"""
            )
            serve_engine(engine, listener)


def _learn(engine: "Engine", shop: Shop) -> list[Event]:
    """Returns the clicks."""
    clicks: list[Event] = []
    with learning(shop.events, engine.status) as advance:
        for records in simulate(shop):
            events = [record for record in records if isinstance(record, Event)]
            engine.put_items(record for record in records if isinstance(record, Item))
            engine.put_users(record for record in records if isinstance(record, Profile))
            engine.ingest(events)
            clicks += (event for event in events if event.action == CLICK)
            advance(len(events))
        engine.flush()
    return clicks


def _show_shopper(engine: "Engine", clicks: list[Event]) -> str:
    [(user, _)] = Counter(click.user for click in clicks).most_common(1)
    latest = [_category(click.item) for click in clicks if click.user == user][-_RECENT_CLICKS:]
    print(
        f"\nThe latest clicks of {user} were on: {shown(dict(Counter(latest).most_common()))}. Recommended:"
    )
    print_answer(engine.recommend(user, _SHOWN))
    return user


def _show_visitor(engine: "Engine", clicks: list[Event]) -> None:
    visitor = f"visitor-{engine.status()['events']}"  # new even in a folder that the demo has used before
    before = engine.recommend(visitor, _SHOWN)
    print("\nA new visitor gets what is trending:")
    print_answer(before)
    offered = Counter(_category(scored.item) for scored in before.items)
    popular = [item for item, _ in Counter(click.item for click in clicks).most_common()]
    item = min(popular, key=lambda item: offered[_category(item)])
    engine.ingest([{"user": visitor, "item": item}])
    print(f"\nThe visitor clicks {item}, and the very next answer is:")
    print_answer(engine.recommend(visitor, _SHOWN))


def _category(item: str) -> str:
    return item.partition("-")[0]
