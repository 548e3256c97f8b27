"""What the demo adds to the simulated shop: titles for its items, and shoppers who call the server."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import groupby

import httpx
import msgspec

from freshrank.compare.shop import STYLES, ShopRecord
from freshrank.events import Event, Item
from freshrank.serving.http.access import key_headers

_PAUSE_SECONDS = 0.4
_LOOKS = (
    *("Amber", "Alpine", "Classic", "Coastal", "Compact", "Cosy", "Everyday"),
    *("Harbour", "Indigo", "Maple", "Nordic", "Slate", "Urban"),
)
_THINGS = {
    "shoes": ("Trail Runners", "Loafers", "Hiking Boots", "Sandals"),
    "jackets": ("Parka", "Raincoat", "Fleece", "Blazer"),
    "books": ("Atlas", "Cookbook", "Mystery", "Field Guide"),
    "games": ("Chess Set", "Jigsaw", "Card Game", "Controller"),
    "audio": ("Headphones", "Speaker", "Turntable", "Earbuds"),
    "cameras": ("Zoom Lens", "Tripod", "Film Camera", "Action Cam"),
    "kitchen": ("Kettle", "Skillet", "Chef's Knife", "Coffee Grinder"),
    "garden": ("Planter", "Shears", "Hammock", "Watering Can"),
    "toys": ("Train Set", "Kite", "Building Blocks", "Plush Bear"),
    "beauty": ("Face Cream", "Perfume", "Shampoo", "Lip Balm"),
    "sports": ("Yoga Mat", "Racket", "Bike Helmet", "Dumbbells"),
    "pets": ("Dog Bed", "Cat Tree", "Leash", "Aquarium"),
}


def titled(item: Item) -> Item:
    """The title is unique, and says no more of the item's hidden style than its brand does.

    >>> titled(Item("pets-0014", {"category": "pets", "brand": "brand-45"})).attributes["title"]
    'Alpine Cat Tree 14'
    """
    number, brand = (int(str(text).rpartition("-")[2]) for text in (item.item, item.attributes["brand"]))
    thing = _THINGS[str(item.attributes["category"])][brand % STYLES]
    title = f"{_LOOKS[number % len(_LOOKS)]} {thing} {number}"
    return Item(item.item, item.attributes | {"title": title})


@contextmanager
def shopping(records: Iterable[ShopRecord], url: str, key: str | None) -> Iterator[None]:
    """Plays the records against the server, a session at a time, from when it is up until the block ends."""
    stop = threading.Event()

    def play() -> None:
        with httpx.Client(base_url=url, headers=key_headers(key), timeout=30, trust_env=False) as http:
            for user, some in groupby(records, lambda one: one.user if isinstance(one, Event) else None):
                part = list(some)
                while not stop.wait(_PAUSE_SECONDS):
                    # The server is starting, busy or stopping.
                    with suppress(httpx.HTTPError):
                        (_visit if user else _describe)(http, part)
                        break
                else:
                    return

    with ThreadPoolExecutor(1, "shoppers") as thread:
        playing = thread.submit(play)
        try:
            yield
        finally:
            stop.set()
    playing.result()


def _describe(http: httpx.Client, records: list[ShopRecord]) -> None:
    for record in records:
        if isinstance(record, Item):
            _post(http, "items", [{"item": record.item, **titled(record).attributes}])
        elif not isinstance(record, Event):
            _post(http, "users", [{"user": record.user, **record.attributes}])


def _visit(http: httpx.Client, records: list[ShopRecord]) -> None:
    """The shopper sees only the better half by the ranker's order, so a better ranker earns more clicks."""
    session = [record for record in records if isinstance(record, Event)]
    user, context = session[0].user, session[0].context
    items = list(dict.fromkeys(event.item for event in session))
    answer = _post(http, "rank", {"user": user, "items": items, "context": context}).json()
    shown = {scored["item"] for scored in answer["items"][: (len(items) + 1) // 2]}
    now = {"time": None, "id": None, "request": answer["request_id"]}
    _post(http, "events", [msgspec.structs.asdict(event) | now for event in session if event.item in shown])


def _post(http: httpx.Client, route: str, body: object) -> httpx.Response:
    return http.post(f"/v1/{route}", json=body).raise_for_status()
