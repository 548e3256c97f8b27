"""`recommend` through a real server with default settings: the cost of HTTP, and of learning meanwhile."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench
from benchmarks.lines import Line, paired
from benchmarks.load import EVENT_RATE, paced, streaming
from benchmarks.servers import Connection, serving
from benchmarks.topics import stocked_cluster, wait_until_learned
from benchmarks.trials import Work
from benchmarks.world import Fields, World, stock
from freshrank import Engine

USERS, ACTIONS = 200, 200
_QUERY_RATE = 50  # a second
_QUERIES_A_TRIAL, _LEAD_SECONDS = 250, 0.5


def over_http(bench: Bench) -> Iterator[Line]:
    world = world_for(bench)
    users = [f"u{n}" for n in range(world.users)]
    with _stocked_folder(bench, world) as folder:
        copy = shutil.copytree(folder, folder.with_name("copy"))
        with (
            serving("serve", folder) as port,
            closing(Connection(port)) as connection,
            Engine(copy) as engine,
        ):
            inside = Work("the same call in process", engine.recommend, cycle(users))
            if bench.profiles:
                yield bench.alone("recommend in process", inside)
                return
            over = Work("ours", lambda user: connection.post("recommend", {"user": user}), cycle(users))
            yield bench.compare("recommend over HTTP, median", over, inside, 1.5, at_most=True)


def embedded_tail(bench: Bench) -> Iterator[Line]:
    world = world_for(bench)
    with (
        _stocked_folder(bench, world) as folder,
        serving("serve", folder) as port,
        closing(Connection(port)) as writer,
    ):
        yield from _tail(bench, "embedded server", world, port, partial(writer.post, "events"))


def kafka_tail(bench: Bench) -> Iterator[Line]:
    world = world_for(bench)
    with stocked_cluster(world, bench.scale, ACTIONS) as (port, source):
        yield from _tail(bench, "Kafka worker", world, port, source.send)


def world_for(bench: Bench) -> World:
    return World(bench.scale.small, bench.scale.of(USERS))


@contextmanager
def _stocked_folder(bench: Bench, world: World) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as parent:
        with Engine(folder := Path(parent, "data")) as engine:
            stock(engine, world, bench.scale, ACTIONS)
        yield folder


def _tail(
    bench: Bench, server: str, world: World, port: int, send: Callable[[list[Fields]], object]
) -> Iterator[Line]:
    users, rate = cycle(range(world.users)), bench.scale.of(EVENT_RATE)
    queries = bench.scale.of(_QUERY_RATE)
    idle, busy, rates, versions = [], [], [], set()
    with closing(Connection(port)) as connection:

        def ask() -> None:
            versions.add(connection.post("recommend", {"user": f"u{next(users)}"})["model_version"])

        trial = partial(paced, ask, queries, bench.scale.of(_QUERIES_A_TRIAL))
        paced(ask, _QUERY_RATE, world.users)
        for _ in range(bench.scale.rounds // 2 + 1):
            idle.append(trial())
            sent, start = world.sent, time.perf_counter()
            with streaming(world, send, rate):
                time.sleep(_LEAD_SECONDS)
                busy.append(trial())
            rates.append((world.sent - sent) / (time.perf_counter() - start))
            wait_until_learned(connection, world)
            time.sleep(_LEAD_SECONDS)  # for the last delta
    for percentile, target in (99, 2), (50, None):
        rounds = (np.percentile(side, percentile, axis=1).tolist() for side in (busy, idle))
        work = f"recommend p{percentile}, {server}: {rate} events/s, {np.size(busy):,} queries"
        line = paired(work, "the same when idle", *rounds, target, at_most=True)
        # One round has too few samples for a tail, so the figures are of all rounds together.
        line.ours, line.theirs = (1000 * float(np.percentile(side, percentile)) for side in (busy, idle))
        line.ratio = line.ours / line.theirs
        line.details = {"events_a_second": float(np.mean(rates)), "versions_served": len(versions)}
        if target and np.median(idle) > 1 / queries:
            line.fault = "the idle server cannot keep up"
        elif target and np.mean(rates) < 0.9 * rate:
            line.fault = f"took only {np.mean(rates):.0f} events/s"
        elif target and len(versions) <= len(busy):
            line.fault = "too few deltas applied"
        yield line
