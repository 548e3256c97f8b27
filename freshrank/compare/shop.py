"""A seeded simulated shop: a catalog, shoppers, and what they do with the items shown to them.

Each category has a few styles, and an interest is one style of one category. Styles are never
written out; a model has to find them from behaviour, with the brand as a noisy hint. A shopper has

- current interests, now and then replaced, so tastes drift and fresh actions matter;
- seasonal interests that take turns, each returning long after it left the last 50 actions.
"""

import heapq
import math
from bisect import bisect
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from random import Random

from freshrank.events import CLICK, HIDE, SKIP, Event, FreshrankError, Item, Profile

CATEGORIES = (
    *("shoes", "jackets", "books", "games", "audio", "cameras"),
    *("kitchen", "garden", "toys", "beauty", "sports", "pets"),
)
STYLES = 4
AGES = ("18-24", "25-34", "35-49", "50+")
REGIONS = ("north", "east", "south", "west")
# What each surface adds to the log-odds of a click.
SURFACES = {"home": 0.0, "search": 0.5, "email": -0.5}

CURRENT_INTERESTS = 2
SEASONAL_INTERESTS = 3
SESSIONS_PER_SEASON = 5
DRIFT_PER_SESSION = 0.06
LAUNCH_SHARE = 0.7
NEW_SHELF = 20

ShopRecord = Item | Profile | Event


@dataclass(frozen=True)
class Shop:
    """The size of a simulation. Its sessions begin within `days` of `start`, in epoch seconds."""

    users: int = 100
    items: int = 1_000
    events: int = 30_000
    seed: int = 0
    days: float = 30.0
    start: float = 1_767_225_600.0  # 2026-01-01 UTC

    def __post_init__(self) -> None:
        if self.users < 1 or self.items < 1 or self.events < 0 or not self.days > 0:
            raise FreshrankError("a shop needs a user, an item, zero or more events and a positive span")


def simulate(shop: Shop, batch: int = 1_000) -> Iterator[list[ShopRecord]]:
    """Lists of up to `batch` records, in time order, with exactly `shop.events` events in all.

    An item or a profile comes before its first event. The records do not depend on `batch`.

    >>> records = [record for part in simulate(Shop(events=500)) for record in part]
    >>> sum(isinstance(record, Event) for record in records)
    500
    """
    if batch < 1:
        raise FreshrankError("a batch holds at least one record")
    records = _records(shop)
    while part := list(islice(records, batch)):
        yield part


@dataclass(frozen=True, slots=True)
class _Product:
    entry: Item
    style: int  # numbered across categories: its category is style // STYLES
    quality: float
    popularity: float


class _Shelf:
    """Products to draw from in proportion to their popularity."""

    def __init__(self) -> None:
        self.products: list[_Product] = []
        self.bounds = [0.0]

    def add(self, product: _Product) -> None:
        self.products.append(product)
        self.bounds.append(self.bounds[-1] + product.popularity)

    def draw(self, random: Random) -> _Product:
        return self.products[bisect(self.bounds, random.random() * self.bounds[-1]) - 1]


