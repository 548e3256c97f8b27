"""Ways to run and watch the Kafka processes, in this process or as real ones."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Producer

from freshrank.events import Event, Unavailable
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.learning import Learning
from freshrank.stream.kafka.messages import letter_of
from freshrank.stream.kafka.reader import Reader
from freshrank.stream.kafka.sender import Sender
from freshrank.stream.kafka.service import KafkaWorker

# Only a failing test waits this long; a first run also compiles kernels.
PATIENCE = 240
BIN = Path(sys.executable).parent


def eventually(check):
    """The first true result of `check`."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except Unavailable:
            pass
        time.sleep(0.1)
    raise AssertionError("the condition never held")


def events(count, start=0):
    """Clicks and skips of 12 users, a second apart."""
    return [
        Event(f"u{n % 12}", f"i{n * 7 % 53}", "skip" if n % 5 < 2 else "click", 1e9 + n, f"e{n}")
        for n in range(start, start + count)
    ]


def send(cluster, records):
    return Sender(cluster).send([letter_of(record, cluster) for record in records])


def produce(cluster, topic, messages, **config):
    """As another program would: each message is the keywords of `produce`, and a dict value is JSON."""
    producer = Producer({"bootstrap.servers": cluster.settings.brokers} | config)
    for message in messages:
        value = message["value"]
        producer.produce(topic, **message | {"value": json.dumps(value) if type(value) is dict else value})
    assert producer.flush(30) == 0


def read_all(cluster, topic):
    with closing(Reader(cluster)) as reader:
        reader.add(dict.fromkeys(cluster.places(topic), 0))
        messages = []
        while reader.catching_up:
            messages += reader.read(0.1)
        return messages


def learn(cluster, folder):
    """Starts a learner, lets it catch up and stops it; returns its status."""
    with closing(Learning(folder, cluster, threading.Event())) as learner:
        learner.run(until_idle=True)
        return learner.status()


def changed(cluster, **settings):
    """The same topics with other settings."""
    return Cluster(cluster.settings.model_copy(update=settings))


def forget(cluster):
    """Kafka drops all that is in `events`."""
    cluster.delete_before(cluster.ends(cluster.places(cluster.events)))


@contextmanager
def learning(cluster, folder, on_tick=None):
    """A learner in a thread; yields the future of its run."""
    stop = threading.Event()
    with closing(Learning(folder, cluster, stop)) as learner, ThreadPoolExecutor(1) as thread:
        running = thread.submit(learner.run, on_tick=on_tick)
        try:
            yield running
        finally:
            stop.set()
            running.result()


@contextmanager
def working(cluster, folder, url="http://127.0.0.1:1"):
    """A worker without its HTTP server. Nothing calls its URL. `running` is the future of its run."""
    stop = threading.Event()
    with closing(KafkaWorker(folder, cluster, url)) as worker, ThreadPoolExecutor(1) as thread:
        worker.running = thread.submit(worker.run, stop)
        try:
            yield worker
        finally:
            stop.set()
            worker.running.result()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FRESHRANK_")}
    return inherited | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | variables


def freshrank(*arguments, **variables):
    command = [BIN / "freshrank", *map(str, arguments)]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True)
