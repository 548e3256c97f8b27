"""`freshrank demo`: learns from a simulated shop and shows what it has learned."""

import socket
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freshrank.cli.output import note, print_answer, print_facts, shown
from freshrank.cli.progress import metric_facts
from freshrank.cli.serve import StayUp, bind_port, serve_engine
from freshrank.cli.settings_options import with_settings
from freshrank.compare.shop import Shop, ShopRecord, simulate
from freshrank.config import DAY, Settings
from freshrank.events import Event

if TYPE_CHECKING:
    from freshrank.engine import Engine

_SHOWN = 5
_RECENT_CLICKS = 20
_EVENTS_WHILE_SERVING = 2_000_000  # about a day's worth
_EXPERIMENT = {"stale-sim": {"ranker": "sim-hard", "share": 0.5}}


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
        more = _EVENTS_WHILE_SERVING if stay_up else 0
        # The shop's last day is a recent one, so that queries made now find its trends alive.
        start = (time.time() // DAY - Shop.days - 1) * DAY
        shop = Shop(
            events=events + more, days=Shop.days * (1 + more / events), seed=settings.seed, start=start
        )
        items = f"{'up to ' * stay_up}{shop.items:,} items"
        print(f"A simulated shop: {shop.users:,} shoppers, {items}, {events:,} events", flush=True)
        from freshrank.cli.demo_engine import DemoEngine, learn

        folder = data_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="freshrank-demo-"))
        experiment: dict[str, Any] = (
            {"variants": _EXPERIMENT} if stay_up and "variants" not in settings.model_fields_set else {}
        )
        engine = stack.enter_context(DemoEngine(folder, settings, snapshots=None, **experiment))
        records = chain.from_iterable(simulate(shop))
        clicks = learn(engine, records, events)
        print("\nOn the simulated events, each scored before it was trained on:")
        print_facts(metric_facts(engine.status()))
        shopper = _show_shopper(engine, clicks)
        _show_visitor(engine, clicks)
        if listener:
            _serve(engine, listener, records, shopper)


def _serve(engine: "Engine", listener: socket.socket, records: Iterable[ShopRecord], shopper: str) -> None:
    from freshrank.cli.demo_shop import shopping
    from freshrank.serving.http.access import api_key
    from freshrank.serving.http.server import url_of

    url = url_of(listener).replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    note(f"Once it serves, open the dashboard at {url}/")
    note(f"""or try: curl {url}/v1/recommend -d '{{"user": "{shopper}"}}'""")
    with shopping(records, url, api_key(engine.settings)):
        serve_engine(engine, listener)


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