class _Catalog:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.everything = _Shelf()
        self.by_style = [_Shelf() for _ in range(len(CATEGORIES) * STYLES)]
        self.newest: deque[_Product] = deque(maxlen=NEW_SHELF)

    def grow_to(self, size: int) -> Iterator[Item]:
        random = self.random
        for number in range(len(self.everything.products), size):
            style = random.randrange(len(self.by_style))
            category = CATEGORIES[style // STYLES]
            brand = style if random.random() < 0.6 else random.randrange(len(self.by_style))
            price = round(random.lognormvariate(3.4, 0.6), 2)
            entry = Item(
                f"{category}-{number:04}", {"category": category, "brand": f"brand-{brand}", "price": price}
            )
            quality = random.gauss(0, 0.6)
            product = _Product(entry, style, quality, random.lognormvariate(0.5 * quality, 1.0))
            self.everything.add(product)
            self.by_style[style].add(product)
            self.newest.append(product)
            yield entry

    def show(self, focus: int, interests: list[int]) -> _Product:
        """What the shop's own, mediocre recommender shows in a session about the style `focus`."""
        random = self.random
        source = random.random()
        if source < 0.30:
            shelf = self.by_style[focus]
        elif source < 0.45:
            shelf = self.by_style[random.choice(interests)]
        elif source < 0.60:
            shelf = self.by_style[focus - focus % STYLES + random.randrange(STYLES)]
        elif source < 0.67:
            return random.choice(self.newest)
        else:
            shelf = self.everything
        return (shelf if shelf.products else self.everything).draw(random)


class _Shopper:
    def __init__(self, number: int, random: Random) -> None:
        self.random = random
        self.age = random.randrange(len(AGES))
        self.profile = Profile(f"user-{number}", {"age": AGES[self.age], "region": random.choice(REGIONS)})
        self.eagerness = random.gauss(0, 0.4)
        self.current = [self._new_interest() for _ in range(CURRENT_INTERESTS)]
        self.seasonal = [self._new_interest() for _ in range(SEASONAL_INTERESTS)]
        self.sessions = random.randrange(SESSIONS_PER_SEASON)

    def _new_interest(self) -> int:
        """Half of all interests fall in the categories typical of the shopper's age."""
        styles = len(CATEGORIES) * STYLES
        if self.random.random() < 0.5:
            return self.random.randrange(styles)
        typical = styles // len(AGES)
        return self.age * typical + self.random.randrange(typical)

    def visit(self, catalog: _Catalog, time: float) -> Iterator[tuple[float, str, str, str]]:
        """One session, as (time, item, action, surface)."""
        random = self.random
        if random.random() < DRIFT_PER_SESSION:
            self.current[random.randrange(CURRENT_INTERESTS)] = self._new_interest()
        in_season = self.seasonal[self.sessions // SESSIONS_PER_SEASON % SEASONAL_INTERESTS]
        self.sessions += 1
        interests = [*self.current, in_season]
        focus = in_season if random.random() < 0.5 else random.choice(self.current)
        categories = {style // STYLES for style in interests}
        (surface,) = random.choices(list(SURFACES), (6, 3, 1))
        for _ in range(random.randint(5, 15)):
            product = catalog.show(focus, interests)
            odds = -2.8 + self.eagerness + SURFACES[surface] + product.quality
            if product.style in interests:
                odds += 3.2 if product.style == focus else 2.6
            elif product.style in self.seasonal:
                odds += 2.0
            elif product.style // STYLES in categories:
                odds += 0.9
            for action in self._react(odds):
                time += random.uniform(2, 30)
                yield time, product.entry.item, action, surface

    def _react(self, odds: float) -> tuple[str, ...]:
        chance, draw = 1 / (1 + math.exp(-odds)), self.random.random
        if draw() >= chance:
            return (HIDE,) if chance < 0.1 and draw() < 0.03 else (SKIP,)
        if draw() >= 0.3 * chance:
            return (CLICK,)
        return (CLICK, "cart", "purchase") if draw() < 0.4 else (CLICK, "cart")


def _records(shop: Shop) -> Iterator[ShopRecord]:
    random = Random(shop.seed)
    catalog = _Catalog(random)
    launch = math.ceil(LAUNCH_SHARE * shop.items)
    yield from catalog.grow_to(launch)
    activity = list(accumulate(random.lognormvariate(0, 0.7) for _ in range(shop.users)))
    shoppers: dict[int, _Shopper] = {}
    # Sessions overlap, so an event waits here until no session can still begin before it.
    waiting: list[tuple[float, int, Event]] = []
    made = 0
    while made < shop.events:
        progress = made / shop.events
        now = shop.start + progress * shop.days * 86_400
        while waiting and waiting[0][0] <= now:
            yield heapq.heappop(waiting)[2]
        yield from catalog.grow_to(launch + int(progress * (shop.items - launch)))
        number = bisect(activity, random.random() * activity[-1])
        if number not in shoppers:
            shoppers[number] = _Shopper(number, random)
            yield shoppers[number].profile
        shopper = shoppers[number]
        for time, item, action, surface in islice(shopper.visit(catalog, now), shop.events - made):
            id_ = f"shop-{shop.seed}-{made}"
            event = Event(shopper.profile.user, item, action, time, id_, context={"surface": surface})
            heapq.heappush(waiting, (time, made, event))
            made += 1
    yield from catalog.grow_to(shop.items)
    yield from (event for _, _, event in sorted(waiting))
