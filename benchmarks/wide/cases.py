"""The queries and writes that every interface is given, and the data folder that they meet."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks.workload import Scale
from benchmarks.world import Fields, World, stock
from freshrank import Engine
from freshrank.config import MAX_HISTORY
from freshrank.serving.answers import MAX_CANDIDATES, MAX_EXCLUDED, MAX_EXPLAINED, MAX_K, MAX_RECENT, Kind

HISTORIES = {"empty": "a stranger", "full": "u0"}


def stock_folder(folder: Path, scale: Scale, items: int, **settings: Any) -> World:
    """Two users have full histories."""
    world = World(items, users=2)
    with Engine(folder, **settings) as engine:
        stock(engine, world, scale, scale.of(MAX_HISTORY))
    return world


def catalog_size(scale: Scale) -> int:
    return scale.large // 10


def ranks(world: World, scale: Scale) -> Iterator[tuple[str, Kind, Fields, int]]:
    for history, user in HISTORIES.items():
        for size in 1, scale.of(MAX_CANDIDATES):
            yield f"rank, {history} history", "rank", {"user": user, "items": world.candidates(size)}, size


def queries(world: World, scale: Scale) -> Iterator[tuple[str, Kind, Fields, int]]:
    """Each one's name, kind, fields and size."""
    most = scale.of(MAX_K)
    for kind in "recommend", "match":
        for history, user in HISTORIES.items():
            for k in 10, 1, most:
                yield f"{kind}, {history} history", kind, {"user": user, "k": k}, k
    yield from ranks(world, scale)
    for k in 10, most:
        yield "similar", "similar", {"item": "i0", "k": k}, k
    categories = sorted({item["category"] for item in world.items()})
    rules = {
        "one category": {"categories": categories[:1]},
        "an unknown category": {"categories": ["none"]},
        "all categories but one excluded": {"exclude_categories": categories[1:]},
        "most items excluded that may be": {"exclude": world.candidates(scale.of(MAX_EXCLUDED))},
        "one of each category": {"max_per_category": 1},
        "one of each category, k 1,000": {"max_per_category": 1, "k": 1000},
        "the last page": {"offset": most - 10},
        "a visitor with one item": {"user": None, "recent": ["i0"]},
        "a visitor with the most items": {"user": None, "recent": world.candidates(MAX_RECENT)},
        "explained": {"explain": True},
        "the most explained": {"explain": True, "k": MAX_EXPLAINED},
    }
    for name, fields in rules.items():
        yield f"recommend, {name}", "recommend", {"user": "u0"} | fields, fields.get("k", 10)


def writes(world: World, most: int) -> Iterator[tuple[str, Iterator[list[Fields]], int]]:
    """Each one's route, batches and size. Every record is new."""
    crowd, numbers = World(world.size, users=1_000), count()

    def events(size: int) -> list[Fields]:
        return [event | {"user": "w" + event["user"]} for event in crowd.events(size)]

    makers = {
        "events": events,
        "items": lambda size: [{"item": f"n{n}", "category": "new"} for n in islice(numbers, size)],
        "users": lambda size: [{"user": f"n{n}", "age": n % 80} for n in islice(numbers, size)],
    }
    for route, make in makers.items():
        for size in 1, most:
            yield route, map(make, count(size, 0)), size
