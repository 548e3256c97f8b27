"""From Kafka to stored history: one worker against a Faust table, with both already running."""

import cProfile
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mean

from confluent_kafka.admin import NewTopic

from benchmarks.bench import Bench
from benchmarks.lines import Line, as_rate, paired
from benchmarks.servers import running, wait_for
from benchmarks.topics import Source, new_cluster
from benchmarks.trials import Work, alternate
from benchmarks.world import World
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.service import KafkaWorker

_BURST, _USERS = 20_000, 5_000
# A burst waits in the producer until `flush`, so that making it is not timed.
_HELD = {"linger.ms": 60_000, "batch.num.messages": _BURST}
_LOOK_SECONDS = 0.005
_PEERS = (
    ("dropped", "Faust tables in memory, the same job", 15),
    ("kept", "a Faust table that keeps no events and drops no repeats", None),
)


def history(bench: Bench) -> Iterator[Line]:
    burst, work = bench.scale.of(_BURST), "Kafka to stored history, one worker"
    with tempfile.TemporaryDirectory() as folder, new_cluster(snapshots=f"{folder}/snapshots") as cluster:

        def bursts(name: str, topic: str, has_stored: Callable[[int], bool]) -> Work:
            world, source = World(bench.scale.small, bench.scale.of(_USERS)), Source(cluster, topic, **_HELD)

            def store(_: None) -> None:
                source.flush()
                wait_for(name, lambda: has_stored(world.sent), _LOOK_SECONDS)

            return Work(name, store, (source.send(world.events(burst)) for _ in count()))

        with _worker(bench, Path(folder), cluster) as worker:
            ours = bursts("the worker", cluster.events, lambda n: worker.status()["worker_stored"] >= n)
            if bench.profiles:
                (times,) = alternate([ours], bench.scale.rounds, 0, mean)
                yield as_rate(Line(work, 1000 * mean(times)), burst, "events/s")
                return
            for repeats, name, target in _PEERS:
                topic = cluster.name(f"faust-{repeats}")
                cluster.admin.create_topics([NewTopic(topic, cluster.partitions)])[topic].result()
                arguments = cluster.settings.brokers, topic, cluster.partitions, burst, folder, repeats
                with running(sys.executable, "-m", "benchmarks.peers.faust_table", *arguments) as output:
                    theirs = bursts(name, topic, lambda n, output=output: f"stored {n}." in output())
                    turns = bench if target else bench.briefly()
                    pair = alternate([ours, theirs], turns.scale.rounds, 0, mean)
                yield as_rate(paired(work, name, pair[0], pair[1], target), burst, "events/s")


@contextmanager
def _worker(bench: Bench, folder: Path, cluster: Cluster) -> Iterator[KafkaWorker]:
    """No learner runs: it would only share the cores. The address is announced, but never called."""
    stop, profile = threading.Event(), cProfile.Profile()
    with (
        closing(KafkaWorker(folder, cluster, "http://worker.invalid")) as worker,
        ThreadPoolExecutor(1) as thread,
    ):
        reading = thread.submit(partial(profile.runcall, worker.run) if bench.profiles else worker.run, stop)
        try:
            yield worker
        finally:
            stop.set()
            reading.result()
    if bench.profiles:
        bench.report("the worker's thread, with its waits", profile)
