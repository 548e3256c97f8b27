"""Through real Kafka, from producing an event to its effects, as a caller of the HTTP API sees them.

A probe is a new user's click on a new item. Their `recommend` stops falling back once their history
holds it. The item stops scoring as an unknown one once a model that was trained on the click is served.
"""

import time
from collections.abc import Iterator
from contextlib import closing, nullcontext

import numpy as np

from benchmarks.bench import Bench
from benchmarks.lines import Line
from benchmarks.load import EVENT_RATE, streaming
from benchmarks.rows.serving import ACTIONS, world_for
from benchmarks.servers import Connection, wait_for
from benchmarks.topics import Source, stocked_cluster

_LOOK_SECONDS, _MODEL_LOOK_SECONDS = 0.001, 0.05
_SAME_SCORE = 1e-6
_STRANGER, _UNKNOWN = "a stranger", "an unknown item"


def steady(bench: Bench) -> Iterator[Line]:
    rate = bench.scale.of(EVENT_RATE)
    yield from _freshness(bench, f"{rate} events/s", rate, bench.scale.of(600), gap=0.04)


def light(bench: Bench) -> Iterator[Line]:
    yield from _freshness(bench, "the probes alone, 2 a second", 0, bench.scale.of(60), gap=0.5)


class _Probes:
    def __init__(self, connection: Connection, source: Source) -> None:
        self._connection, self._source, self._looked_at = connection, source, 0.0
        self._unlearned: dict[str, float] = {}
        self.answered: list[float] = []
        self.learned: list[float] = []

    def send(self, name: str) -> None:
        self._unlearned[name] = start = time.perf_counter()
        self._source.send([{"user": name, "item": name}])
        wait_for("an answer", lambda: self._is_known(name), _LOOK_SECONDS)
        self.answered.append(time.perf_counter() - start)

    def look(self) -> bool:
        """Notes the probes that the served model has learned; True if none is left."""
        if self._unlearned and time.perf_counter() - self._looked_at >= _MODEL_LOOK_SECONDS:
            answer = self._connection.post("rank", {"user": _STRANGER, "items": [_UNKNOWN, *self._unlearned]})
            scores, self._looked_at = {e["item"]: e["score"] for e in answer["items"]}, time.perf_counter()
            for name in [name for name in scores if abs(scores[name] - scores[_UNKNOWN]) > _SAME_SCORE]:
                self.learned.append(self._looked_at - self._unlearned.pop(name))
        return not self._unlearned

    def _is_known(self, user: str) -> bool:
        return self._connection.post("recommend", {"user": user})["fallback"] is None


def _freshness(bench: Bench, traffic: str, rate: int, count: int, gap: float) -> Iterator[Line]:
    world = world_for(bench)
    with (
        stocked_cluster(world, bench.scale, ACTIONS) as (port, source),
        closing(Connection(port)) as connection,
        streaming(world, source.send, rate) if rate else nullcontext(),
    ):
        probes = _Probes(connection, source)
        # Uneven gaps, so that the probes meet every phase of the learner's timer.
        for number, pause in enumerate(np.random.default_rng(0).uniform(gap / 2, 3 * gap / 2, count)):
            following = time.perf_counter() + pause
            probes.send(f"probe {number}")
            probes.look()
            while (left := following - time.perf_counter()) > 0:
                time.sleep(min(left, _MODEL_LOOK_SECONDS))
                probes.look()
        wait_for("the model", probes.look)
        status = connection.status()
    # Held weights would leave only the counts to move a score.
    fault = "the guard held the weights" if status["weights_held"] or status["reverts"] else ""
    for what, times, target in ("answer", probes.answered, 50), ("served model", probes.learned, 2000):
        work = f"from an event to the {what}: {traffic}, {count} probes"
        p50, p99 = (1000 * np.percentile(times, (50, 99))).tolist()
        yield Line(f"{work}, p50", p50)
        yield Line(f"{work}, p99", p99, target=target, at_most=True, fault=fault)
