"""The Python interface, every ranker, and the HTTP routes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import count, repeat
from pathlib import Path

import msgspec

from benchmarks.servers import Connection, serving
from benchmarks.wide.cases import HISTORIES, catalog_size, queries, ranks, stock_folder, writes
from benchmarks.wide.timing import Timing, once, timed
from benchmarks.workload import Scale
from benchmarks.world import Fields
from freshrank import Engine
from freshrank.models.ranker import RANKERS
from freshrank.serving.answers import Kind, parse_question
from freshrank.serving.http.paths import history_path

_MOST_IN_A_CALL, _MOST_IN_A_REQUEST, _BATCH = 100_000, 10_000, 128


def python(folder: Path, scale: Scale) -> Iterator[Timing]:
    world = stock_folder(folder, scale, catalog_size(scale))
    with ExitStack() as opened:
        start = time.perf_counter()
        engine = opened.enter_context(Engine(folder))
        yield Timing("restore from a checkpoint", world.size, 1000 * (time.perf_counter() - start))
        for name, kind, fields, size in queries(world, scale):
            yield timed(name, partial(_ask, engine, kind), repeat(fields), size)
        for history, user in HISTORIES.items():
            yield timed(f"history, {history}", engine.history, repeat(user))
        yield timed("status", lambda _: engine.status())
        yield timed("export, full histories", engine.export, repeat(folder / "out.parquet"), world.users)
        calls = {"events": engine.ingest, "items": engine.put_items, "users": engine.put_users}
        for route, batches, size in writes(world, scale.of(scale.of(_MOST_IN_A_CALL))):
            yield timed(calls[route].__name__, calls[route], batches, size)
        yield timed("delete_item", engine.delete_item, (f"i{n}" for n in count()))
        yield once("delete_user, full history", partial(engine.delete_user, "u1"))
        for call in engine.flush, engine.checkpoint, engine.rollback, engine.close:
            yield once(call.__name__, call)


def rankers(folder: Path, scale: Scale) -> Iterator[Timing]:
    brief = scale._replace(trained=scale.trained // 4)
    for ranker in RANKERS:
        world = stock_folder(folder / ranker, brief, scale.small, ranker=ranker)
        with Engine(folder / ranker) as engine:
            for name, kind, fields, size in ranks(world, scale):
                yield timed(f"{ranker}: {name}", partial(_ask, engine, kind), repeat(fields), size)
            batches = (world.events(_BATCH) for _ in count())
            yield timed(f"{ranker}: ingest, full histories", engine.ingest, batches, _BATCH)


def routes(folder: Path, scale: Scale) -> Iterator[Timing]:
    """A query's first call here is a new server's, so it shows what start-up left undone."""
    world = stock_folder(folder, scale, catalog_size(scale))
    for stopped in "a checkpoint", "kill -9":
        start = time.perf_counter()
        with serving("serve", folder) as port, closing(Connection(port)) as connection:
            yield Timing(f"serve: start after {stopped}", 1, 1000 * (time.perf_counter() - start))
            if stopped == "kill -9":  # as `serving` ended the first
                return
            for name, kind, fields, size in queries(world, scale):
                post = partial(connection.call, "POST", f"/v1/{kind}")
                yield timed(name, post, repeat(msgspec.json.encode(fields)), size)
            get = partial(connection.call, "GET")
            for history, user in HISTORIES.items():
                yield timed(f"GET history, {history}", get, repeat(history_path(user)))
            for route in msgspec.json.decode(get("/"))["routes"]:
                if route.startswith("GET") and "{" not in route:
                    yield timed(route, get, repeat(route.split()[1]))
            yield timed("GET /static/{file}", get, repeat("/static/icon.svg"))
            for route, batches, size in writes(world, scale.of(_MOST_IN_A_REQUEST)):
                post = partial(connection.call, "POST", f"/v1/{route}")
                yield timed(f"POST {route}", post, map(msgspec.json.encode, batches), size)
            delete = partial(connection.call, "DELETE")
            yield timed("DELETE an item", delete, (f"/v1/items/i{n}" for n in count()))
            yield once("DELETE a user, full history", partial(delete, "/v1/users/u1"))


def _ask(engine: Engine, kind: Kind, fields: Fields) -> None:
    engine.answer(parse_question(kind, fields))
